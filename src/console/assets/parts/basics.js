// The small pieces that every view is made of.

import { h } from "../dom.js";
import { count } from "../format.js";

/** @import { Child } from "../dom.js" */
/** @typedef {"plain" | "good" | "warn" | "bad"} Tone */

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "Trifurca");
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {"primary" | "danger" | "small" | "small danger"} [look]
 */
export function button(label, onclick, look) {
  return h("button", { type: "button", class: look, onclick }, label);
}

/**
 * @param {string} title
 * @param {Child} aside What stands at the other end of the title's line.
 * @param {...Child} content
 */
export function card(title, aside, ...content) {
  const header = h("header", {}, h("h2", {}, title), aside && h("div", { class: "aside" }, aside));
  return h("section", { class: "card", "aria-label": title }, header, content);
}

/** Where a view will show what it has loaded. */
export function pending() {
  return h("div", {}, h("p", { class: "loading", "data-key": "loading" }, "Loading…"));
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

/**
 * @param {Tone} tone
 * @param {...Child} content
 */
export function notice(tone, ...content) {
  return h("p", { class: `notice ${tone}` }, content);
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/** @param {string} text */
export function muted(text) {
  return h("span", { class: "muted" }, text);
}

/**
 * @param {string} href
 * @param {string} name
 */
export function nameLink(href, name) {
  return h("a", { class: "name", href }, name);
}

/**
 * The first few of `texts`, and how many more there are.
 *
 * @param {string[]} texts
 */
export function chips(texts, most = 3) {
  if (!texts.length) return muted("–");
  const rest = texts.slice(most);
  const more =
    rest.length > 0 &&
    h("span", { class: "muted", title: rest.join("\n") }, `+${count(rest.length)}`);
  return h("span", { class: "chips" }, texts.slice(0, most).map(code), more);
}

/**
 * A bar, for a figure that stands beside it.
 *
 * @param {number} part
 * @param {number} whole
 */
export function bar(part, whole) {
  const share = whole > 0 ? Math.min(1, part / whole) : 0;
  return h("span", { class: "bar", "aria-hidden": "true", vars: { share } });
}

/** @param {[label: string, value: string, detail?: Child][]} figures */
export function tiles(figures) {
  const all = figures.map(([label, value, detail]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value), detail && h("dd", {}, detail)),
  );
  return h("dl", { class: "tiles" }, all);
}

/** @param {[label: string, value: Child][]} pairs */
export function facts(pairs) {
  const all = pairs.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, all);
}
