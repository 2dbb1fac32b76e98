// Where a message to some topic would go.

import { detailHref, viewHref } from "../address.js";
import { h, patch } from "../dom.js";
import { words } from "../format.js";
import {
  badge,
  card,
  chips,
  code,
  empty,
  facts,
  muted,
  nameLink,
  notice,
} from "../parts/basics.js";
import { fieldGrid, form, textField } from "../parts/form.js";
import { table } from "../parts/table.js";

const WITH_A_PAGE = ["queue", "stream", "subscription", "exchange"];

/**
 * @param {import("../shell.js").Context} context
 * @returns {import("../shell.js").View}
 */
export function explain({ routes, query, isAdmin }) {
  const result = h("div", { class: "stack", "aria-live": "polite" });
  const given = (/** @type {string} */ name) => ({ value: query.get(name) ?? "" });
  const fields = fieldGrid(
    textField("Topic", "topic", {
      ...given("topic"),
      required: true,
      placeholder: "orders/eu/new",
    }),
    isAdmin && [
      textField("As user", "user", { ...given("user"), placeholder: "optional" }),
      textField("With client id", "client_id", { ...given("client_id"), placeholder: "optional" }),
    ],
  );
  const question = form({ fields, action: "Explain" }, async (values) => {
    history.replaceState(null, "", viewHref("explain", values));
    patch(result);
    patch(result, explanation(await routes.at("explain").get(values)));
  });
  // A form that is not on the page yet cannot be sent.
  if (query.get("topic")) queueMicrotask(() => question.requestSubmit());
  return {
    title: "Explain",
    lede: "Where would a message go? Nothing is published.",
    body: [h("section", { class: "card padded" }, question), result],
  };
}

/** @param {Api.Explanation} explanation */
function explanation({ names: { mqtt, amqp, kafka }, denial, reached, is_cut_short }) {
  const rows = table(reached, (it) => `${it.kind} ${it.name}`, [
    { title: "Kind", cell: ({ kind }) => h("span", { class: `badge ${kind}` }, words(kind)) },
    {
      title: "Name",
      cell: ({ kind, name }) =>
        WITH_A_PAGE.includes(kind) ? nameLink(detailHref(kind, name), name) : name,
    },
    { title: "Through", cell: (it) => chips(it.through, 10) },
    { title: "Outcome", cell: (it) => it.withheld ?? (denial ? "" : badge("Gets it", "good")) },
  ]);
  const spellings = facts([
    ["MQTT", code(mqtt)],
    ["AMQP", ["exchange ", code(amqp.exchange || '""'), ", routing key ", code(amqp.routing_key)]],
    ["Kafka", kafka === null ? muted("no topic can have this name") : code(kafka)],
  ]);
  const nowhere = empty("Nothing matches", "A message to this topic is dropped as unroutable.");
  return [
    denial && notice("bad", h("strong", {}, "Denied. "), denial),
    card(
      denial ? "If it were allowed, it would reach" : "It reaches",
      is_cut_short && "The list is cut short",
      reached.length ? rows : nowhere,
    ),
    card("Its names", "", spellings),
  ];
}
