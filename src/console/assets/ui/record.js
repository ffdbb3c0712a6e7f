// One record: a line that opens to show all of it.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { time } from "../format.js";
import { dataPart, inline } from "./data.js";
import { badge, button, failure, muted } from "./parts.js";

/** The header that holds a record's tag. */
export const TAG = "tag";

/**
 * @param {Found} record
 * @param {string} name
 */
export function headerOf(record, name) {
  const value = record.headers.find((header) => header.key === name)?.value;
  return typeof value === "string" ? value : null;
}

/** @param {Found} record */
export function valueWithTag(record) {
  const tag = headerOf(record, TAG);
  return [tag && badge("info", tag), inline(record.value)];
}

/** @param {string} last the title of the last column */
export const recordHead = (last) =>
  h(
    "div",
    { class: "record-head", "aria-hidden": "true" },
    ["Local time", "Partition", "Offset", "Key", last].map((title) => h("span", {}, title)),
  );

/**
 * @param {Found} record
 * @param {Child} gist what stands in the last column
 */
export function recordLine(record, gist) {
  const summary = h(
    "summary",
    {},
    muted(time(record.timestamp)),
    h("span", { "data-label": "part." }, record.partition),
    h("span", { "data-label": "offset" }, record.offset),
    h("span", { class: "mono", "data-label": "key" }, inline(record.key)),
    h("span", { class: "mono" }, gist),
  );
  const body = h("div", { class: "stack" });
  const element = h("details", { class: "record" }, summary, body);
  element.addEventListener("toggle", () => show(record), { once: true });

  /** @param {Found} record */
  function show({ topic, partition, offset, headers, ...record }) {
    const loadAll = () =>
      call("record", { topic, partition, offset }).then(show, (error) => body.prepend(failure(error)));
    const pairs = headers.map((it) => [h("dt", {}, inline(it.key, Infinity)), h("dd", {}, inline(it.value, Infinity))]);
    body.replaceChildren();
    update(
      body,
      record.is_clipped && h("p", { class: "row" }, "This is only the beginning.", button("Load all of it", loadAll)),
      record.key !== null && dataPart("Key", record.key, record.key_bytes),
      dataPart("Value", record.value, record.value_bytes),
      headers.length > 0 &&
        h(
          "section",
          { class: "part" },
          h("header", { class: "row" }, h("h3", {}, "Headers")),
          h("dl", { class: "mono" }, pairs),
        ),
    );
  }
  return element;
}
