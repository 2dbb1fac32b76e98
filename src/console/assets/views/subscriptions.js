// Named subscriptions.

import { identity } from "../flow/graph.js";
import { intake } from "../flow/picture.js";
import * as format from "../format.js";
import { Rates } from "../metrics/rates.js";
import { code, empty, tiles } from "../parts/basics.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";
import * as shared from "./destination.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function subscriptions(context) {
  const rates = new Rates();

  /** @param {Api.Subscription[]} items */
  function render(items) {
    rates.update(items.map(intake));
    return table(items, byName, [
      shared.NAME_COLUMN,
      shared.INPUTS_COLUMN,
      { title: "Consumers", holds: "number", cell: (it) => format.count(it.consumers) },
      { title: "Out", holds: "number", cell: (it) => format.rate(rates.of(identity(it))) },
    ]);
  }

  const none = () =>
    empty("No named subscriptions yet", "Clients consume one as ", code("$subscription/NAME"));
  const source = context.routes.at("subscriptions");
  return {
    title: "Subscriptions",
    lede: "Each message goes to every consumer that is connected now. Nothing is stored.",
    actions: shared.createButton(context, "subscription"),
    ...pagedList(context, { source, sortedBy: "name", none, render }),
  };
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function subscription(context, name) {
  const actions = shared.deleteButton(context, "subscription", name, "Its consumers get no more.");
  return shared.destinationPage(context, { kind: "subscription", name, actions, state });
}

/**
 * @param {Api.Subscription} it
 * @param {number | null} rate
 */
function state({ consumers, delivered }, rate) {
  return tiles([
    ["Consumers", format.count(consumers)],
    ["Out", format.rate(rate), `${format.count(delivered)} in all`],
  ]);
}
