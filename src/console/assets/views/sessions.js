// MQTT sessions.

import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, chips, empty, muted } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { pagedList } from "../parts/paged.js";
import { table } from "../parts/table.js";

/** @import { Context, View } from "../shell.js" */

const FOR_EVER_S = 2 ** 32 - 1;

/**
 * @param {Context} context
 * @returns {View}
 */
export function sessions(context) {
  const render = (/** @type {Api.ClientSession[]} */ items) =>
    table(items, (it) => it.client_id, [
      { title: "Client id", cell: (it) => h("span", { class: "name" }, it.client_id) },
      {
        title: "State",
        cell: (it) => (it.connection ? badge("Connected", "good") : badge("Away")),
      },
      { title: "User", cell: (it) => it.user ?? muted("anonymous") },
      { title: "Subscriptions", cell: (it) => chips(it.subscriptions.map(({ source }) => source)) },
      { title: "Backlog", holds: "number", cell: (it) => format.count(it.backlog) },
      { title: "Kept for", holds: "number", cell: keptFor },
      context.isAdmin && { title: "Actions", holds: "buttons", cell: (it) => ender(context, it) },
    ]);
  const none = () => empty("No sessions", "Each MQTT client has one while it is connected.");
  const source = context.routes.at("sessions");
  return {
    title: "Sessions",
    lede: "What the broker keeps for each MQTT client: its subscriptions, and what waits for it.",
    ...pagedList(context, { source, sortedBy: "client id", none, render }),
  };
}

/** @param {Api.ClientSession} session */
function keptFor({ expiry_s }) {
  return expiry_s === FOR_EVER_S ? "ever" : format.seconds(expiry_s);
}

/**
 * @param {Context} context
 * @param {Api.ClientSession} session
 */
function ender(context, { client_id }) {
  return adminButton(context, "End", "small danger", () => ({
    title: `End the session of ${client_id}?`,
    text: "Its subscriptions and its backlog are discarded, and its connection is closed.",
    action: "End session",
    isDangerous: true,
    async run() {
      await context.routes.at("sessions", client_id).delete();
      return `Ended the session of ${client_id}.`;
    },
  }));
}
