// The clients that are connected now.

import { h } from "../dom.js";
import * as format from "../format.js";
import { Rates } from "../metrics/rates.js";
import { badge, chips, code, empty, muted } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { pagedList } from "../parts/paged.js";
import { table } from "../parts/table.js";

/** @import { Context, View } from "../shell.js" */

const PROTOCOLS = { mqtt: "MQTT", amqp: "AMQP", kafka: "Kafka" };

/**
 * @param {Context} context
 * @returns {View}
 */
export function connections(context) {
  const [received, sent] = [new Rates(), new Rates()];

  /** @param {Api.Connection[]} items */
  function render(items) {
    received.update(items.map((it) => [it.id, it.received_bytes]));
    sent.update(items.map((it) => [it.id, it.sent_bytes]));
    return table(items, (it) => it.id, [
      { title: "Client", cell: client },
      { title: "Protocol", cell: terms },
      { title: "User", cell: (it) => it.user ?? muted("anonymous") },
      { title: "Consumes", cell: (it) => chips(it.sources, 2) },
      { title: "In", holds: "number", cell: (it) => format.byteRate(received.of(it.id)) },
      { title: "Out", holds: "number", cell: (it) => format.byteRate(sent.of(it.id)) },
      { title: "Unsent", holds: "number", cell: (it) => format.bytes(it.waiting_bytes) },
      { title: "Since", holds: "time", cell: (it) => format.time(it.opened_at_ms) },
      context.isAdmin && { title: "Actions", holds: "buttons", cell: (it) => closer(context, it) },
    ]);
  }

  const none = () =>
    empty(
      "Nobody is connected",
      "MQTT, AMQP and Kafka clients all connect to ",
      code(location.host),
    );
  return {
    title: "Connections",
    lede: "The clients that are logged in to this namespace now.",
    ...pagedList(context, { source: context.routes.at("connections"), none, render }),
  };
}

/** @param {Api.Connection} connection */
function client({ client_id, peer }) {
  const name = h("span", { class: "name" }, client_id || peer);
  return [name, client_id && h("small", {}, peer)];
}

/** @param {Api.Connection} it */
function terms(it) {
  return h(
    "span",
    { class: "chips" },
    h("span", { class: `badge ${it.protocol}` }, PROTOCOLS[it.protocol]),
    it.is_tls && badge("TLS"),
    it.is_websocket && badge("WebSocket"),
    it.paused_for && badge(`paused: ${it.paused_for}`, "warn"),
  );
}

/**
 * @param {Context} context
 * @param {Api.Connection} connection
 */
function closer(context, { id, client_id, peer }) {
  const who = client_id || peer;
  return adminButton(context, "Disconnect", "small danger", () => ({
    title: `Disconnect ${who}?`,
    text: "What it has not acknowledged returns to its queues. The client may connect again.",
    action: "Disconnect",
    isDangerous: true,
    async run() {
      await context.routes.at("connections", id).delete();
      return `Disconnected ${who}.`;
    },
  }));
}
