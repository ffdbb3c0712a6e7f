// The settings of a topic or a group, and changing them.

import { call } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, bytes, duration } from "../format.js";
import { dialog } from "./dialog.js";
import { input } from "./fields.js";
import { badge, button, empty, muted, panel, rowButton, toast } from "./parts.js";
import { table } from "./table.js";

/**
 * @param {Setting[]} settings
 * @param {string} name
 */
export const valueOf = (settings, name) => settings.find((setting) => setting.name === name)?.value || null;

/**
 * A time or a size in a larger unit, if the setting is one.
 * @param {string} name
 * @param {string | null} value
 */
export function inWords(name, value) {
  const [amount, unit] = [Number(value), name.split(".").pop()];
  if (!value || Number.isNaN(amount) || (unit !== "ms" && unit !== "bytes")) return null;
  if (amount < 0 || amount > Number.MAX_SAFE_INTEGER) return "no limit";
  return amount === 0 ? null : unit === "ms" ? duration(amount / 1000) : bytes(amount);
}

/** @param {Setting} setting */
function shownValue({ name, value }) {
  const words = inWords(name, value);
  return [h("code", {}, value || UNKNOWN), words && muted(` (${words})`)];
}

/** @param {Setting} setting */
const shownName = ({ name }) => name.split(/(?<=\.)/).map((part) => [part, h("wbr")]);

/**
 * @param {"topic" | "group"} kind
 * @param {string} name
 * @param {() => unknown} refresh
 */
export function settingsPanel(kind, name, refresh) {
  /**
   * @param {string} setting
   * @param {string | null} value
   */
  async function alter(setting, value) {
    await call(`alter-${kind}`, { name, setting, value });
    toast(`Changed ${setting}.`);
    refresh();
  }

  /** @param {Setting} setting */
  function edit(setting) {
    const value = input("Value", { value: setting.value });
    const submit = () => alter(setting.name, value.control.value);
    dialog({ title: setting.name, body: value.element, action: "Save", submit });
  }

  function add() {
    const example = kind === "topic" ? "klamm.durability" : "klamm.retry.backoff";
    const hint = `Klamm's own settings, such as ${example}, are listed only once they are set.`;
    const [setting, value] = [input("Name", { required: true }, hint), input("Value")];
    const submit = () => alter(setting.control.value.trim(), value.control.value);
    dialog({ title: "Add a setting", body: [setting.element, value.element], action: "Save", submit });
  }

  /** @param {Setting} setting */
  function unset(setting) {
    const body = h("p", {}, `The ${kind} will follow the cluster's default again.`);
    dialog({ title: setting.name, body, action: "Use the default", submit: () => alter(setting.name, null) });
  }

  /** @type {ReturnType<typeof table<Setting>>} */
  const rows = table([
    ["Setting", shownName, "mono wrap"],
    ["Value", shownValue, "wrap"],
    ["Source", (it) => (it.overridden ? badge("info", `This ${kind}`) : muted("Default")), "minor"],
    [
      "Actions",
      (it) => [
        it.overridden && rowButton("Unset", it.name, () => unset(it)),
        rowButton("Edit", it.name, () => edit(it)),
      ],
      "actions",
    ],
  ]);

  /** @param {Setting[]} settings */
  function show(settings) {
    const ownFirst = settings.toSorted((a, b) => Number(b.overridden) - Number(a.overridden));
    rows.show(ownFirst, empty("You may not see these", `Ask for an ACL that allows describe-configs on this ${kind}.`));
  }
  return { element: panel("Settings", rows.element, button("Add a setting", add)), show };
}
