// How the namespace and the shards are doing now.

import { viewHref } from "../address.js";
import { h, patch } from "../dom.js";
import { Survey } from "../flow/survey.js";
import * as format from "../format.js";
import { bar, card, pending, tiles } from "../parts/basics.js";
import { lineChart } from "../parts/chart.js";

/** @import { Pulse } from "../metrics/pulse.js" */

const PICTURED = 7;

/**
 * @param {import("../shell.js").Context} context
 * @returns {import("../shell.js").View}
 */
export function overview({ routes, pulse, isBrokerWide }) {
  const survey = new Survey(routes);
  const charts = isBrokerWide
    ? [messages(), latency("Routing latency", "routing"), latency("Commit latency", "commits")]
    : [messages(), traffic()];
  const [figures, picture, shards, usage] = [h("div"), pending(), pending(), pending()];
  const disk = h("span");
  /** @type {Api.Namespace | undefined} */
  let namespace;

  function showPulse() {
    patch(figures, headline(pulse));
    for (const chart of charts) chart.show(pulse);
    if (namespace) patch(usage, quotas(pulse, namespace));
    if (!pulse.broker) return;
    patch(shards, loads(pulse, pulse.broker));
    patch(disk, `${format.bytes(pulse.broker.disk.free_bytes)} of disk free`);
  }

  showPulse();
  const side = [isBrokerWide && card("Shard load", disk, shards), card("Quotas", "", usage)];
  return {
    title: "Overview",
    body: [
      figures,
      h(
        "div",
        { class: "charts" },
        charts.map((chart) => chart.element),
      ),
      h(
        "div",
        { class: "split" },
        card("Flow", h("a", { href: viewHref("flow") }, "See more"), picture),
        h("div", { class: "stack" }, side),
      ),
    ],
    async load() {
      namespace ??= await routes.get();
      showPulse();
      patch(picture, await survey.picture(PICTURED));
    },
  };
}

/** @param {Pulse} pulse */
function headline({ points, namespace }) {
  const [rates, now] = [points.at(-1)?.values ?? {}, namespace?.counters ?? {}];
  return tiles([
    ["Published", format.rate(rates.published), `${format.byteRate(rates.received)} in`],
    ["Delivered", format.rate(rates.delivered), `${format.byteRate(rates.sent)} out`],
    ["Dropped", format.rate(rates.dropped), h("a", { href: viewHref("drops") }, "See why")],
    ["Connections", format.count(now.connections), `MQTT sessions: ${format.count(now.sessions)}`],
    ["Stored", format.bytes(now.stored_bytes), `Retained: ${format.count(now.retained)}`],
  ]);
}

function messages() {
  const series = [
    { key: "published", label: "Published", colour: "blue" },
    { key: "delivered", label: "Delivered", colour: "teal" },
    { key: "dropped", label: "Dropped", colour: "red" },
  ];
  return lineChart({ title: "Messages", series, format: format.rate });
}

function traffic() {
  const series = [
    { key: "received", label: "In", colour: "blue" },
    { key: "sent", label: "Out", colour: "teal" },
  ];
  return lineChart({ title: "Traffic", series, format: format.byteRate, base: 1024 });
}

/**
 * @param {string} title
 * @param {string} histogram
 */
function latency(title, histogram) {
  const series = [
    { key: `${histogram}_p50`, label: "p50", colour: "violet" },
    { key: `${histogram}_p99`, label: "p99", colour: "amber" },
  ];
  return lineChart({ title, scope: "All namespaces", series, format: format.micros });
}

/**
 * @param {Pulse} pulse
 * @param {Api.BrokerStatus} broker
 */
function loads(pulse, broker) {
  const all = broker.shards.map(({ connections }, index) => {
    const { load, published } = pulse.shards.at(index) ?? {};
    const detail = `${format.counted(connections, "connection")} · ${format.rate(published)}`;
    return gauge(`Shard ${index}`, detail, format.percent(load), bar(load ?? 0, 1));
  });
  return h("ul", { class: "gauges" }, all);
}

/**
 * @param {Pulse} pulse
 * @param {Api.Namespace} namespace
 */
function quotas(pulse, { quotas }) {
  const counters = pulse.namespace?.counters;
  /** @type {[string, number | null | undefined, number | null, format.Format][]} */
  const uses = [
    ["Connections", counters?.connections, quotas.connections, format.count],
    ["Storage", counters?.stored_bytes, quotas.storage_bytes, format.bytes],
    ["Publish rate", pulse.points.at(-1)?.values.published, quotas.publish_rate, format.rate],
  ];
  const all = uses.map(([label, used, most, show]) =>
    most === null
      ? gauge(label, "no limit", show(used))
      : gauge(label, `at most ${show(most)}`, show(used), bar(used ?? 0, most)),
  );
  return h("ul", { class: "gauges" }, all);
}

/**
 * @param {string} label
 * @param {string} detail
 * @param {string} value
 * @param {HTMLElement} [meter]
 */
function gauge(label, detail, value, meter) {
  return h("li", {}, h("span", {}, label), h("small", {}, detail), h("strong", {}, value), meter);
}
