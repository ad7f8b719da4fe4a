// A listener's settings in force, and retuning them.

const OFTEN_RETUNED = ["concurrency", "max-concurrency", "prefetch", "rate-limit"];

function settingsCard(page) {
  const isShown = ({ key, origin }) => page.showsDefaults || origin !== "built-in" || OFTEN_RETUNED.includes(key);
  const row = ({ key, value, origin }) => [
    h("button.link", { type: "button", "aria-label": `Change ${key}`, onclick: () => askToRetune(page, [key]) }, h("code", key)),
    h("code", value),
    h("span.muted", origin),
  ];
  const toggle = () => {
    page.showsDefaults = !page.showsDefaults;
    render();
  };
  return card(
    "Settings in force",
    button("plain.small", null, page.showsDefaults ? "Hide defaults" : "Show all", toggle),
    table("Settings in force", ["Key", "Value", "Origin"], (page.settings ?? []).filter(isShown).map(row)),
  );
}

function askToRetune(page, keys) {
  const inForce = (key) => page.settings.find((setting) => setting.key === key).value.replace(/^(unset|unlimited)$/, "");
  const before = Object.fromEntries(keys.map((key) => [key, inForce(key)]));
  const field = (key) => h("label", h("code", key), h("input", { name: key, value: before[key], placeholder: "unset", autocomplete: "off" }));
  const help = h("p.muted", "A change applies to this process until it ends. Empty a field to undo an earlier change.");
  ask(`Retune ${page.name}`, [help, h("div.fields", keys.map(field))], "Apply", async (form) => {
    const changes = [...form].map(([key, value]) => [key, value.trim()]).filter(([key, value]) => value !== before[key]);
    if (changes.length === 0) return;
    await post(["listeners", page.name, "retune"], Object.fromEntries(changes));
    toast("good", `${page.name} was retuned.`);
    refresh();
  });
}
