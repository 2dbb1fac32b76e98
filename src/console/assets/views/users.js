// A namespace's users, with their roles and rules.

import { h } from "../dom.js";
import { words } from "../format.js";
import { badge, chips, empty, facts, muted } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import * as forms from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";

/** @import { Context, View } from "../shell.js" */

const RULE_LISTS = [
  "publish",
  "subscribe",
  "deny_publish",
  "deny_subscribe",
  "consume",
  "manage",
  "owns_topics",
  "owns_queues",
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function users(context) {
  const render = (/** @type {Api.User[]} */ items) =>
    table(items, byName, [
      { title: "Name", cell: (it) => h("span", { class: "name" }, it.name) },
      { title: "Role", cell: (it) => badge(it.role) },
      { title: "Password", cell: (it) => (it.has_password ? "set" : muted("none")) },
      { title: "Rules", cell: rules },
      { title: "Actions", holds: "buttons", cell: (it) => buttons(context, it) },
    ]);
  const none = () =>
    context.session.is_open
      ? empty("This broker is open", "Local clients need no login until it has its first user.")
      : empty("No users here yet", "A client needs one to log in to this namespace.");
  // A broker's first user is in the default namespace.
  const mayCreate = !context.session.is_open || context.namespace === "default";
  return {
    title: "Users",
    lede: "One login serves MQTT, AMQP, Kafka and HTTP. What no rule allows is denied.",
    actions: mayCreate && adminButton(context, "New user", "primary", () => creation(context)),
    ...pagedList(context, { source: context.routes.at("users"), sortedBy: "name", none, render }),
  };
}

/**
 * @param {Api.User | undefined} user
 * @param {string} list
 */
function patterns(user, list) {
  const value = user?.rules[list];
  return Array.isArray(value) ? value : [];
}

/** @param {Api.User} user */
function rules(user) {
  const lists = RULE_LISTS.filter((list) => patterns(user, list).length);
  if (lists.length) return facts(lists.map((it) => [words(it), chips(patterns(user, it), 5)]));
  return muted(user.role.endsWith("admin") ? "Its role allows all messaging" : "No messaging");
}

/**
 * @param {Context} context
 * @param {Api.User} user
 */
function buttons(context, user) {
  if (user.role.startsWith("broker-") && !context.isBrokerWide) return null;
  const route = context.routes.at("users", user.name);
  return [
    adminButton(context, "Edit", "small", () => ({
      title: `Edit ${user.name}`,
      text: "A new role and new rules hold for its live connections at once.",
      fields: fields(context, user),
      action: "Save",
      async run(values) {
        await route.patch(read(values));
        return `Saved user ${user.name}.`;
      },
    })),
    adminButton(context, "Delete", "small danger", () => ({
      title: `Delete user ${user.name}?`,
      text: "Its connections are closed, and its MQTT sessions are discarded.",
      action: "Delete",
      isDangerous: true,
      async run() {
        await route.delete();
        return `Deleted user ${user.name}.`;
      },
    })),
  ];
}

/**
 * @param {Context} context
 * @returns {import("../parts/dialog.js").Question}
 */
function creation(context) {
  const warning = "With its first user the broker asks every client to log in, and you too.";
  return {
    title: "New user",
    text: context.session.is_open ? warning : undefined,
    fields: [forms.textField("Name", "name", { required: true }), fields(context)],
    action: "Create",
    async run(values) {
      await context.routes.at("users").post({ name: values.name, ...read(values) });
      return `Created user ${values.name}.`;
    },
  };
}

/**
 * @param {Context} context
 * @param {Api.User} [user]
 */
function fields({ session, namespace, isBrokerWide }, user) {
  const brokerRoles =
    isBrokerWide && namespace === "default" ? ["broker-monitor", "broker-admin"] : [];
  const roles = session.is_open ? ["broker-admin"] : ["client", "monitor", "admin", ...brokerRoles];
  const password = forms.textField("Password", "password", {
    type: "password",
    autocomplete: "new-password",
    required: session.is_open,
    placeholder: user && "unchanged",
  });
  const lists = RULE_LISTS.map((list) =>
    forms.linesField(words(list), list, { value: patterns(user, list).join("\n") }),
  );
  const narrows = user?.rules.narrow_subscriptions === true;
  return [
    forms.fieldGrid(forms.choiceField("Role", "role", roles, user?.role), password),
    h("p", { class: "muted" }, "Rules, one to a line. %u is the user, and %c the client id."),
    forms.fieldGrid(lists),
    forms.checkField("Narrow a subscription that is wider than its rules", "narrow", narrows),
  ];
}

/** @param {forms.Values} values */
function read(values) {
  const lists = Object.fromEntries(RULE_LISTS.map((list) => [list, forms.lines(values[list])]));
  const rules = { ...lists, narrow_subscriptions: "narrow" in values };
  return { role: values.role, password: values.password || undefined, rules };
}
