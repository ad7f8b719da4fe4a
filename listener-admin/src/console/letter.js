// One dead letter. Everything in it is a stranger's text.

function letterView({ id, origin, properties: { headers, ...properties }, body }, replay) {
  const route = origin.routing_key !== null && ["Published to", `${origin.exchange || "(default exchange)"} / ${origin.routing_key}`];
  const story = [["Failed in", origin.queue ?? "unknown"], ["Attempts", count(origin.attempts)], route, ["Letter id", id]].filter(Boolean);
  const form = [size(body.size), body.hex !== undefined && "binary", body.cut && "only its start is shown"].filter(Boolean).join(", ");
  return h(
    "details.letter",
    { "data-key": id },
    h("summary", h("span.clipped", origin.error ?? "No error was recorded"), h("code.muted.clipped", properties.message_id ?? id), h("time.muted", moment(origin.failed_at))),
    h(
      "div.opened",
      h("div", h("h3", "Error"), h("pre.error-text", origin.error ?? "None was recorded."), h("h3", `Body (${form})`), h("pre.body", { tabindex: 0 }, bodyText(body)), replay),
      h(
        "div",
        h("h3", "Properties"),
        facts([...story, ...Object.entries(properties).map(([name, value]) => [name, String(value)])]),
        h("h3", "Headers"),
        facts(Object.entries(headers).map(([name, value]) => [name, headerText(value)])),
      ),
    ),
  );
}

// JSON is not parsed to be indented: that would round long numbers, which may be the very fault.
const bodyText = ({ text, hex }) => text ?? hex.replace(/../g, "$& ").replace(/.{48}/g, "$&\n");

/** A value that JSON has no type for arrives as an array that starts with its type. */
function headerText(value) {
  if (value === null || typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return `{ ${Object.entries(value).map(([name, inner]) => `${name}: ${headerText(inner)}`).join(", ")} }`;
  const [type, ...content] = value;
  if (type === "array") return `[${content.map(headerText).join(", ")}]`;
  return /^[iuf]\d+$/.test(type) ? String(content[0]) : `${type} ${content.join(", ")}`;
}
