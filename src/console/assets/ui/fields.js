// The fields of forms, each with its label.

import { h } from "../dom.js";

let count = 0;

/**
 * @template {HTMLElement} Control
 * @param {string} label
 * @param {Control} control
 * @param {string} [hint]
 */
function field(label, control, hint) {
  const id = (control.id = `field-${++count}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const help = hint && h("small", { id: `${id}-hint` }, hint);
  return { control, element: h("div", { class: "field" }, h("label", { for: id }, label), control, help) };
}

/**
 * @param {string} label
 * @param {import("../dom.js").Attributes} [attributes]
 * @param {string} [hint]
 */
export const input = (label, attributes, hint) =>
  field(label, h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes }), hint);

/**
 * @param {string} label
 * @param {import("../dom.js").Attributes} attributes
 * @param {string} [hint]
 */
export const textarea = (label, attributes, hint) =>
  field(label, h("textarea", { spellcheck: "false", ...attributes }), hint);

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {string | null} [chosen]
 * @param {string} [hint]
 */
export function select(label, options, chosen, hint) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return field(label, h("select", {}, choices), hint);
}

/** @param {{element: HTMLElement}[]} fields */
export const sideBySide = (...fields) =>
  h(
    "div",
    { class: "fields" },
    fields.map((field) => field.element),
  );

/**
 * Shows a field only while `choice` has one of `values`. A hidden field is not validated.
 * @param {{control: HTMLSelectElement}} choice
 * @param {string[]} values
 * @param {{element: HTMLElement, control: {disabled: boolean}}} field
 */
export function onlyFor(choice, values, field) {
  const follow = () => (field.element.hidden = field.control.disabled = !values.includes(choice.control.value));
  choice.control.addEventListener("change", follow);
  follow();
}

/** @param {{control: HTMLInputElement}} field */
export const numberIn = ({ control }) => (control.value === "" ? null : control.valueAsNumber);

/**
 * The NAME=VALUE on each line.
 * @param {{control: HTMLTextAreaElement}} field
 */
export function pairsIn({ control }) {
  const lines = control.value.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`“${line}” is not NAME=VALUE.`);
    return [line.slice(0, at).trim(), line.slice(at + 1)];
  });
}
