// Retained messages.

import { viewHref } from "../address.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { code, empty } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { form, textField } from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { preview } from "../parts/payload.js";
import { table } from "../parts/table.js";

/** @import { Context, View } from "../shell.js" */

/**
 * @param {Context} context
 * @returns {View}
 */
export function retained(context) {
  const filter = context.query.get("filter") ?? "";
  const source = context.routes.at("retained");
  const render = (/** @type {Api.Retained[]} */ items) =>
    table(items, (it) => it.topic, [
      { title: "Topic", cell: (it) => h("code", { class: "name" }, it.topic) },
      context.isAdmin && { title: "Payload", cell: preview },
      { title: "Size", holds: "number", cell: (it) => format.bytes(it.size) },
      { title: "Published", holds: "time", cell: (it) => format.time(it.published_at_ms) },
    ]);
  const none = () =>
    filter
      ? empty("Nothing matches", "No retained message has a topic under ", code(filter))
      : empty("No retained messages", "An MQTT publisher leaves one by setting the retain flag.");
  const fields = textField("Filter", "filter", { value: filter, placeholder: "plant/+/state" });
  const tools = form({ fields, action: "Show", isInline: true }, (values) =>
    location.assign(viewHref("retained", values)),
  );
  const actions = adminButton(context, filter ? "Clear these" : "Clear all", "danger", () => ({
    title: filter ? `Clear what matches ${filter}?` : "Clear all retained messages?",
    text: "New subscribers will no longer get them. This cannot be undone.",
    action: "Clear",
    isDangerous: true,
    async run() {
      const { discarded } = await source.delete({ filter });
      return `Cleared ${format.counted(discarded, "retained message")}.`;
    },
  }));
  return {
    title: "Retained",
    lede: "The last message of each topic that new subscribers get at once.",
    actions,
    ...pagedList(context, { source, query: { filter }, tools, none, render }),
  };
}
