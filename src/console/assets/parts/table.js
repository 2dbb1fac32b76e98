// Tables.

import { h } from "../dom.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => import("../dom.js").Child} cell
 * @property {"number" | "time" | "buttons"} [holds]
 */

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} key Tells rows apart from one refresh to the next.
 * @param {(Column<T> | false)[]} columns
 */
export function table(items, key, columns) {
  const shown = columns.filter((column) => column !== false);
  const heads = shown.map(({ title, holds }) =>
    h("th", { scope: "col", class: holds }, h("span", {}, title)),
  );
  const rows = items.map((item) =>
    h(
      "tr",
      { "data-key": key(item) },
      shown.map(({ cell, holds }) => h("td", { class: holds }, cell(item))),
    ),
  );
  const element = h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows));
  return h("div", { class: "scroll" }, element);
}

/** @param {{name: string}} item */
export function byName({ name }) {
  return name;
}
