// The server's HTTP API, and the token that it is called with.

const KEY = "allot.token";

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function signIn(secret, remember) {
  signOut();
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

// Failure has the server's code, or "offline".
export class Failure extends Error {
  constructor({ code, message, leader }) {
    super(message);
    Object.assign(this, { code, leader });
  }
}

let skew = 0;

// now is the server's time, in milliseconds.
export const now = () => Date.now() + skew;

// path is a template tag that escapes each value as one segment.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// query leaves out empty values, and repeats a name for each item of a list.
export function query(params) {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value].flat().filter(Boolean).map((v) => [name, v]));
  return pairs.length ? "?" + new URLSearchParams(pairs) : "";
}

export async function call(route, params = {}, options = {}) {
  let response;
  try {
    response = await fetch("v1" + route + query(params), {
      headers: { Authorization: "Bearer " + token() },
      cache: "no-store",
      redirect: "manual",
      signal: AbortSignal.timeout(30_000),
      ...options,
    });
  } catch {
    throw new Failure({ code: "offline", message: "The server does not answer." });
  }
  if (response.type === "opaqueredirect") {
    const { leader } = await get("/status");
    throw new Failure({ code: "not-leader", message: "This server is standing by.", leader });
  }
  if (!response.ok) {
    const fallback = { code: "offline", message: `The server answered ${response.status}.` };
    throw new Failure(await response.json().catch(() => fallback));
  }
  // The header has whole seconds, so only a clock that is well off is corrected.
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > 5000 ? ahead : 0;
  return response;
}

export const get = async (route, params) => (await call(route, params)).json();

// list gathers pages until it has so many items, and returns them with the cursor
// of the rest.
export async function list(route, params = {}, most = Infinity) {
  const items = [];
  let after = params.after;
  do {
    const page = await get(route, { ...params, after, limit: Math.min(most - items.length, 5000) });
    items.push(...(page.items ?? []));
    after = page.next;
  } while (after && items.length < most);
  return { items, next: after };
}

// watch calls changed whenever the cluster does, and connected with the state of
// the stream, until the signal aborts. Pages load what they show anew, so the events
// themselves are not read.
export async function watch(signal, changed, connected) {
  while (!signal.aborted) {
    try {
      const stream = (await call("/events", {}, { signal })).body.getReader();
      connected(true);
      while (!(await stream.read()).done) changed();
    } catch {
      // The next load reports the cause.
    }
    if (signal.aborted) return;
    connected(false);
    await new Promise((resume) => setTimeout(resume, 2000));
  }
}
