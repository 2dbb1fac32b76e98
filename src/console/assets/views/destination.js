// What the views of queues, streams, subscriptions and exchanges share.

import { detailHref, viewHref } from "../address.js";
import { h, patch } from "../dom.js";
import { identity } from "../flow/graph.js";
import { flowPicture, intake } from "../flow/picture.js";
import * as format from "../format.js";
import { Rates } from "../metrics/rates.js";
import { card, chips, code, empty, facts, nameLink, pending } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import { lines, linesField, textField } from "../parts/form.js";

/** @import { Child } from "../dom.js" */
/** @import { Context, View } from "../shell.js" */
/** @import { Column } from "../parts/table.js" */

/** The fields of an answer that are not settings. */
const STATE = new Set(
  ["name", "kind", "filters", "bindings", "bindings_from", "partition_stats", "kafka_configs"]
    .concat(["ready", "ready_bytes", "delayed", "unacked", "consumers", "delivered"])
    .concat(["replay", "flow"]),
);

/** @type {Column<Api.Destination>} */
export const NAME_COLUMN = {
  title: "Name",
  cell: ({ kind, name }) => nameLink(detailHref(kind, name), name),
};

/** @type {Column<Api.Destination>} */
export const INPUTS_COLUMN = { title: "Takes in", cell: (it) => chips(inputs(it), 2) };

/** @param {Api.Destination} destination */
function inputs({ filters, bindings = [] }) {
  const spelled = bindings.map(({ exchange, key, arguments: terms }) =>
    [exchange, key && `→ ${key}`, terms && JSON.stringify(terms)].filter(Boolean).join(" "),
  );
  return [...filters, ...spelled];
}

/**
 * @param {Context} context
 * @param {Api.Destination["kind"]} kind
 * @param {{fields: () => Child, read: (values: Record<string, string>) => object}} [settings]
 */
export function createButton(context, kind, settings) {
  const hint = "One to a line, such as orders/# or plant/+/alarm.";
  return adminButton(context, `New ${kind}`, "primary", () => ({
    title: `New ${kind}`,
    fields: [
      textField("Name", "name", { required: true }),
      linesField("Filters", "filters", { hint }),
      settings?.fields(),
    ],
    action: "Create",
    async run(values) {
      const body = { name: values.name, filters: lines(values.filters), ...settings?.read(values) };
      await context.routes.at(`${kind}s`).post(body);
      return `Created ${kind} ${values.name}.`;
    },
  }));
}

/**
 * @param {Context} context
 * @param {string} kind
 * @param {string} name
 * @param {string} loss What goes with it.
 */
export function deleteButton(context, kind, name, loss) {
  return adminButton(context, "Delete", "danger", () => ({
    title: `Delete ${kind} ${name}?`,
    text: `${loss} This cannot be undone.`,
    action: "Delete",
    isDangerous: true,
    async run() {
      await context.routes.at(`${kind}s`, name).delete();
      // Unlike a plain change of address, this leaves no time to ask for what is gone.
      history.replaceState(null, "", viewHref(`${kind}s`));
      dispatchEvent(new Event("hashchange"));
      return `Deleted ${kind} ${name}.`;
    },
  }));
}

/**
 * The page of one destination.
 *
 * @template {Api.Destination} T
 * @param {Context} context
 * @param {object} page
 * @param {T["kind"]} page.kind
 * @param {string} page.name
 * @param {Child} page.actions
 * @param {(it: T, intake: number | null) => Child} page.state
 * @param {{element: Child, show: (it: T) => Promise<void>} | false} [page.browser]
 * @returns {View}
 */
export function destinationPage({ routes }, { kind, name, actions, state, browser }) {
  const rates = new Rates();
  const [top, bottom] = [pending(), h("div", { class: "split" })];
  top.className = "stack";
  return {
    title: name,
    lede: format.words(kind),
    actions,
    body: [top, browser && browser.element, bottom],
    async load() {
      /** @type {T} */
      const it = await routes.at(`${kind}s`, name).get();
      rates.update([intake(it)]);
      patch(top, state(it, rates.of(identity(it))));
      patch(bottom, card("Takes in", "", sources(it, rates)), settingsCard(it));
      if (browser) await browser.show(it);
    },
  };
}

/**
 * @param {Api.Destination} it
 * @param {Rates} rates
 */
function sources(it, rates) {
  const all = inputs(it);
  if (!all.length) return empty("No filters or bindings", "It gets only what is sent to its name.");
  return [flowPicture([it], [], rates), h("p", { class: "note" }, chips(all, 200))];
}

/** @param {Api.Destination} it */
function settingsCard(it) {
  const set = Object.entries(it).filter(
    ([key, value]) => !STATE.has(key) && value !== null && (value !== false || key === "durable"),
  );
  const pairs = facts(set.map(([key, value]) => [key, code(String(value))]));
  return set.length > 0 && card("Settings", "", pairs);
}
