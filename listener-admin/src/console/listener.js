// One listener: how it does, what holds it back, and its controls.

const listenerPage = {
  title: (page) => page.name,

  async load(page) {
    if (!state.listeners.some((listener) => listener.id === page.name)) return;
    const [history, { settings }] = await Promise.all([get(["history"], { listener: page.name }), get(["listeners", page.name])]);
    Object.assign(page, { history, settings });
  },

  view(page) {
    const listener = state.listeners.find((it) => it.id === page.name);
    if (!listener) return empty("grid", "No such listener", `This process has no listener ${page.name}.`, h("a", { href: link() }, "See all listeners"));
    const { counts } = listener;
    const samples = samplesOf(listener.id);
    const verb = listener.state === "paused" ? "resume" : "pause";
    return [
      heading(
        [listener.id, badge(listener)],
        queueNames(listener),
        button("plain", "sliders", "Retune", () => askToRetune(page, OFTEN_RETUNED), { disabled: !page.settings }),
        button(verb === "resume" ? "primary" : "plain", verb === "resume" ? "play" : "pause", sentence(verb), () => steer(listener.id, verb)),
      ),
      diagnosis(listener),
      tiles([
        ["Succeeded", count(counts.succeeded), `${count(counts.duplicates)} duplicate, ${count(counts.outdated)} outdated`],
        ["Failed attempts", count(counts.failed), `${count(counts.retried)} retried`],
        ["Dead-lettered", count(deadLettered(listener)), h("a", { href: deadLettersLink(listener) }, "See why")],
        ["Unacked", count(listener.unacked), `window ${count(listener.window)}, ${size(listener.buffered_bytes)} buffered`],
      ]),
      h(
        "div.pair",
        chart("Rate", samples, [["finished", "handled", "blue"], ["failed", "failed", "red"]], perSecond, 2),
        chart("Handler time", samples, [["p50", "p50", "blue"], ["p95", "p95", "violet"], ["p99", "p99", "amber"]], duration, 0.0001),
        chart("Workers", samples, [["busy", "busy", "blue"], ["workers", "all", "violet"]], compact, 2),
        chart("Backlog", samples, [["ready", "on the broker", "amber"], ["unacked", "held here", "blue"]], compact, 10),
      ),
      h("div.pair", settingsCard(page), eventsCard(page, false)),
      queuesCard(listener),
    ];
  },
};

function diagnosis(listener) {
  const { state, reason, ready, bottleneck, advice } = listener;
  if (!ready) return notice(toneOf(listener), "Not ready:", reason ?? sentence(state));
  if (state === "paused") return notice("idle", "Paused.", "Its messages wait on the broker, or go to other instances.");
  if (state === "standby") return notice("idle", "Standing by.", "It takes over when the exclusive consumer goes.");
  if (bottleneck === "no-messages") return notice("good", "Nothing holds it back.", advice);
  return notice("warn", `Held back by ${BOTTLENECKS[bottleneck].toLowerCase()}.`, advice);
}

function deadLettersLink({ queues }) {
  const named = queues.filter((queue) => queue.dead_letter_queue);
  const fullest = named.sort((a, b) => deadLettered(b) - deadLettered(a))[0];
  return fullest ? link("dead-letters", fullest.dead_letter_queue) : link("dead-letters");
}

function queuesCard({ queues }) {
  const row = ({ name, ready, consumers, counts, dead_letter_queue: letters }) => [
    h("code", name),
    [ready, consumers, counts.received, counts.redelivered].map(count),
    letters ? h("a", { href: link("dead-letters", letters) }, letters) : h("span.muted", "left to the broker"),
  ];
  const columns = ["Queue", "#Ready", "#Consumers", "#Received", "#Redelivered", "Dead letters"];
  return card("Queues", null, table("Queues", columns, queues.map((queue) => row(queue).flat())));
}

async function steer(id, verb) {
  try {
    const answer = await post(["listeners", id, verb]);
    const isFinishing = verb === "pause" && answer.state !== "paused";
    toast("good", isFinishing ? `${id} pauses once its running calls end.` : `${id} was ${verb}d.`);
  } catch (problem) {
    toast("bad", `Could not ${verb} ${id}: ${problem.message}`);
  }
  refresh();
}
