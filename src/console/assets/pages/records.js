// A topic's record browser.

import { h } from "../dom.js";
import { remember } from "../places.js";
import { input, numberIn } from "../ui/fields.js";
import { finder } from "../ui/finder.js";
import { button, empty } from "../ui/parts.js";
import { positionFields } from "../ui/position.js";
import { TAG, valueWithTag } from "../ui/record.js";

/**
 * @param {Place} place
 * @param {number} partitions
 */
export function recordBrowser({ name, query, signal }, partitions) {
  const position = positionFields(
    "Show",
    [
      ["end", "Newest"],
      ["start", "Oldest"],
      ["time", "From a time"],
      ["offset", "From an offset"],
    ],
    query.get("from"),
  );
  const value = query.get("partition");
  const partition = input("Partition", { type: "number", min: 0, max: partitions - 1, placeholder: "All", value });
  const key = input("Key", { placeholder: "Any", value: query.get("key") });
  const tag = input("Tag", { placeholder: "Any", value: query.get("tag") });
  const text = input("Value contains", { placeholder: "Anything", value: query.get("text") });
  const results = finder(signal, "Value", valueWithTag);
  const tail = button("Live tail", () => (isTailing() ? stop() : start(true)));
  const isTailing = () => tail.textContent !== "Live tail";

  function stop() {
    tail.textContent = "Live tail";
    results.stop();
  }

  /** @param {boolean} tails */
  function start(tails) {
    const from = position.read();
    const filters = { key: key.control.value, tag: tag.control.value, text: text.control.value };
    remember({ from: from === "end" ? "" : from, partition: partition.control.value, ...filters });
    /** @type {Search} */
    const search = {
      topic: name,
      partition: numberIn(partition) ?? undefined,
      key: filters.key || undefined,
      header: filters.tag ? [TAG, filters.tag] : undefined,
      text: filters.text || undefined,
    };
    const isNarrowed = Object.values(filters).some(Boolean) || partition.control.value || !/^(start|end)$/.test(from);
    const none = () =>
      isNarrowed
        ? empty("No record matches", "A key and a tag must match exactly. Aborted and open transactions are left out.")
        : empty("No records yet", "Send one here, or produce to this topic from any Kafka client.");
    tail.textContent = tails ? "Stop the tail" : "Live tail";
    if (tails) results.tail(search);
    else results.find(search, from === "end" ? { since: {} } : { from }, none);
  }

  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    start(false);
  }

  const fields = [...position.fields, partition, key, tag, text].map((field) => field.element);
  const buttons = h("div", { class: "row" }, h("button", {}, "Search"), tail);
  const form = h("form", { class: "fields search", role: "search", submit }, fields, buttons);
  start(false);
  return { element: h("section", { class: "panel" }, form, results.elements), sent: () => isTailing() || start(false) };
}
