// Line drawings on a grid of 16 by 16.

import { svg } from "../dom.js";

/** @typedef {keyof typeof PATHS} Symbol */

const PATHS = {
  connection: "M1.5 8h3M11.5 8h3M6.5 4.5h-2v7h2zM9.5 4.5h2v7h-2z",
  drop: "M1.5 4.5h4c3 0 5 2 5 6v3M8 11l2.5 2.5L13 11M12 4.5h2.5",
  exchange: "M8 2l6 6-6 6-6-6zM6 8h4",
  explain: "M7 2a5 5 0 100 10A5 5 0 007 2zM10.7 10.7L14 14",
  flow: "M2 8h12M3 8c6 0 5-5 11-5M3 8c6 0 5 5 11 5",
  group: "M2 3.5h9M2 8h5M2 12.5h7M13.5 2.5v2M9.5 7v2M11.5 11.5v2",
  leave: "M7 2.5H3v11h4M7 8h7M11.5 5.5L14 8l-2.5 2.5",
  menu: "M2 4h12M2 8h12M2 12h12",
  namespace: "M2.5 2.5h11v11h-11zM8 2.5v11M8 8h5.5",
  overview: "M2 2.5v11h12M5 10l2.5-4L10 8.5 13.5 4",
  publish: "M2 8h8M7 5l3 3-3 3M13.5 3v10",
  queue: "M2 4.5h12v7H2M11 4.5v7M8 4.5v7",
  retained: "M4 2.5h8v11L8 10.5l-4 3z",
  session: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5",
  stream: "M2 4h9M2 8h12M2 12h7",
  subscription: "M3 7.5v1M6.5 5.5a4 4 0 010 5M10.5 3a7.5 7.5 0 010 10",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 2v12M8 6h3M8 10h3",
  unfold: "M4.5 6.5L8 10l3.5-3.5",
  user: "M8 2.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM3 13.5c.5-4.5 9.5-4.5 10 0",
};

/** @param {Symbol} symbol */
export function icon(symbol) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[symbol] }));
}
