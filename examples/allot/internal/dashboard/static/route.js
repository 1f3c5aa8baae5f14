// The page and its settings live in the address's fragment, such as
// #/jobs/17?pool=h100, so every view can be linked to.

import { query } from "./api.js";

export function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [section, name = ""] = path.split("/");
  return { section, name: decode(name), params: Object.fromEntries(new URLSearchParams(search)) };
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// link leads to another page of the same pool.
export function link(section, name = "", params = {}) {
  const pool = location.hash.includes("pool=") && current().params.pool;
  return `#/${section}${name && "/" + encodeURIComponent(name)}${query({ pool, ...params })}`;
}

// amend leads to the same page with other settings, from its first row.
export function amend(changes) {
  const { section, name, params } = current();
  return link(section, name, { ...params, after: null, ...changes });
}

export const go = (href) => void (location.hash = href);
