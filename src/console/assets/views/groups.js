// Consumer groups and their lag.

import { detailHref } from "../address.js";
import { h, patch } from "../dom.js";
import { count, counted, words } from "../format.js";
import { badge, bar, card, chips, code, empty, nameLink, pending, tiles } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { textField } from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";
import { deleteButton } from "./destination.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function groups(context) {
  const render = (/** @type {Api.Group[]} */ items) =>
    table(items, byName, [
      { title: "Name", cell: ({ name }) => nameLink(detailHref("group", name), name) },
      { title: "State", cell: stateBadge },
      { title: "Streams", cell: (it) => chips([...new Set(it.partitions.map((it) => it.stream))]) },
      { title: "Members", holds: "number", cell: (it) => count(it.members.length) },
      lagColumn(items),
    ]);
  const none = () => empty("No groups yet", "One appears when a Kafka consumer joins it.");
  return {
    title: "Groups",
    lede: "Consumers that share a stream's partitions, and how far behind its end they are.",
    ...pagedList(context, { source: context.routes.at("groups"), sortedBy: "name", none, render }),
  };
}

/**
 * @param {Context} context
 * @param {string} name
 * @returns {View}
 */
export function group(context, name) {
  const content = pending();
  content.className = "stack";
  return {
    title: name,
    lede: "Consumer group",
    actions: [
      resetButton(context, name),
      deleteButton(context, "group", name, "Its offsets go too."),
    ],
    body: content,
    async load() {
      /** @type {Api.Group} */
      const it = await context.routes.at("groups", name).get();
      const figures = tiles([
        ["Lag", count(it.lag)],
        ["Members", count(it.members.length)],
        ["State", words(it.state)],
      ]);
      patch(
        content,
        figures,
        card("Partitions", "", partitions(it)),
        card("Members", "", members(it)),
      );
    },
  };
}

/** @param {Api.Group} group */
function stateBadge({ state }) {
  return badge(words(state), state === "stable" ? "good" : state === "empty" ? "plain" : "warn");
}

/**
 * @param {{lag: number | null}[]} rows
 * @returns {import("../parts/table.js").Column<{lag: number | null}>}
 */
function lagColumn(rows) {
  const worst = Math.max(...rows.map(({ lag }) => lag ?? 0));
  return {
    title: "Lag",
    holds: "number",
    cell: ({ lag }) => h("span", { class: "measured amber" }, count(lag), bar(lag ?? 0, worst)),
  };
}

/** @param {Api.Group} group */
function partitions({ partitions }) {
  if (!partitions.length) return empty("No partitions", "It has not committed or assigned any.");
  return table(partitions, (it) => `${it.partition} ${it.stream}`, [
    { title: "Stream", cell: ({ stream }) => nameLink(detailHref("stream", stream), stream) },
    { title: "Member", cell: (it) => chips(it.member_id ? [it.member_id] : []) },
    { title: "Partition", holds: "number", cell: (it) => String(it.partition) },
    { title: "Offset", holds: "number", cell: (it) => count(it.offset) },
    { title: "End offset", holds: "number", cell: (it) => count(it.end_offset) },
    lagColumn(partitions),
  ]);
}

/** @param {Api.Group} group */
function members({ members }) {
  if (!members.length) return empty("No members", "Its offsets can be reset now.");
  return table(members, (it) => it.member_id, [
    { title: "Member", cell: (it) => code(it.member_id) },
    { title: "Client id", cell: (it) => it.client_id },
    { title: "Host", cell: (it) => it.host },
  ]);
}

/**
 * @param {Context} context
 * @param {string} name
 */
function resetButton(context, name) {
  const hint = "beginning, end, an age such as 2h, or a time such as 2026-01-31T09:30:00Z.";
  return adminButton(context, "Reset offsets", undefined, () => ({
    title: `Reset the offsets of ${name}?`,
    text: "Its consumers will skip records, or read them again. It must have no members.",
    fields: [
      textField("To", "to", { required: true, hint }),
      textField("Stream", "stream", { hint: "Without one, every stream that it has read." }),
    ],
    action: "Reset",
    isDangerous: true,
    async run({ to, stream }) {
      const body = { to, stream: stream || undefined };
      const { items } = await context.routes.at("groups", name, "reset").post(body);
      return `Reset ${counted(items.length, "partition")}.`;
    },
  }));
}
