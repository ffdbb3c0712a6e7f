// A table that is refreshed in place, and shows a long list a part at a time.

import { h, update } from "../dom.js";
import { number } from "../format.js";
import { button } from "./parts.js";

const ROWS_AT_ONCE = 100;

/**
 * A title, a cell for each row, and any of the classes number, mono, wrap, actions, and minor for a column that a
 * narrow window leaves out.
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, classes?: string]} Column
 */

/**
 * @template Row
 * @param {Column<NoInfer<Row>>[]} columns
 */
export function table(columns) {
  const titles = columns.map(([title, , classes = ""]) =>
    h(
      "th",
      { scope: "col", class: classes.replace("mono", "") },
      h("span", { class: classes === "actions" && "unseen" }, title),
    ),
  );
  const body = h("tbody");
  const scroll = h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), body));
  const after = h("div");
  let shown = ROWS_AT_ONCE;
  /** @type {Row[]} */
  let all = [];

  /** @param {Row} row */
  const line = (row) =>
    h(
      "tr",
      {},
      columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row))),
    );

  function more() {
    shown += ROWS_AT_ONCE;
    show(all);
  }

  /**
   * @param {Row[]} rows
   * @param {Child} [instead] what stands there if there are none
   */
  function show(rows, instead) {
    all = rows;
    scroll.hidden = rows.length === 0;
    update(body, rows.slice(0, shown).map(line));
    const left = rows.length - shown;
    const offer = left > 0 && h("div", { class: "more" }, button(`Show more (${number(left)} left)`, more, "quiet"));
    update(after, rows.length ? offer : instead);
  }
  return { element: h("div", {}, scroll, after), show };
}
