// Asks for a user and a password, or for the token.

import { logIn } from "../api.js";
import { h, update } from "../dom.js";
import { input } from "../ui/fields.js";
import { brand, failure } from "../ui/parts.js";

/**
 * @param {Session["asks_for"]} asksFor
 * @param {unknown} refusal of the token in the link, if there was one
 * @param {() => unknown} enter
 */
export function loginPage(asksFor, refusal, enter) {
  const hasUsers = asksFor === "password";
  const user = input("User", { required: hasUsers, autocomplete: "username" });
  user.element.hidden = !hasUsers;
  const secret = input(
    hasUsers ? "Password" : "Token",
    { type: "password", required: true, autocomplete: "current-password" },
    hasUsers ? "" : "It is in the link that the node logged as it started, or in the setting klamm.console.token.",
  );
  const problem = h("div", {}, Boolean(refusal) && failure(refusal));

  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    logIn(user.control.value, secret.control.value).then(enter, (error) => {
      update(problem, failure(error));
      secret.control.select();
    });
  }

  document.title = "Log in · Klamm";
  const fields = [user.element, secret.element, problem, h("button", { class: "primary" }, "Log in")];
  const form = h("form", { class: "panel stack", submit }, brand(), h("h1", {}, "Log in to the console"), fields);
  return h("main", { class: "login" }, form);
}
