// The fields that choose a place in a topic: one of its ends, a time or an offset.

import { time } from "../format.js";
import { input, onlyFor, select } from "./fields.js";

const HOUR_MILLIS = 3_600_000;

/**
 * A position is spelled as `klamm consume --from` takes it.
 * @param {string} label
 * @param {["start" | "end" | "time" | "offset", string][]} kinds
 * @param {string | null} [given]
 */
export function positionFields(label, kinds, given) {
  const [, millis, number] = given?.match(/^@(\d+)$|^(\d+)$/) ?? [];
  const kind = select(label, kinds, millis ? "time" : number ? "offset" : given);
  const value = time(millis ? Number(millis) : Date.now() - HOUR_MILLIS).slice(0, 19);
  const at = input("Local time", { type: "datetime-local", step: 1, required: true, value });
  const offset = input("Offset", { type: "number", min: 0, required: true, value: number ?? 0 });
  at.element.style.flexBasis = "220px";
  onlyFor(kind, ["time"], at);
  onlyFor(kind, ["offset"], offset);

  function read() {
    if (kind.control.value === "time") return `@${String(new Date(at.control.value).getTime())}`;
    return kind.control.value === "offset" ? String(offset.control.valueAsNumber) : kind.control.value;
  }
  return { fields: [kind, at, offset], read };
}
