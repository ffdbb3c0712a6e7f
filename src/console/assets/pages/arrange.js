// Orders to the planner of replicas.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { notice, toast } from "../ui/parts.js";

/**
 * For a dialog. An order that would lower the number of copies of anything has to be submitted twice.
 * @param {() => unknown} read gives the order as the form now has it
 * @param {string} success
 * @param {() => unknown} refresh
 */
export function arranger(read, success, refresh) {
  const warning = h("div", { role: "alert" });
  let warnedOf = "";

  async function submit() {
    const order = read();
    const lowering = await call("arrange", { order, may_lower: warnedOf === JSON.stringify(order) });
    if (lowering !== null) {
      warnedOf = JSON.stringify(order);
      update(warning, notice("warn", `This would ${lowering}.`, "Submit it again to go ahead."));
      return false;
    }
    toast(success);
    refresh();
    return true;
  }
  return { warning, submit };
}
