// Moving a group's offsets: a preview, then exactly what it showed, and a way back.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { counted, number } from "../format.js";
import { dialog } from "../ui/dialog.js";
import { select, sideBySide } from "../ui/fields.js";
import { badge, failure, muted, notice, toast } from "../ui/parts.js";
import { positionFields } from "../ui/position.js";
import { table } from "../ui/table.js";

const FORGETS =
  "A reset makes a share group forget every delivery and acknowledgement. Undo restores only the start offsets.";

/**
 * @param {Group} group
 * @param {() => unknown} refresh
 */
export function resetOffsets({ name, partitions, protocol_type }, refresh) {
  const isShare = protocol_type === "share";
  const position = positionFields("Move to", [
    ["time", "A time"],
    ["start", "The start"],
    ["end", "The end"],
    ["offset", "An offset"],
  ]);
  const topics = [...new Set(partitions.map((it) => it.topic))];
  const topic = select("Topic", [["", "All"], ...topics.map((it) => /** @type {[string, string]} */ ([it, it]))]);
  const fields = sideBySide(...position.fields, topic);
  /** @type {ReturnType<typeof table<Change>>} */
  const rows = table([
    ["Topic", (it) => it.topic, "wrap"],
    ["Partition", (it) => it.partition],
    ["Now", (it) => number(it.old_offset), "number minor"],
    ["After", (it) => number(it.new_offset), "number"],
    ["Lag after", (it) => number(it.new_lag), "number minor"],
    ["Effect", effect],
  ]);
  const [preview, outcome] = [h("div", { class: "panel", hidden: true }, rows.element), h("div", { role: "status" })];
  let submit = plan;

  /**
   * @param {string} label
   * @param {() => Promise<boolean>} step
   */
  function next(label, step) {
    [go.textContent, submit] = [label, step];
    return false;
  }

  /** @returns {Promise<boolean>} */
  async function plan() {
    const read = () => ({ name, to: position.read(), topics: topic.control.value ? [topic.control.value] : [] });
    const request = read();
    const { changes, refusal } = await call("preview-reset", request);
    if (JSON.stringify(request) !== JSON.stringify(read())) return false;
    rows.show(changes);
    preview.hidden = false;
    update(outcome, refusal && failure(refusal));
    return refusal ? next("Preview", plan) : next("Reset", () => apply(changes));
  }

  /** @param {Change[]} previewed */
  async function apply(previewed) {
    const changes = await call("reset", {
      name,
      offsets: previewed.map((it) => [it.topic, it.partition, it.new_offset]),
    });
    refresh();
    fields.hidden = true;
    cancel.textContent = "Close";
    cancel.focus();
    rows.show(changes);
    go.className = "";
    [preview.hidden, go.hidden] = [changes.length === 0, changes.length === 0];
    update(
      outcome,
      notice("good", changes.length ? `Changed ${counted(changes.length, "offset")}.` : "The group is there already."),
    );
    return next("Undo", () => undo(changes));
  }

  /** @param {Change[]} changes */
  async function undo(changes) {
    await call("reset", { name, offsets: changes.map((it) => [it.topic, it.partition, it.old_offset]) });
    toast(`The ${isShare ? "start offsets" : "offsets"} are back where they were.`);
    refresh();
    return true;
  }

  const body = [fields, ...(isShare ? [notice("warn", FORGETS)] : []), preview, outcome];
  const { form, go, cancel } = dialog({
    title: `Reset ${name}`,
    body,
    action: "Preview",
    isWide: true,
    submit: () => submit(),
  });
  form.addEventListener("input", () => {
    preview.hidden = true;
    update(outcome);
    next("Preview", plan);
  });
}

/** @param {Change} change */
function effect({ old_offset: old, new_offset: after }) {
  if (old === after) return muted("Unchanged");
  if (old === null || after === null) return muted(old === null ? "First commit" : "Commit deleted");
  return after < old ? badge("info", `Rereads ${number(old - after)}`) : badge("warn", `Skips ${number(after - old)}`);
}
