// AMQP exchanges.

import { count } from "../format.js";
import { badge, empty, tiles } from "../parts/basics.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";
import * as shared from "./destination.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function exchanges(context) {
  const render = (/** @type {Api.Exchange[]} */ items) =>
    table(items, byName, [
      shared.NAME_COLUMN,
      { title: "Type", cell: (it) => badge(it.type) },
      shared.INPUTS_COLUMN,
      { title: "Bindings from it", holds: "number", cell: (it) => count(it.bindings_from) },
    ]);
  const none = () => empty("No exchanges yet", "AMQP clients declare them.");
  const source = context.routes.at("exchanges");
  return {
    title: "Exchanges",
    lede: "Each passes messages on to what is bound to it. Nothing is stored.",
    ...pagedList(context, { source, sortedBy: "name", none, render }),
  };
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function exchange(context, name) {
  const isBuiltIn = name.startsWith("amq.");
  const actions =
    !isBuiltIn && shared.deleteButton(context, "exchange", name, "Its bindings go too.");
  const state = (/** @type {Api.Exchange} */ it) =>
    tiles([
      ["Type", it.type],
      ["Bindings from it", count(it.bindings_from)],
    ]);
  return shared.destinationPage(context, { kind: "exchange", name, actions, state });
}
