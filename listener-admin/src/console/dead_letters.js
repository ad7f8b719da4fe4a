// Dead letters by cause, and replay. A look reads the whole queue, so it is made on demand and never polled.

const PAGE = 25;

const CAUSES = {
  exhausted: "Every attempt failed",
  permanent: "The handler refused it for good",
  undecodable: "Its body could not be read",
  "redelivery-limit": "It kept coming back, and may crash the process",
  rejected: "A consumer rejected it",
  expired: "Its time to live ran out",
  maxlen: "Its queue was full",
  "delivery-limit": "It passed the broker's delivery limit",
  spring: "A Spring service gave it up",
  unknown: "Its headers do not say why",
};

const deadLettersPage = {
  title: () => "Dead letters",

  async load(page) {
    const queues = state.deadLetterQueues;
    if (!queues?.length || page.hasLooked) return;
    page.name ??= (queues.find((it) => it.letters) ?? queues[0]).queue;
    page.hasLooked = true;
    look(page);
  },

  view(page) {
    const queues = state.deadLetterQueues;
    const current = queues?.find((it) => it.queue === page.name);
    const total = page.listing?.total ?? 0;
    const top = heading(
      "Dead letters",
      "Why messages were given up, and the way back to their queues",
      button("plain", null, "Refresh", () => look(page), { disabled: !page.name }),
      button("primary", "replay", "Replay all", () => askToReplay(page, { limit: total }), { disabled: !total || !!current?.replay }),
    );
    if (queues?.length === 0) return [top, empty("tray", "No dead-letter queue is known", "These listeners leave dead letters to an exchange. Read its queue with rabbit-listener dlq.")];
    const tab = ({ queue, letters }) =>
      h("a", { href: link("dead-letters", queue), "aria-current": queue === page.name && "page" }, queue, h("span.count", count(letters)));
    return [top, h("nav.tabs", { "aria-label": "Dead-letter queues" }, queues?.map(tab)), h("div.stack", { "aria-busy": String(!!page.isLooking) }, queueView(page, current))];
  },
};

function queueView(page, current) {
  const { listing, problem } = page;
  if (current?.replay) {
    const { read, total, done } = current.replay;
    const stop = button("plain", null, "Stop", () => post(["dead-letters", page.name, "stop"]).catch((it) => toast("bad", it.message)));
    return empty("replay", "Replaying", `${plural(done, "letter")} sent back`, h("progress", { value: read, max: total || 1, "aria-label": "Replay" }), stop);
  }
  if (problem?.status === 428) {
    const accept = () => look(Object.assign(page, { acceptsRisk: true }));
    const text = "This queue was declared elsewhere, and its delivery limit is unknown. Each look counts as a delivery, and RabbitMQ drops a letter after 20 by default.";
    return empty("alert", "Looking could delete letters", text, button("plain", null, "Look anyway", accept));
  }
  if (problem) return empty("alert", "The queue could not be read", problem.message);
  if (!listing) return empty("tray", "Reading the queue…", "Every letter is read, and stays where it is.");
  const changed = !page.isLooking && current?.letters > listing.total && notice("idle", "More letters have arrived.", "Refresh to see them.");
  const groups = listing.groups.map((group) => groupView(page, group));
  return [h("div.stack", changed), groups.length ? groups : empty("check", "No dead letters", `${page.name} was empty at ${clock(page.lookedAt)}.`)];
}

const filterOf = ({ cause, queue, listener }) => ({ cause, queue, listener });
const keyOfGroup = (group) => JSON.stringify(filterOf(group));

function groupView(page, group) {
  const shown = page.shown?.key === keyOfGroup(group) && page.shown;
  const where = [CAUSES[group.cause], group.listener && `listener ${group.listener}`, group.queue && `queue ${group.queue}`, group.newest && `last at ${moment(group.newest)}`];
  const toggle = () => {
    page.shown = null;
    if (shown) render();
    else showLetters(page, group, 0);
  };
  return h(
    "section.card.group",
    { "data-key": keyOfGroup(group) },
    h(
      "header",
      h("div", h("h2", h("span.badge.bad", sentence(group.cause)), plural(group.count, "letter")), h("p.muted.small", where.filter(Boolean).join(" · "))),
      h(
        "div.actions",
        button("plain", null, shown ? "Hide letters" : "Show letters", toggle, { "aria-expanded": String(!!shown) }),
        group.queue && button("plain", "replay", "Replay these", () => askToReplay(page, { ...filterOf(group), limit: group.count })),
      ),
    ),
    shown ? lettersView(page, group, shown) : h("ul.errors", group.errors.map((error) => h("li", h("span.count", `${count(error.count)}×`), h("code", error.text)))),
  );
}

