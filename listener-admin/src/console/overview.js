// Every listener at a glance.

const overviewPage = {
  title: () => "Overview",

  async load(page) {
    page.history = await get(["history"]);
  },

  view(page) {
    const { listeners, deadLetterQueues } = state;
    const top = heading("Overview", `${plural(listeners.length, "listener")} in this process`);
    if (listeners.length === 0) return [top, empty("grid", "No listeners", "All have been removed. Those that are added appear here.")];
    const rate = (listener, name) => samplesOf(listener.id).at(-1)?.[name] ?? 0;
    const row = (listener) => [
      [h("a.name", { href: link("listeners", listener.id) }, listener.id), h("div.muted.small", queueNames(listener))],
      badge(listener),
      sparkline(samplesOf(listener.id)),
      perSecond(rate(listener, "finished")),
      listener.calls ? duration(listener.handler_time.p95) : "–",
      `${listener.busy} / ${listener.workers}`,
      count(backlog(listener)),
      BOTTLENECKS[listener.bottleneck],
    ];
    const columns = ["Listener", "State", "Last minute", "#Rate", "#p95", "#Busy", "#Backlog", "Held back by"];
    return [
      top,
      h("div.stack", listeners.filter((it) => !it.ready).map((it) => notice(toneOf(it), `${it.id} is not ready.`, it.reason ?? sentence(it.state)))),
      tiles([
        ["Handled", perSecond(sum(listeners, (it) => rate(it, "finished"))), `${count(sum(listeners, (it) => it.counts.succeeded))} since the start`],
        ["Failing", perSecond(sum(listeners, (it) => rate(it, "failed"))), `${count(sum(listeners, (it) => it.counts.failed))} since the start`],
        ["Backlog", count(sum(listeners, backlog)), "waiting on the broker"],
        ["Dead letters", count(deadLetterQueues && sum(deadLetterQueues, (it) => it.letters)), h("a", { href: link("dead-letters") }, "See why")],
      ]),
      card("Listeners", null, table("Listeners", columns, listeners.map(row))),
      eventsCard(page, true),
    ];
  },
};

const BOTTLENECKS = {
  "not-consuming": "Not consuming",
  "no-messages": "Nothing",
  workers: "Workers",
  window: "Prefetch",
  order: "Order",
  limit: "A limit",
  downstream: "Downstream",
};

const EVENT_TONES = {
  failed: "warn",
  "set-aside": "warn",
  "window-shrunk": "warn",
  "dead-lettered": "bad",
  "copy-failed": "bad",
  unavailable: "bad",
  "breaker-opened": "bad",
  "reload-refused": "bad",
  consuming: "good",
  recovered: "good",
  "breaker-closed": "good",
};

function queueNames({ queues }) {
  const names = queues.slice(0, 3).map((queue) => queue.name).join(", ");
  return queues.length > 3 ? `${names} and ${queues.length - 3} more` : names;
}

function eventsCard(page, namesListeners) {
  const events = page.history?.events ?? [];
  const line = ({ at, text, detail }) =>
    h("li", h("time.muted", clock(at)), h(`i.dot.${EVENT_TONES[detail.event] ?? "idle"}`), h("span", namesListeners && h("b", detail.listener), " ", text));
  return card("Recent events", null, events.length ? h("ol.events", { tabindex: 0 }, events.map(line)) : h("p.muted.padded", "Nothing has happened yet."));
}
