// The results of a search for records. The node reads a bounded part at a time, and this asks until a page is full.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { counted, number } from "../format.js";
import { pause } from "./live.js";
import { button, empty, failure, notice } from "./parts.js";
import { recordHead, recordLine } from "./record.js";

const PAGE_RECORDS = 50;
const TAIL_MILLIS = 1000;
const TAIL_RECORDS_MAX = 500;

/**
 * @param {AbortSignal} signal
 * @param {string} title of the last column
 * @param {(record: Found) => Child} gist
 */
export function finder(signal, title, gist) {
  const [head, list, message] = [recordHead(title), h("div"), h("div")];
  const [status, action] = [h("span", { role: "status" }), h("span")];
  const body = h("div", {}, head, list, message);
  /** @type {{search: Search, none: () => Child, rest: Scope | null, scanned: number, gaps: number[]}} */
  let job = { search: { topic: "" }, none: () => null, rest: null, scanned: 0, gaps: [] };
  let run = new AbortController();

  function restart() {
    run.abort();
    run = new AbortController();
    return AbortSignal.any([signal, run.signal]);
  }

  /**
   * @param {string} text
   * @param {Child} instead what stands there while the list is empty
   * @param {Child} [trouble]
   */
  function report(text, instead, trouble) {
    head.hidden = !list.firstChild;
    update(message, trouble ? h("div", { class: "padded" }, trouble) : !list.firstChild && instead);
    update(status, text);
  }

  /** @param {number[]} partitions */
  const gaps = (partitions) =>
    partitions.length > 0 && notice("warn", `These partitions cannot be read now: ${partitions.join(", ")}.`);

  /** @param {Finds} finds */
  const lines = (finds) => finds.records.map((record) => recordLine(record, gist(record)));

  function tally() {
    const { key, header, text } = job.search;
    const found = counted(list.childElementCount, "record");
    return key || header || text ? `${found} found among ${number(job.scanned)} read` : found;
  }

  /** @param {Child} [trouble] */
  function rest(trouble) {
    run.abort();
    body.ariaBusy = null;
    report(job.rest ? `${tally()} so far` : tally(), !job.rest && job.none(), trouble);
    update(action, job.rest && button("Show more", more));
  }

  async function more() {
    const [current, goal] = [restart(), list.childElementCount + PAGE_RECORDS];
    body.ariaBusy = "true";
    try {
      while (job.rest) {
        const finds = await call("records", { ...job.search, scope: job.rest }, current);
        list.append(...lines(finds));
        [job.rest, job.scanned] = [finds.rest, job.scanned + finds.scanned];
        job.gaps = [...new Set([...job.gaps, ...finds.unavailable])];
        if (!job.rest || list.childElementCount >= goal) return rest(gaps(job.gaps));
        report(`Searching… ${tally()}`, null);
        update(
          action,
          button("Stop", () => rest()),
        );
      }
    } catch (error) {
      if (!current.aborted) rest(failure(error));
    }
  }

  /**
   * @param {Search} search
   * @param {Scope} scope
   * @param {() => Child} none what stands there if nothing is found
   */
  function find(search, scope, none) {
    job = { search, none, rest: scope, scanned: 0, gaps: [] };
    list.replaceChildren();
    update(action);
    report("Searching…", null);
    more();
  }

  /**
   * Puts new records on top. Of more than a page in a second, it shows the newest.
   * @param {Search} search
   */
  async function tail(search) {
    const current = restart();
    const waiting = () => empty("Waiting for records", "New records appear here as they arrive.");
    job = { search, none: () => null, rest: null, scanned: 0, gaps: [] };
    list.replaceChildren();
    update(action);
    body.ariaBusy = null;
    /** @type {Offsets | null} */
    let since = null;
    let hasSkipped = false;
    for (; ; await pause(TAIL_MILLIS, current)) {
      try {
        /** @type {Finds} */
        const finds = await call("records", { ...search, scope: since ? { since } : { from: "end" } }, current);
        since = Object.assign(since ?? {}, finds.ends);
        hasSkipped ||= finds.rest !== null;
        job.scanned += finds.scanned;
        list.prepend(...lines(finds));
        while (list.childElementCount > TAIL_RECORDS_MAX) list.lastChild?.remove();
        report(
          `Live: ${tally()}${hasSkipped ? ". They come too fast to show all" : ""}`,
          waiting(),
          gaps(finds.unavailable),
        );
      } catch (error) {
        if (!current.aborted) report("Live: trying again", null, failure(error));
      }
    }
  }

  return { elements: [body, h("footer", { class: "row" }, status, action)], find, tail, stop: () => rest() };
}
