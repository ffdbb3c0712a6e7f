// The small pieces that pages are made of.

import { h } from "../dom.js";
import { capitalised } from "../format.js";
import { icon } from "./icons.js";

const TOAST_MILLIS = 5000;

export const brand = () =>
  h("div", { class: "brand" }, h("img", { src: "assets/logo.svg", alt: "", width: 26, height: 26 }), "Klamm");

/**
 * @param {string} title
 * @param {{above?: Child, beside?: Child, below?: Child, actions?: Child}} parts
 */
export const heading = (title, { above, beside, below, actions }) =>
  h(
    "header",
    { class: "page-head" },
    h("div", {}, above, h("div", { class: "row" }, h("h1", {}, title), beside), h("p", { class: "muted" }, below)),
    h("div", { class: "row" }, actions),
  );

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [actions]
 */
export const panel = (title, body, actions) =>
  h("section", { class: "panel" }, h("header", { class: "row" }, h("h2", {}, title), actions), body);

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {"primary" | "quiet" | "skip"} [kind]
 */
export const button = (label, click, kind) => h("button", { type: "button", class: kind, click }, label);

/**
 * A button in a table, which tells a screen reader which row it is for.
 * @param {string} label
 * @param {string} subject
 * @param {() => unknown} click
 */
export const rowButton = (label, subject, click) =>
  h("button", { type: "button", class: "quiet", "aria-label": `${label} ${subject}`, click }, label);

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {Child} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/**
 * A message from the node, in which backticks mark commands.
 * @param {string} text
 */
export const prose = (text) => text.split(/`(klamm [^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/**
 * @param {Tone} tone
 * @param {Child[]} lines
 */
export const notice = (tone, ...lines) =>
  h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" && "alert" },
    icon(tone),
    h(
      "div",
      {},
      lines.map((line) => line && h("p", {}, line)),
    ),
  );

/** @param {unknown} error */
export const failure = (error) =>
  notice("bad", prose(capitalised(error instanceof Error ? error.message : String(error))));

/**
 * @param {string} title
 * @param {Child} text
 */
export const empty = (title, text) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, text));

/** @param {[label: string, value: Child][]} pairs */
export const figures = (pairs) =>
  h(
    "dl",
    { class: "panel figures" },
    pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );

/**
 * @param {string[]} names
 * @param {string} current
 * @param {(name: string) => string} address
 */
export const tabs = (names, current, address) =>
  names.map((name) =>
    h("a", { href: address(name), "aria-current": name === current && "page" }, capitalised(name.replace("-", " "))),
  );

/** @param {string} text */
export function toast(text) {
  const element = h("div", { class: "toast" }, text);
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MILLIS);
}
