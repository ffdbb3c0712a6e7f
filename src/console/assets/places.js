// Addresses within the console, such as `#/topic/orders/records?key=7`.

import { h } from "./dom.js";

export function here() {
  const [path, query] = location.hash.split("?", 2);
  const [, page = "", name = "", tab = ""] = path.split("/").map(decode);
  return { page, name, tab, query: new URLSearchParams(query) };
}

/**
 * @param {"topic" | "group"} page
 * @param {string} name
 * @param {string} [tab]
 */
export const addressOf = (page, name, tab) => `#/${page}/${encodeURIComponent(name)}${tab ? `/${tab}` : ""}`;

/**
 * @param {"topic" | "group"} page
 * @param {string} name
 */
export const linkTo = (page, name) => h("a", { href: addressOf(page, name) }, name || '""');

/**
 * Puts a page's search in its address, so that it can be reloaded and passed on.
 * @param {Record<string, string>} query
 */
export function remember(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  history.replaceState(null, "", `${location.hash.split("?")[0]}${text && "?"}${text}`);
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
