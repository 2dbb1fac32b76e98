// Queues and their depth.

import { h } from "../dom.js";
import * as format from "../format.js";
import { Rates } from "../metrics/rates.js";
import { bar, empty, tiles } from "../parts/basics.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";
import * as shared from "./destination.js";
import { purgeButton, redriveButton, replayButton, replayProgress } from "./queue-actions.js";
import { queueBrowser } from "./queue-browser.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function queues(context) {
  const [received, delivered] = [new Rates(), new Rates()];

  /** @param {Api.Queue[]} items */
  function render(items) {
    received.update(items.map((it) => [it.name, it.flow.received]));
    delivered.update(items.map((it) => [it.name, it.flow.delivered]));
    const deepest = Math.max(...items.map((it) => it.ready));
    const depth = (/** @type {Api.Queue} */ { ready }) =>
      h("span", { class: "measured queue" }, format.count(ready), bar(ready, deepest));
    return table(items, byName, [
      shared.NAME_COLUMN,
      shared.INPUTS_COLUMN,
      { title: "Ready", holds: "number", cell: depth },
      { title: "Unacked", holds: "number", cell: (it) => format.count(it.unacked) },
      { title: "Consumers", holds: "number", cell: (it) => format.count(it.consumers) },
      { title: "In", holds: "number", cell: (it) => format.rate(received.of(it.name)) },
      { title: "Out", holds: "number", cell: (it) => format.rate(delivered.of(it.name)) },
    ]);
  }

  const none = () => empty("No queues yet", "Create one here, or declare one from an AMQP client.");
  return {
    title: "Queues",
    lede: "Each message goes to one consumer, and leaves when it is acknowledged.",
    actions: shared.createButton(context, "queue"),
    ...pagedList(context, { source: context.routes.at("queues"), sortedBy: "name", none, render }),
  };
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function queue(context, name) {
  const rates = new Rates();
  const browser = context.isAdmin && queueBrowser(context, name);
  const changed = { ...context, refresh: browser ? browser.reload : context.refresh };

  /**
   * @param {Api.Queue} it
   * @param {number | null} intake
   */
  function state({ flow, ...it }, intake) {
    rates.update([["delivered", flow.delivered]]);
    const figures = tiles([
      ["Ready", format.count(it.ready), format.bytes(it.ready_bytes)],
      ["Unacked", format.count(it.unacked), format.counted(it.consumers, "consumer")],
      ["Delayed", format.count(it.delayed)],
      ["In", format.rate(intake), `${format.count(flow.received)} in all`],
      ["Out", format.rate(rates.of("delivered")), `${format.count(flow.dropped)} dropped`],
    ]);
    return [figures, it.replay && replayProgress(changed, name, it.replay)];
  }

  const actions = [
    replayButton(changed, name),
    redriveButton(changed, name),
    purgeButton(changed, name),
    shared.deleteButton(context, "queue", name, "Its messages are discarded."),
  ];
  return shared.destinationPage(context, { kind: "queue", name, actions, state, browser });
}
