// Numbers, times and names as people read them.

const count = (number) => (number ?? "–").toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const perSecond = (rate) => `${compact(Math.round(rate * 10) / 10)}/s`;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (items, read) => items.reduce((total, item) => total + (read(item) ?? 0), 0);
const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
const moment = (time) => (time ? new Date(time).toLocaleString("sv") : "unknown");

function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.001) return `${compact(seconds * 1e6)} µs`;
  return seconds < 1 ? `${compact(seconds * 1e3)} ms` : `${compact(seconds)} s`;
}

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");

const toneOf = ({ state, ready }) => (state === "consuming" ? "good" : ready ? "idle" : state === "unavailable" ? "bad" : "warn");

const badge = (listener) => h(`span.badge.${toneOf(listener)}`, h("i.dot"), sentence(listener.state));

const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
