// Streams and their partitions.

import { h } from "../dom.js";
import { identity } from "../flow/graph.js";
import { intake } from "../flow/picture.js";
import * as format from "../format.js";
import { Rates, sum } from "../metrics/rates.js";
import { bar, card, empty, tiles } from "../parts/basics.js";
import { numberField } from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";
import * as shared from "./destination.js";
import { streamBrowser } from "./stream-browser.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function streams(context) {
  const rates = new Rates();

  /** @param {Api.Stream[]} items */
  function render(items) {
    rates.update(items.map(intake));
    return table(items, byName, [
      shared.NAME_COLUMN,
      shared.INPUTS_COLUMN,
      {
        title: "Partitions",
        holds: "number",
        cell: (it) => format.count(it.partition_stats.length),
      },
      { title: "Offsets", holds: "number", cell: (it) => format.count(offsets(it)) },
      { title: "Size", holds: "number", cell: (it) => format.bytes(size(it)) },
      { title: "In", holds: "number", cell: (it) => format.rate(rates.of(identity(it))) },
    ]);
  }

  const none = () => empty("No streams yet", "Create one here, or produce to a Kafka topic.");
  return {
    title: "Streams",
    lede: "Partitioned, durable logs, which Kafka clients know as topics.",
    actions: shared.createButton(context, "stream", {
      fields: () => numberField("Partitions", "partitions", { value: 1, min: 1, required: true }),
      read: ({ partitions }) => ({ partitions: Number(partitions) }),
    }),
    ...pagedList(context, { source: context.routes.at("streams"), sortedBy: "name", none, render }),
  };
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function stream(context, name) {
  const actions = shared.deleteButton(context, "stream", name, "Its records are discarded.");
  const browser = context.isAdmin && streamBrowser(context, name);
  return shared.destinationPage(context, { kind: "stream", name, actions, state, browser });
}

/**
 * @param {Api.Stream} it
 * @param {number | null} rate
 */
function state(it, rate) {
  const partitions = it.partition_stats.map((stats, number) => ({ ...stats, name: `${number}` }));
  const largest = Math.max(...partitions.map(({ bytes }) => bytes));
  const measured = (/** @type {Api.Partition} */ { bytes }) =>
    h("span", { class: "measured stream" }, format.bytes(bytes), bar(bytes, largest));
  const rows = table(partitions, byName, [
    { title: "Partition", cell: byName },
    { title: "Start offset", holds: "number", cell: (it) => format.count(it.start_offset) },
    { title: "End offset", holds: "number", cell: (it) => format.count(it.end_offset) },
    { title: "Size", holds: "number", cell: measured },
  ]);
  rows.classList.add("short");
  const figures = tiles([
    ["Partitions", format.count(partitions.length)],
    ["Offsets", format.count(offsets(it))],
    ["Size", format.bytes(size(it))],
    ["In", format.rate(rate)],
  ]);
  return [figures, card("Partitions", "", rows)];
}

/**
 * As many as it has records, unless it has been compacted.
 *
 * @param {Api.Stream} stream
 */
function offsets({ partition_stats }) {
  return sum(partition_stats.map((it) => it.end_offset - it.start_offset));
}

/** @param {Api.Stream} stream */
function size({ partition_stats }) {
  return sum(partition_stats.map((it) => it.bytes));
}
