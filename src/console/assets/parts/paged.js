// A list of the API's, one page at a time.

import { h, patch } from "../dom.js";
import { count } from "../format.js";
import { empty, pending } from "./basics.js";

/** @import { Child } from "../dom.js" */

const PAGE_ITEMS = 50;

/**
 * @template T
 * @param {{refresh: () => void}} context
 * @param {object} list
 * @param {import("../api.js").Routes} list.source
 * @param {import("../api.js").Query} [list.query]
 * @param {string} [list.sortedBy] What the user can jump by.
 * @param {Child} [list.tools]
 * @param {() => Child} list.none What to show if there is nothing at all.
 * @param {(items: T[]) => Child} list.render
 */
export function pagedList({ refresh }, { source, query, sortedBy, tools, none, render }) {
  /** The `after` of each page up to the one that is shown. */
  let trail = [""];
  const content = pending();
  const pager = h("footer", { class: "pager" });

  /** @param {string[]} pages */
  function turnTo(pages) {
    trail = pages;
    refresh();
  }

  async function load() {
    const asked = trail;
    const after = asked.at(-1);
    /** @type {Api.Page<T>} */
    const { items, next } = await source.get({ ...query, after, limit: PAGE_ITEMS });
    if (asked !== trail) return;
    if (items.length) patch(content, render(items));
    else patch(content, after ? empty("Nothing from here on", "The list ends earlier.") : none());
    const hasPages = next !== null || trail.length > 1;
    patch(
      pager,
      hasPages && [
        h("span", {}, `Page ${count(trail.length)}`),
        turnButton("Previous", asked.length > 1 && (() => turnTo(asked.slice(0, -1)))),
        turnButton("Next", next !== null && (() => turnTo([...asked, next]))),
      ],
    );
  }

  const jump = sortedBy && jumpBox(`Jump to ${sortedBy}`, (name) => turnTo([justBefore(name)]));
  const header = (jump || tools) && h("header", {}, jump, tools);
  return { body: h("section", { class: "card" }, header, content, pager), load };
}

/**
 * It keeps the focus when it has nowhere to go, as a disabled button would not.
 *
 * @param {string} label
 * @param {(() => void) | false} turn
 */
export function turnButton(label, turn) {
  const attributes = { class: "small", "aria-disabled": !turn && "true" };
  return h("button", { ...attributes, onclick: turn || undefined }, label);
}

/**
 * @param {string} label
 * @param {(text: string) => void} typed
 */
export function jumpBox(label, typed) {
  const box = h("input", { type: "search", placeholder: label, "aria-label": label });
  box.addEventListener("input", () => typed(box.value));
  return box;
}

/**
 * The `after` of a page that starts with `name`, or with what would follow it.
 *
 * @param {string} name
 */
export function justBefore(name) {
  const characters = [...name];
  const last = characters.pop()?.codePointAt(0);
  if (!last) return characters.join("");
  const beforeSurrogates = 0xd7ff;
  const earlier = last === 0xe000 ? beforeSurrogates : last - 1;
  return characters.join("") + String.fromCodePoint(earlier, 0x10ffff);
}
