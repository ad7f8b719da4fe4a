// The frame around the pages: navigation, polling, the token and the theme.

function navigate() {
  const [section, name] = location.hash.split("/").slice(1).map(decodePart);
  const kind = section === "dead-letters" ? deadLettersPage : section === "listeners" && name ? listenerPage : overviewPage;
  state.page = { kind, name };
  render();
}

// An address that was typed may hold a bare percent sign, on which decodeURIComponent throws.
const decodePart = (part) => new URLSearchParams(`_=${part}`).get("_");

const focusHeading = () => document.querySelector("h1")?.focus();

async function refresh() {
  try {
    const { service, listeners } = await get(["listeners"]);
    Object.assign(state, { service, listeners });
    await state.page.kind.load(state.page);
    Object.assign(state, { connection: "live", heardAt: Date.now() });
    countDeadLettersIfDue();
  } catch (problem) {
    Object.assign(state, { connection: problem.status === 401 ? "locked" : "lost", why: problem.status && problem.message });
  }
  render();
}

function render() {
  const { page, connection, service, heardAt } = state;
  document.title = [page.kind.title(page), service || "rabbit-listener"].join(" · ");
  const content = heardAt ? page.kind.view(page) : connection === "connecting" && empty("pulse", "Connecting…", "");
  const main = h(
    "main",
    h("div.offline", { role: "alert" }, connection === "lost" && disconnected()),
    h("div.stack", { "data-key": location.hash, inert: connection === "lost" }, content),
  );
  patch(document.getElementById("app"), connection === "locked" ? [signIn()] : [sidebar(), main]);
}

function disconnected() {
  const age = state.heardAt ? `What is shown is from ${clock(state.heardAt)}. ` : "";
  return notice("bad", "Disconnected.", `${sentence(state.why || "the service does not answer")}. ${age}Trying again…`);
}

function sidebar() {
  const { page, listeners, deadLetterQueues, connection } = state;
  const item = (href, isCurrent, ...content) => h("a", { href, "aria-current": isCurrent && "page" }, content);
  const letters = sum(deadLetterQueues ?? [], (it) => it.letters);
  const isLive = connection === "live";
  const listenerItem = (it) =>
    item(link("listeners", it.id), page.kind === listenerPage && page.name === it.id, h(`i.dot.${isLive ? toneOf(it) : "idle"}`, { title: it.state }), h("span.clipped", it.id));
  return h(
    "aside",
    button("skip", null, "Skip to content", focusHeading),
    h("div.brand", h("span.logo", icon("pulse")), h("div.clipped", h("b", "rabbit-listener"), h("div.muted.small.clipped", state.service))),
    h(
      "nav",
      { "aria-label": "Pages" },
      item(link(), page.kind === overviewPage, icon("grid"), "Overview"),
      item(link("dead-letters"), page.kind === deadLettersPage, icon("tray"), "Dead letters", letters > 0 && h("span.count", compact(letters))),
      h("h3", "Listeners"),
      listeners.map(listenerItem),
    ),
    h("footer", h(`span.badge.${isLive ? "good" : "bad"}`, h("i.dot"), isLive ? "Live" : "Offline"), button("plain.small", "theme", null, switchTheme, { "aria-label": "Switch theme", title: "Switch theme" })),
  );
}

function signIn() {
  const onsubmit = async (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", new FormData(event.target).get("token").trim());
    await refresh();
    state.wasRefused = state.connection === "locked";
    render();
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("span.logo", icon("lock")),
    h("h1", "Sign in"),
    h("label", h("span", "The value of ", h("code", "rabbitmq.admin.token")), h("input", { name: "token", type: "password", required: true, autofocus: true })),
    h("p.error", { role: "alert" }, state.wasRefused && "That token was refused."),
    h("button.primary", "Open the console"),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("rabbit-listener-theme", (dataset.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("rabbit-listener-theme") ?? "";
addEventListener("hashchange", () => {
  navigate();
  focusHeading();
  refresh();
});
navigate();
for (;;) {
  if (!document.hidden && state.connection !== "locked") await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
