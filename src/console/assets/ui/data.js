// A key or a value: JSON as JSON, text as text, and anything else as hex.

import { h, update } from "../dom.js";
import { bytes } from "../format.js";
import { muted } from "./parts.js";

const PREVIEW_LENGTH = 200;
const HEX_PER_LINE = 16;
const INDENT_MAX = 32;
/** Longer JSON is laid out but not coloured, which would take an element for each token. */
const COLOURED_LENGTH_MAX = 200_000;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:]+/g;

/**
 * The data, if it is text that can be shown.
 * @param {Data} data
 */
const textOf = (data) => (typeof data === "string" && !/[^\P{Cc}\t\n\r]/u.test(data) ? data : null);

/** @param {NonNullable<Data>} data */
const bytesOf = (data) =>
  typeof data === "string"
    ? new TextEncoder().encode(data)
    : Uint8Array.from(atob(data.base64), (letter) => letter.charCodeAt(0));

/** @param {Uint8Array} some */
const hex = (some) => Array.from(some, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/**
 * All of it on one line, or its beginning.
 * @param {Data} data
 * @param {number} length
 */
export function inline(data, length = PREVIEW_LENGTH) {
  if (data === null || data === "") return muted(data === null ? "null" : "empty");
  return textOf(data)?.slice(0, length) ?? [muted("hex "), hex(bytesOf(data).subarray(0, length))];
}

/**
 * Reads pairs of hex digits.
 * @param {string} text
 * @returns {Data}
 */
export function fromHex(text) {
  const digits = text.replace(/\s/g, "");
  if (digits.length % 2 || /[^\da-f]/i.test(digits)) throw new Error("Hex is pairs of digits, such as 00 ff 1a.");
  return { base64: btoa(digits.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)))) };
}

/**
 * All of it, with a choice of the forms that fit it.
 * @param {string} title
 * @param {Data} data
 * @param {number} size
 */
export function dataPart(title, data, size) {
  const text = textOf(data);
  /** @type {Map<string, () => Child>} */
  const forms = new Map();
  if (text && isJson(text)) forms.set("JSON", () => layOutJson(text));
  if (text) forms.set("Text", () => text);
  if (data) forms.set("Hex", () => hexDump(bytesOf(data)));
  const [choices, shown] = [h("div", { class: "row" }), h("pre")];

  /** @param {string} chosen */
  function choose(chosen) {
    /** @param {string} form */
    const choice = (form) =>
      h("button", { class: "quiet", "aria-pressed": String(form === chosen), click: () => choose(form) }, form);
    const hadFocus = choices.contains(document.activeElement);
    update(choices, [...forms.keys()].map(choice));
    if (hadFocus) choices.querySelector(/** @type {"button"} */ ("[aria-pressed=true]"))?.focus();
    shown.className = chosen === "Hex" ? "hex" : "";
    shown.replaceChildren(h("span", {}, forms.get(chosen)?.() ?? inline(data)));
  }
  choose([...forms.keys()][0]);
  const header = h("header", { class: "row" }, h("h3", {}, title), data !== null && muted(bytes(size)), choices);
  return h("section", { class: "part" }, header, shown);
}

/** @param {string} text */
function isJson(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

/**
 * Works on the tokens, since parsing would round large numbers and drop repeated names.
 * @param {string} text
 */
function layOutJson(text) {
  const tokens = text.match(JSON_TOKEN) ?? [];
  const isColoured = text.length <= COLOURED_LENGTH_MAX;
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, INDENT_MAX))}`;
  const pieces = tokens.map((token, at) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + newLine();
    if (["}", "]"].includes(token)) return newLine() + token;
    if (token === ":") return ": ";
    if (!isColoured || /^[{[]/.test(token)) return token;
    const kind = tokens[at + 1] === ":" ? "name" : token.startsWith('"') ? "string" : "literal";
    return h("span", { class: `json-${kind}` }, token);
  });
  return isColoured ? pieces : pieces.join("");
}

/** @param {Uint8Array} all */
function hexDump(all) {
  const lines = [];
  for (let at = 0; at < all.length; at += HEX_PER_LINE) {
    const some = all.subarray(at, at + HEX_PER_LINE);
    const letters = String.fromCharCode(...some).replace(/[^ -~]/g, ".");
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex(some).padEnd(HEX_PER_LINE * 3)} ${letters}`);
  }
  return lines.join("\n");
}
