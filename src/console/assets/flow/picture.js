// Draws filters and exchanges flowing into destinations.

import { detailHref } from "../address.js";
import { h, svg } from "../dom.js";
import * as format from "../format.js";
import { sum } from "../metrics/rates.js";
import { icon } from "../parts/icons.js";
import { MOST_INPUTS, identity, layOut } from "./graph.js";

/** @import { Box, Line } from "./graph.js" */
/** @typedef {[left: number, right: number][]} Columns In percent of the width. */

/** @type {Columns} */
const WITH_EXCHANGES = [
  [0, 25],
  [31, 50],
  [64, 100],
];
/** @type {Columns} */
const WITHOUT_EXCHANGES = [
  [0, 32],
  [0, 0],
  [58, 100],
];

/**
 * The counter that a destination's rate is taken from.
 *
 * @param {Api.Destination} it
 * @returns {[key: string, total: number]}
 */
export function intake(it) {
  switch (it.kind) {
    case "queue":
      return [identity(it), it.flow.received];
    case "stream":
      return [identity(it), sum(it.partition_stats.map((partition) => partition.end_offset))];
    case "subscription":
      return [identity(it), it.delivered];
    case "exchange":
      return [identity(it), 0];
  }
}

/**
 * @param {Api.Destination[]} destinations
 * @param {Api.Exchange[]} exchanges
 * @param {import("../metrics/rates.js").Rates} rates Of each destination's `intake`.
 */
export function flowPicture(destinations, exchanges, rates) {
  const { boxes, lines, rows, isWhole } = layOut(destinations, exchanges);
  const columns = boxes.some((it) => it.column === 1) ? WITH_EXCHANGES : WITHOUT_EXCHANGES;
  const frame = { viewBox: `0 0 100 ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const curves = lines.map((line) => curve(line, columns, Boolean(rates.of(identity(line.to)))));
  const picture = h(
    "div",
    { class: "flow", vars: { rows } },
    svg("svg", frame, curves),
    lines.map((line) => line.label && label(line, columns)),
    boxes.map((box) => drawBox(box, columns, rates.of(identity(box)))),
  );
  const cut = `At most ${MOST_INPUTS} filters and bindings are drawn for each destination.`;
  return [h("div", { class: "scroll" }, picture), !isWhole && h("p", { class: "note" }, cut)];
}

/**
 * @param {Line} line
 * @param {Columns} columns
 * @param {boolean} isMoving
 */
function curve({ from, to }, columns, isMoving) {
  const [x0, y0] = [columns[from.column][1], from.row + 0.5];
  const [x1, y1] = [columns[to.column][0], to.row + 0.5];
  // A line between two exchanges of one column has to turn back.
  const reach = x1 > x0 ? (x1 - x0) / 2 : 8;
  const d = `M${x0} ${y0}C${x0 + reach} ${y0} ${x1 - reach} ${y1} ${x1} ${y1}`;
  return svg(
    "g",
    { class: to.kind, "data-key": `${identity(from)}\n${identity(to)}` },
    svg("path", { d }),
    isMoving && svg("path", { d, class: "moving" }),
  );
}

/**
 * @param {Line} line
 * @param {Columns} columns
 */
function label({ from, to, label }, columns) {
  const left = (columns[from.column][1] + columns[to.column][0]) / 2;
  const vars = { left, row: (from.row + to.row) / 2 };
  return h("code", { class: "key", title: label, vars }, label);
}

/**
 * @param {Box} box
 * @param {Columns} columns
 * @param {number | null} rate
 */
function drawBox(box, columns, rate) {
  const { kind, name, row, destination } = box;
  const [left, right] = columns[box.column];
  const vars = { left, width: right - left, row };
  const attributes = { class: `box ${kind}`, title: name, "data-key": identity(box), vars };
  if (kind === "filter") return h("code", attributes, h("span", {}, name));
  return h(
    "a",
    { ...attributes, href: detailHref(kind, name) },
    icon(kind),
    h("span", {}, h("strong", {}, name), h("small", {}, destination ? state(destination) : kind)),
    kind !== "exchange" && h("span", { class: "rate" }, format.rate(rate)),
  );
}

/** @param {Api.Destination} it */
function state(it) {
  switch (it.kind) {
    case "queue":
      return `queue · ${format.count(it.ready)} ready`;
    case "stream":
      return `stream · ${format.counted(it.partition_stats.length, "partition")}`;
    case "subscription":
      return `subscription · ${format.counted(it.consumers, "consumer")}`;
    case "exchange":
      return `${it.type} exchange`;
  }
}
