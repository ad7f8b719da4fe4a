// The service's routes, and what was last read from them.

const BASE = location.origin + location.pathname.replace(/\/$/, "");
const POLL_TIMEOUT = 4000;

const state = {
  /** `connecting`, `live`, `lost` or `locked`. */
  connection: "connecting",
  heardAt: null,
  service: "",
  listeners: [],
  deadLetterQueues: null,
  /** What belongs to the page that is shown. Another page gets a new object, so that late answers do no harm. */
  page: {},
};

async function request(path, options) {
  const token = sessionStorage.getItem("token");
  // A header holds bytes, and the service reads them as UTF-8.
  const authorization = token && { authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
  const response = await fetch(BASE + path, { ...options, headers: { "content-type": "application/json", ...authorization } });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `the service answered ${response.status}` }));
  throw Object.assign(new Error(error), { status: response.status });
}

const pathOf = (parts) => `/${parts.map(encodeURIComponent).join("/")}`;
const get = (parts, query = {}) => request(`${pathOf(parts)}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(POLL_TIMEOUT) });
const post = (parts, body = {}) => request(pathOf(parts), { method: "POST", body: JSON.stringify(body) });

const deadLettered = (listener) => sum(Object.values(listener.counts.dead_letters), Number);
const backlog = (listener) => sum(listener.queues, (queue) => queue.ready);

/** A listener's samples, with its totals turned into rates. */
function samplesOf(id) {
  const all = state.page.history?.samples;
  const samples = all && Object.hasOwn(all, id) ? all[id] : [];
  return samples.slice(1).map((sample, index) => {
    const rate = (name) => Math.max(0, (1000 * (sample[name] - samples[index][name])) / Math.max(1, sample.at - samples[index].at));
    return { ...sample, finished: rate("finished"), failed: rate("failed") };
  });
}
