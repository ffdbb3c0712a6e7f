// The form that sends one record.

import { call } from "../api.js";
import { fromHex } from "../ui/data.js";
import { dialog } from "../ui/dialog.js";
import { input, numberIn, onlyFor, pairsIn, select, sideBySide, textarea } from "../ui/fields.js";
import { toast } from "../ui/parts.js";
import { TAG } from "../ui/record.js";

/**
 * @param {Topic} topic
 * @param {() => unknown} sent
 */
export function sendRecord({ name, partitions }, sent) {
  const key = input("Key", { placeholder: "None" });
  const tag = input("Tag", { placeholder: "None" });
  const partition = input("Partition", {
    type: "number",
    min: 0,
    max: partitions.length - 1,
    placeholder: "By the key",
  });
  const form = select("Send the value as", [
    ["text", "Text"],
    ["hex", "Bytes, written in hex"],
    ["null", "Null (a tombstone)"],
  ]);
  const value = textarea("Value", { rows: 7 });
  const headers = textarea("Headers", { rows: 2 }, "NAME=VALUE on each line.");
  onlyFor(form, ["text", "hex"], value);

  async function submit() {
    const pairs = [...pairsIn(headers), ...(tag.control.value ? [[TAG, tag.control.value]] : [])];
    const text = value.control.value;
    const record = {
      partition: numberIn(partition),
      key: key.control.value || null,
      value: form.control.value === "null" ? null : form.control.value === "hex" ? fromHex(text) : text,
      headers: pairs.map(([key, value]) => ({ key, value })),
    };
    const written = await call("send", { topic: name, record });
    toast(`Sent to partition ${written.partition} at offset ${written.offset}.`);
    sent();
  }
  const body = [sideBySide(key, tag, partition), value.element, form.element, headers.element];
  dialog({ title: `Send a record to ${name}`, body, action: "Send", isWide: true, submit });
}
