// Views are functions from the state to elements. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "path", "line"]);

/** `h("a.button.primary", { href, onclick }, "text")`. A child or an attribute that is false or null is left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.classList.add(...classes);
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

const isPresent = (value) => value !== false && value !== null && value !== undefined;

/** Makes the children of `parent` like `wanted` in place, so that focus, selection and typed text survive. */
function patch(parent, wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("data-key") ?? ""}`;
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (keyOf(old) !== keyOf(node)) old.replaceWith(node);
    else if (old.nodeType !== Node.TEXT_NODE) patchElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, node) {
  // Whether a <details> is open is the reader's choice.
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in { ...old.handlers, ...node.handlers }) old[name] = node.handlers[name] ?? null;
  old.handlers = node.handlers;
  patch(old, [...node.childNodes]);
}

const ICONS = {
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  grid: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  tray: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  pause: "M9 5v14M15 5v14",
  play: "M7 5l12 7-12 7z",
  sliders: "M4 8h16M4 16h16M9 5v6M15 13v6",
  replay: "M4 5v5h5M4.5 10A8 8 0 1 1 5 16",
  theme: "M12 3a9 9 0 1 0 9 9 7 7 0 0 1-9-9z",
  check: "M5 13l4 4L19 7",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.01",
  lock: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
};

const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

const button = (kind, symbol, label, onclick, attributes) =>
  h(`button.${kind}`, { type: "button", onclick, ...attributes }, symbol && icon(symbol), label);

const heading = (title, subtitle, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), h("p.muted", subtitle)), h("div.actions", actions));

const card = (title, aside, ...content) => h("section.card", h("header", h("h2", title), aside), content);

const empty = (symbol, title, text, ...more) => h("div.empty", icon(symbol), h("h2", title), h("p.muted", text), more);

const notice = (tone, title, text) =>
  h(`div.notice.${tone}`, icon(tone === "good" ? "check" : "alert"), h("p", h("strong", title), " ", text));

const tiles = (entries) =>
  h("dl.tiles", entries.map(([name, value, note]) => h("div", h("dt", name), h("dd", value), h("dd.muted", note))));

const facts = (entries) => h("dl.facts", entries.map(([name, value]) => [h("dt", name), h("dd", value)]));

/** A column whose title starts with `#` holds numbers. */
function table(label, columns, rows) {
  const cell = (tag, index, content) => h(columns[index].startsWith("#") ? `${tag}.number` : tag, content);
  const head = h("tr", columns.map((title, index) => cell("th", index, title.replace("#", ""))));
  const body = rows.map((row) => h("tr", row.map((content, index) => cell("td", index, content))));
  return h("div.scroll", { role: "region", "aria-label": label }, h("table", h("thead", head), h("tbody", body)));
}

function toast(tone, text) {
  const element = h(`p.toast.${tone}`, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? 5000 : 15000);
}

/** A modal form. It stays open, and shows why, if `submit` fails. */
function ask(title, content, verb, submit) {
  const error = h("p.error", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit(new FormData(event.target));
      dialog.close();
    } catch (problem) {
      error.textContent = problem.message;
    }
  };
  const actions = h("div.actions", button("plain", null, "Cancel", () => dialog.close()), h("button.primary", verb));
  const form = h("form", { onsubmit }, h("h2", title), content, error, actions);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}
