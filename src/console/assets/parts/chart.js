// A line chart of the last minutes. Its legend has the latest values, or those under the pointer.

import { h, patch, svg } from "../dom.js";
import { clock } from "../format.js";
import { card } from "./basics.js";

/** @import { Point } from "../metrics/pulse.js" */
/** @typedef {{key: string, label: string, colour: string}} Series */

const SHORTEST_SPAN_MS = 60_000;
/** The plot is this wide and high, and is stretched to fit. */
const SIZE = 1000;

/**
 * @param {object} chart
 * @param {string} chart.title
 * @param {string} [chart.scope]
 * @param {Series[]} chart.series
 * @param {import("../format.js").Format} chart.format
 * @param {number} [chart.base] The ratio of each of the format's units to the one below.
 */
export function lineChart({ title, scope, series, format, base = 1000 }) {
  const legend = h("dl", { class: "legend" });
  const plot = h("div", { class: "plot" });
  /** @type {Point[]} */
  let points = [];
  let endMs = Date.now();
  /** @type {number | undefined} From 0 at the left edge to 1 at the right. */
  let pointer;

  function draw() {
    const spanMs = Math.max(SHORTEST_SPAN_MS, endMs - (points[0]?.atMs ?? endMs));
    const x = (/** @type {number} */ ms) => SIZE * (1 - (endMs - ms) / spanMs);
    const values = points.flatMap((point) => series.map(({ key }) => point.values[key] ?? 0));
    const top = roundUp(Math.max(1, ...values), base);
    const pointed =
      pointer === undefined ? undefined : nearest(points, endMs - (1 - pointer) * spanMs);
    const shown = pointed ?? points.at(-1);

    const lines = series.map(({ key, colour }) => {
      const runs = unbrokenRuns(points, key).map((run) =>
        run.map(([ms, value]) => [x(ms), SIZE * (1 - value / top)]),
      );
      const area = svg("path", { class: "area", d: runs.map(areaPath).join("") });
      return svg("g", { class: colour }, area, svg("path", { d: runs.map(linePath).join("") }));
    });
    const cursor = pointed && svg("path", { class: "cursor", d: `M${x(pointed.atMs)} 0V${SIZE}` });
    const frame = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" };
    patch(
      plot,
      axis("y", [top, top / 2, 0].map(format)),
      svg("svg", { ...frame, "aria-hidden": "true" }, lines.reverse(), cursor),
      axis("x", [clock(endMs - spanMs), pointed ? clock(pointed.atMs) : "", clock(endMs)]),
    );
    patch(
      legend,
      series.map(({ key, label, colour }) =>
        h("div", { class: colour }, h("dt", {}, label), h("dd", {}, format(shown?.values[key]))),
      ),
    );
  }

  plot.addEventListener("pointermove", ({ clientX }) => {
    const box = plot.querySelector("svg")?.getBoundingClientRect();
    pointer = box && (clientX - box.left) / box.width;
    draw();
  });
  plot.addEventListener("pointerleave", () => {
    pointer = undefined;
    draw();
  });

  return {
    element: card(title, scope, legend, plot),
    /** @param {import("../metrics/pulse.js").Pulse} pulse */
    show(pulse) {
      points = pulse.points;
      endMs = pulse.namespace?.time_ms ?? endMs;
      draw();
    },
  };
}

/**
 * @param {"x" | "y"} name
 * @param {string[]} labels
 */
function axis(name, labels) {
  const ticks = labels.map((label) => h("span", {}, label));
  return h("div", { class: `axis ${name}`, "aria-hidden": "true" }, ticks);
}

/**
 * The next number that is round in its own unit, and has a round half.
 *
 * @param {number} value
 * @param {number} base
 */
function roundUp(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(value / unit));
  const step = [1, 2, 3, 4, 6, 8].find((step) => step * decade >= value) ?? 10;
  return step * decade;
}

/**
 * @param {Point[]} points
 * @param {number} ms
 */
function nearest(points, ms) {
  return points.toSorted((a, b) => Math.abs(a.atMs - ms) - Math.abs(b.atMs - ms)).at(0);
}

/**
 * The times and values of one series, split wherever nothing was measured.
 *
 * @param {Point[]} points
 * @param {string} key
 */
function unbrokenRuns(points, key) {
  /** @type {number[][][]} */
  const runs = [];
  for (const { fromMs, atMs, values } of points) {
    const value = values[key];
    if (value === null) continue;
    const run = runs.at(-1);
    if (run?.at(-1)?.[0] === fromMs) run.push([atMs, value]);
    else runs.push([[atMs, value]]);
  }
  return runs;
}

/**
 * It ends with a step of no length, which makes a dot of a lone point.
 *
 * @param {number[][]} run
 */
function linePath(run) {
  return `M${run.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
}

/** @param {number[][]} run */
function areaPath(run) {
  return `${linePath(run)}V${SIZE}H${run[0][0].toFixed(1)}z`;
}