function lettersView(page, group, { letters, skipped, matched }) {
  if (!letters) return h("p.muted.padded", "Reading the letters…");
  const replayOne = ({ id, origin }) =>
    origin.queue
      ? button("primary", "replay", "Replay this letter", () => replay(page, { id, limit: 1 }))
      : h("p.muted", "It names no queue. Send it with rabbit-listener dlq replay --to QUEUE.");
  const turn = (label, from, disabled) => button("plain.small", null, label, () => showLetters(page, group, from), { disabled });
  const end = skipped + letters.length;
  return h(
    "div",
    letters.map((letter) => letterView(letter, replayOne(letter))),
    matched > PAGE && h("footer.actions", h("span.muted", `${count(skipped + 1)}–${count(end)} of ${count(matched)}`), turn("Older", skipped - PAGE, skipped === 0), turn("Newer", end, end >= matched)),
  );
}

const act = (page, verb, filter) => post(["dead-letters", page.name, verb], { ...filter, accept_risk: !!page.acceptsRisk });

async function look(page) {
  if (page.isLooking) return;
  page.isLooking = true;
  render();
  try {
    Object.assign(page, { listing: await act(page, "list"), problem: null, shown: null, lookedAt: Date.now() });
  } catch (problem) {
    Object.assign(page, { listing: null, problem });
  }
  await countDeadLetters();
  page.isLooking = false;
  render();
}

async function showLetters(page, group, skipped) {
  const shown = (page.shown ??= { key: keyOfGroup(group) });
  render();
  try {
    Object.assign(shown, await act(page, "show", { ...filterOf(group), limit: skipped + PAGE }));
  } catch (problem) {
    page.shown = null;
    toast("bad", `Could not read the letters: ${problem.message}`);
  }
  render();
}

function askToReplay(page, filter) {
  const text = h("p.muted", "Each goes back to the queue where it failed, with its attempts reset. One that fails again returns here.");
  ask(`Replay ${plural(filter.limit, "letter")}?`, text, "Replay", () => void replay(page, filter));
}

async function replay(page, filter) {
  if (page.isReplaying) return;
  page.isReplaying = true;
  try {
    const { done, stayed, stopped } = await act(page, "replay", filter);
    toast(done ? "good" : "warn", `${stopped ? "Stopped after" : "Replayed"} ${plural(done, "letter")}.`);
    for (const [reason, number] of Object.entries(stayed)) toast("warn", `${plural(number, "letter")} stayed: ${reason}`);
  } catch (problem) {
    toast("bad", `The replay failed: ${problem.message}`);
  }
  page.isReplaying = false;
  await look(page);
  // The button that had the focus has gone with its letters.
  if (document.activeElement === document.body) focusHeading();
}

const counting = { at: 0, seen: null, isRunning: false };

/** Counting opens channels on the broker, so it is done often only while there is a reason to. */
async function countDeadLettersIfDue() {
  const seen = sum(state.listeners, deadLettered);
  const isReplaying = state.page.isReplaying || state.deadLetterQueues?.some((it) => it.replay);
  const period = isReplaying ? 0 : seen !== counting.seen ? 2000 : 15000;
  if (counting.isRunning || Date.now() - counting.at < period) return;
  Object.assign(counting, { seen, isRunning: true });
  await countDeadLetters();
  counting.isRunning = false;
  await state.page.kind.load(state.page).catch(() => {});
  render();
}

async function countDeadLetters() {
  // The counts keep their last values. If the service has gone, the next poll says so.
  state.deadLetterQueues = await request("/dead-letters").catch(() => state.deadLetterQueues);
  counting.at = Date.now();
}
