// The views, and who may open each.

import { viewHref } from "../address.js";
import { h } from "../dom.js";
import { empty } from "../parts/basics.js";
import { connections } from "./connections.js";
import { drops } from "./drops.js";
import { exchange, exchanges } from "./exchanges.js";
import { explain } from "./explain.js";
import { flow } from "./flow.js";
import { group, groups } from "./groups.js";
import { namespaces } from "./namespaces.js";
import { overview } from "./overview.js";
import { publish } from "./publish.js";
import { queue, queues } from "./queues.js";
import { retained } from "./retained.js";
import { sessions } from "./sessions.js";
import { stream, streams } from "./streams.js";
import { subscription, subscriptions } from "./subscriptions.js";
import { users } from "./users.js";

/** @import { Context, View, Visitor } from "../shell.js" */
/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} label
 * @property {import("../parts/icons.js").Symbol} symbol
 * @property {(context: Context) => View} open
 * @property {(context: Context, name: string) => View} [openOne]
 * @property {"isAdmin" | "isBrokerWide"} [needs]
 */

/** @type {{heading: string, entries: Entry[]}[]} */
const SECTIONS = [
  {
    heading: "",
    entries: [
      { id: "", label: "Overview", symbol: "overview", open: overview },
      { id: "flow", label: "Flow", symbol: "flow", open: flow },
    ],
  },
  {
    heading: "Destinations",
    entries: [
      { id: "queues", label: "Queues", symbol: "queue", open: queues, openOne: queue },
      { id: "streams", label: "Streams", symbol: "stream", open: streams, openOne: stream },
      {
        id: "subscriptions",
        label: "Subscriptions",
        symbol: "subscription",
        open: subscriptions,
        openOne: subscription,
      },
      {
        id: "exchanges",
        label: "Exchanges",
        symbol: "exchange",
        open: exchanges,
        openOne: exchange,
      },
    ],
  },
  {
    heading: "Clients",
    entries: [
      { id: "connections", label: "Connections", symbol: "connection", open: connections },
      { id: "sessions", label: "Sessions", symbol: "session", open: sessions },
      { id: "groups", label: "Groups", symbol: "group", open: groups, openOne: group },
    ],
  },
  {
    heading: "Messages",
    entries: [
      { id: "publish", label: "Publish", symbol: "publish", open: publish, needs: "isAdmin" },
      { id: "explain", label: "Explain", symbol: "explain", open: explain },
      { id: "drops", label: "Drops", symbol: "drop", open: drops },
      { id: "retained", label: "Retained", symbol: "retained", open: retained },
    ],
  },
  {
    heading: "Access",
    entries: [
      { id: "users", label: "Users", symbol: "user", open: users, needs: "isAdmin" },
      {
        id: "namespaces",
        label: "Namespaces",
        symbol: "namespace",
        open: namespaces,
        needs: "isBrokerWide",
      },
    ],
  },
];

/** @param {Visitor} visitor */
export function sectionsFor(visitor) {
  return SECTIONS.map(({ heading, entries }) => ({
    heading,
    entries: entries.filter(({ needs }) => !needs || visitor[needs]),
  })).filter(({ entries }) => entries.length);
}

/**
 * @param {string} id
 * @param {Context} context
 * @returns {View}
 */
export function openView(id, context) {
  const entries = sectionsFor(context).flatMap((section) => section.entries);
  const entry = entries.find((it) => it.id === id);
  const name = context.query.get("name");
  if (entry) return entry.openOne && name ? entry.openOne(context, name) : entry.open(context);
  const home = h("a", { href: viewHref("") }, "Go to the overview");
  return { title: "Not found", body: empty("There is no such page for your role", home) };
}
