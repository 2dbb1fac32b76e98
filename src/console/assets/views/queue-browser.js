// The messages that wait in a queue. They are read only on request, so they hold still.

import { h, patch } from "../dom.js";
import { counted, time } from "../format.js";
import { badge, button, card, empty, pending } from "../parts/basics.js";
import { messageLine } from "../parts/message.js";
import { turnButton } from "../parts/paged.js";

const PAGE_MESSAGES = 10;

/**
 * @param {import("../shell.js").Context} context
 * @param {string} name
 */
export function queueBrowser({ routes, refresh }, name) {
  const content = pending();
  const pager = h("footer", { class: "pager" });
  /** @type {{skip: number}} */
  let wanted = { skip: 0 };
  /** @type {{skip: number} | undefined} */
  let shown;

  /** @param {number} skip */
  function turnTo(skip) {
    wanted = { skip: Math.max(0, skip) };
    refresh();
  }

  /** @param {Api.Queue} queue */
  async function show({ ready, delayed }) {
    if (shown === wanted) return;
    const asked = wanted;
    const { skip } = asked;
    /** @type {{items: Api.Waiting[]}} */
    const { items } = await routes.at("queues", name, "peek").post({ skip, count: PAGE_MESSAGES });
    shown = asked;
    const none = empty("No messages here", "Those that consumers hold are not shown.");
    content.replaceChildren(
      ...(items.length ? items.map((it, at) => line(it, skip + at)) : [none]),
    );
    const end = skip + items.length;
    patch(
      pager,
      h("span", {}, "Looking consumes nothing."),
      turnButton("Previous", skip > 0 && (() => turnTo(skip - PAGE_MESSAGES))),
      turnButton("Next", end < ready + delayed && (() => turnTo(end))),
    );
  }

  const reload = () => turnTo(0);
  const element = card("Messages", button("Reload", reload, "small"), content, pager);
  return { element, show, reload };
}

/**
 * @param {Api.Waiting} it
 * @param {number} index
 */
function line(it, index) {
  const remarks = [
    it.delivery_count > 0 && badge(`delivered ${counted(it.delivery_count, "time")}`, "warn"),
    it.due_at_ms !== null && badge(`due ${time(it.due_at_ms)}`),
  ];
  return messageLine(it, { place: index + 1, title: it.topic, atMs: it.published_at_ms, remarks });
}
