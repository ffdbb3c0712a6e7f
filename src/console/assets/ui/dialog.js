// Forms in a modal dialog, which stays open to show why it was refused.

import { h, update } from "../dom.js";
import { button, failure } from "./parts.js";

/**
 * @param {object} form
 * @param {string} form.title
 * @param {Child} form.body
 * @param {string} form.action the label of the button that submits it
 * @param {() => Promise<unknown>} form.submit gives `false` to keep the dialog open
 * @param {boolean} [form.isDangerous]
 * @param {boolean} [form.isWide]
 */
export function dialog({ title, body, action, submit, isDangerous, isWide }) {
  const problem = h("div");
  const go = h("button", { class: isDangerous ? "danger" : "primary" }, action);
  const cancel = button("Cancel", () => element.close());

  /** @param {SubmitEvent} event */
  async function submitted(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = go.ariaDisabled = "true";
    update(problem);
    try {
      if ((await submit()) !== false) element.close();
    } catch (error) {
      update(problem, failure(error));
    }
    element.ariaBusy = go.ariaDisabled = null;
  }

  const footer = h("footer", { class: "row" }, cancel, go);
  const form = h("form", { class: "stack", submit: submitted }, h("h2", {}, title), body, problem, footer);
  const element = h("dialog", { class: isWide && "wide", "aria-label": title }, form);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  // Otherwise what is typed goes in front of a suggested value.
  if (document.activeElement instanceof HTMLInputElement) document.activeElement.select();
  return { form, go, cancel };
}
