// Content that is loaded again and again while its page is open and in sight.

import { Refusal } from "../api.js";
import { h, update } from "../dom.js";
import { failure } from "./parts.js";

/**
 * Resolves after `millis`, or later if the tab is hidden then. It never does if `signal` fires first.
 * @param {number} millis
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function pause(millis, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      if (signal.aborted) return;
      if (document.hidden) document.addEventListener("visibilitychange", wake, { once: true, signal });
      else resolve();
    };
    setTimeout(wake, millis);
  });
}

/**
 * After a failure the last content stays, dimmed, under the reason.
 * @param {AbortSignal} signal
 * @param {number} everyMillis
 * @param {(signal: AbortSignal) => Promise<unknown>} load fills the content
 * @param {Child[]} content
 */
export function live(signal, everyMillis, load, ...content) {
  const status = h("div", {}, h("p", { class: "loading" }, "Loading…"));
  const body = h("div", { class: "stack", hidden: true }, content);
  const element = h("div", { class: "stack", "aria-busy": "true" }, status, body);
  let round = new AbortController();

  async function refresh() {
    round.abort();
    round = new AbortController();
    const current = AbortSignal.any([signal, round.signal]);
    for (; ; await pause(everyMillis, current)) {
      const error = await load(current).then(
        () => null,
        (error) => error,
      );
      if (current.aborted) return;
      update(status, error && failure(error));
      body.hidden &&= Boolean(error);
      body.classList.toggle("stale", Boolean(error));
      element.ariaBusy = null;
      // Each denial is a line in the node's log.
      if (error instanceof Refusal && error.status === 403) return;
    }
  }
  // By then the caller has what it needs to fill the content.
  queueMicrotask(refresh);
  return { element, refresh };
}
