// The messages that went no further, and why.

import { viewHref } from "../address.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, empty, muted } from "../parts/basics.js";
import { pagedList } from "../parts/paged.js";
import { preview } from "../parts/payload.js";
import { table } from "../parts/table.js";

/**
 * @param {import("../shell.js").Context} context
 * @returns {import("../shell.js").View}
 */
export function drops(context) {
  const render = (/** @type {Api.Drop[]} */ items) =>
    table(items, (it) => `${it.first_at_ms} ${it.reason} ${it.place}`, [
      { title: "Reason", cell: reason },
      { title: "Where", cell: (it) => [it.place, it.detail && h("small", {}, it.detail)] },
      { title: "First topic", cell: topic },
      context.isAdmin && { title: "First payload", cell: preview },
      { title: "Count", holds: "number", cell: (it) => format.count(it.count) },
      { title: "Last", holds: "time", cell: (it) => format.time(it.last_at_ms) },
    ]);
  const none = () => empty("Nothing has been dropped", "The log starts afresh with the broker.");
  return {
    title: "Drops",
    lede: "The latest messages that went no further. A run with one reason and place is one row.",
    ...pagedList(context, { source: context.routes.at("drops"), none, render }),
  };
}

/** @param {Api.Drop} drop */
function reason({ reason }) {
  return badge(
    format.words(reason),
    reason === "no_route" || reason === "expired" ? "warn" : "bad",
  );
}

/** @param {Api.Drop} drop */
function topic({ topic }) {
  if (topic === null) return muted("not read from disk");
  const href = viewHref("explain", { topic: format.typedTopic(topic) });
  return h("a", { href, title: "Explain this topic" }, h("code", {}, topic));
}
