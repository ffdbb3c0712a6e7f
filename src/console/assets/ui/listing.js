// A list that the node searches and cuts into pages.

import { h, update } from "../dom.js";
import { capitalised, number } from "../format.js";
import { remember } from "../places.js";
import { live } from "./live.js";
import { button, empty, notice } from "./parts.js";
import { table } from "./table.js";

const REFRESH_MILLIS = 5000;
const TYPING_MILLIS = 150;

/**
 * @template Item
 * @param {Place} place
 * @param {object} kind
 * @param {string} kind.nouns
 * @param {(wanted: Wanted, signal: AbortSignal) => Promise<Paged<Item>>} kind.load
 * @param {import("./table.js").Column<Item>[]} kind.columns
 * @param {() => Child} kind.none what stands there if there are none at all
 * @param {boolean} [kind.hasInternal]
 * @param {Child} [kind.title]
 */
export function listing({ query, signal }, { nouns, load, columns, none, hasInternal, title }) {
  let page = Math.max(0, parseInt(query.get("page") ?? "") - 1) || 0;
  let [lastPage, typing] = [0, 0];

  /** @param {number} to */
  function turn(to) {
    if (signal.aborted || to < 0 || to > lastPage) return;
    page = to;
    remember({ search: search.value, page: page ? String(page + 1) : "", internal: internal.checked ? "yes" : "" });
    content.refresh();
  }

  function input() {
    clearTimeout(typing);
    typing = setTimeout(() => turn(0), TYPING_MILLIS);
  }

  const label = `Search ${nouns}`;
  const search = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: query.get("search"),
    input,
  });
  const internal = h("input", { type: "checkbox", checked: query.has("internal"), input });
  /** @type {ReturnType<typeof table<Item>>} */
  const rows = table(columns);
  const warning = h("div");
  const range = h("span", { role: "status" });
  const [previous, next] = [button("Previous", () => turn(page - 1)), button("Next", () => turn(page + 1))];
  const pager = h("div", { class: "row" }, previous, next);
  const footer = h("footer", { class: "row" }, range, pager);

  /** @param {AbortSignal} signal */
  async function fill(signal) {
    const found = await load({ search: search.value.trim(), page, internal: internal.checked }, signal);
    const first = found.page * found.page_size;
    [page, lastPage] = [found.page, Math.max(0, Math.ceil(found.total / found.page_size) - 1)];
    rows.show(found.items, search.value ? empty("Nothing matches", `No name contains “${search.value}”.`) : none());
    update(warning, found.warning && notice("warn", capitalised(found.warning)));
    update(range, `${number(first + 1)}–${number(first + found.items.length)} of ${number(found.total)}`);
    [footer.hidden, pager.hidden] = [found.total === 0, lastPage === 0];
    [previous.ariaDisabled, next.ariaDisabled] = [String(page === 0), String(page === lastPage)];
  }

  const tools = [title, search, hasInternal && h("label", { class: "check" }, internal, "Internal topics")];
  const panel = h("section", { class: "panel" }, h("header", { class: "row" }, tools), rows.element, footer);
  const content = live(signal, REFRESH_MILLIS, fill, warning, panel);
  return content;
}
