// The last minutes of a namespace and of the shards, from the differences of their counters.

import { api } from "../api.js";
import { percentile } from "./percentile.js";
import { SHORTEST_INTERVAL_MS, sum } from "./rates.js";

/** @typedef {{fromMs: number, atMs: number, values: Record<string, number | null>}} Point */

const KEPT_MS = 5 * 60_000;
/** After a longer silence, as in a hidden tab, a chart has a gap and not an average. */
const LONGEST_INTERVAL_MS = 20_000;

const DROP_COUNTERS = [
  "unroutable",
  "dropped_slow_subscriber",
  "dropped_session_full",
  "dropped_too_large",
  "expired",
  "overflowed",
  "rejected_full",
  "rejected_by_consumer",
  "over_delivery_limit",
  "over_quota",
];

export class Pulse {
  /** @type {Api.NamespaceStatus | undefined} */
  namespace;
  /** @type {Api.BrokerStatus | undefined} */
  broker;
  /** @type {Point[]} */
  points = [];
  /** @type {{load: number, published: number}[]} */
  shards = [];
  #routes;
  #seesShards;
  #sampledAtMs = -Infinity;

  /**
   * @param {import("../api.js").Routes} routes The namespace's.
   * @param {boolean} seesShards
   */
  constructor(routes, seesShards) {
    this.#routes = routes;
    this.#seesShards = seesShards;
  }

  async sample() {
    if (performance.now() - this.#sampledAtMs < SHORTEST_INTERVAL_MS) return;
    /** @type {[Api.NamespaceStatus, Api.BrokerStatus | undefined]} */
    const [namespace, broker] = await Promise.all([
      this.#routes.at("status").get(),
      this.#seesShards ? api.at("status").get() : undefined,
    ]);
    this.#sampledAtMs = performance.now();
    let values = this.namespace && traffic(this.namespace, namespace);
    this.shards = [];
    if (values && broker && this.broker) {
      if (isSameRun(this.broker, broker)) {
        this.shards = loads(this.broker, broker);
        values = { ...values, ...latencies(this.broker, broker) };
      } else {
        values = undefined;
      }
    }
    const [fromMs, atMs] = [this.namespace?.time_ms, namespace.time_ms];
    this.points = this.points.filter((point) => point.atMs > atMs - KEPT_MS && point.atMs < atMs);
    if (values && fromMs) this.points.push({ fromMs, atMs, values });
    this.namespace = namespace;
    this.broker = broker;
  }
}

/**
 * Nothing after a gap, or if a restart has reset the counters.
 *
 * @param {Api.NamespaceStatus} before
 * @param {Api.NamespaceStatus} now
 * @returns {Point["values"] | undefined}
 */
function traffic(before, now) {
  const ms = now.time_ms - before.time_ms;
  const rate = (/** @type {string} */ name) =>
    (1000 * (now.counters[name] - before.counters[name])) / ms;
  const rates = {
    published: rate("published"),
    delivered: rate("delivered"),
    dropped: sum(DROP_COUNTERS.map(rate)),
    received: rate("received_bytes"),
    sent: rate("sent_bytes"),
  };
  const isSound = ms > 0 && ms <= LONGEST_INTERVAL_MS && Math.min(...Object.values(rates)) >= 0;
  return isSound ? rates : undefined;
}

/**
 * @param {Api.BrokerStatus} before
 * @param {Api.BrokerStatus} now
 */
function isSameRun({ shards: before }, { shards: now }) {
  return before.length === now.length && now.every((it, at) => it.busy_ns >= before[at].busy_ns);
}

/**
 * @param {Api.BrokerStatus} before
 * @param {Api.BrokerStatus} now
 */
function loads(before, now) {
  const ms = now.time_ms - before.time_ms;
  return now.shards.map((shard, at) => ({
    load: Math.min(1, (shard.busy_ns - before.shards[at].busy_ns) / (ms * 1e6)),
    published: (1000 * (shard.published - before.shards[at].published)) / ms,
  }));
}

/**
 * @param {Api.BrokerStatus} before
 * @param {Api.BrokerStatus} now
 */
function latencies(before, now) {
  /** @type {Point["values"]} */
  const values = {};
  for (const name of /** @type {const} */ (["routing", "commits"])) {
    const counts = now.shards[0][name].counts.map((_, bucket) => {
      const inBucket = (/** @type {Api.Shard} */ shard) => shard[name].counts[bucket];
      return sum(now.shards.map(inBucket)) - sum(before.shards.map(inBucket));
    });
    values[`${name}_p50`] = percentile(counts, now.latency_bounds_us, 0.5);
    values[`${name}_p99`] = percentile(counts, now.latency_bounds_us, 0.99);
  }
  return values;
}
