// Replay, redrive and purge.

import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { badge, bar, card, notice } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { numberField, textField } from "../parts/form.js";

/** @import { Context } from "../shell.js" */

/** A redrive must end within the time that the API gives a request. */
const REDRIVEN = 10_000;

/** @type {Record<Api.Replay["state"], import("../parts/basics.js").Tone>} */
const TONES = { running: "warn", done: "good", cancelled: "plain", failed: "bad" };

/**
 * @param {Context} context
 * @param {string} name
 */
export function replayButton(context, name) {
  return adminButton(context, "Replay", undefined, () => ({
    title: `Replay into ${name}`,
    text: "The queue gets again what was published before and matches its filters now.",
    fields: [
      textField("From", "from", {
        required: true,
        hint: "beginning, an age such as 2h, a time such as 2026-01-31T09:30:00Z, or a message id.",
      }),
      textField("Source stream", "stream", { hint: "Without one, the source is the replay log." }),
    ],
    action: "Start replay",
    async run({ from, stream }) {
      await context.routes.at("queues", name, "replay").post({ from, stream: stream || undefined });
      return "The replay has started.";
    },
  }));
}

/**
 * @param {Context} context
 * @param {string} name
 * @param {Api.Replay} replay
 */
export function replayProgress(context, name, { state, scanned, total, resent, error }) {
  const cancel = adminButton(context, "Cancel replay", "small", () => ({
    title: "Cancel the replay?",
    text: "What it has resent stays in the queue.",
    action: "Stop the replay",
    isDangerous: true,
    async run() {
      await context.routes.at("queues", name, "replay").delete();
      return "The replay is cancelled.";
    },
  }));
  const figures = `${count(scanned)} of ${count(total)} scanned, ${count(resent)} resent`;
  return card(
    "Replay",
    [badge(state, TONES[state]), state === "running" && cancel],
    h(
      "div",
      { class: "padded stack" },
      bar(scanned, total),
      figures,
      error && notice("bad", error),
    ),
  );
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function redriveButton(context, name) {
  return adminButton(context, "Redrive", undefined, () => ({
    title: `Redrive ${name}`,
    text: "The messages that wait here are moved, the oldest first.",
    fields: [
      textField("To queue", "to", {
        hint: "Without one, each dead letter returns to the queue that it died in.",
      }),
      numberField("At most", "most", { value: REDRIVEN, min: 1, required: true }),
    ],
    action: "Move messages",
    async run({ to, most }) {
      const body = { to: to || undefined, count: Number(most) };
      const { moved, kept } = await context.routes.at("queues", name, "redrive").post(body);
      return `Moved ${counted(moved, "message")}${kept ? `, and kept ${count(kept)}` : ""}.`;
    },
  }));
}

/**
 * @param {Context} context
 * @param {string} name
 */
export function purgeButton(context, name) {
  return adminButton(context, "Purge", "danger", () => ({
    title: `Purge ${name}?`,
    text: "Its ready and delayed messages are discarded. This cannot be undone.",
    action: "Purge",
    isDangerous: true,
    async run() {
      const { discarded } = await context.routes.at("queues", name, "purge").post();
      return `Discarded ${counted(discarded, "message")}.`;
    },
  }));
}
