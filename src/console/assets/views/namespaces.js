// The broker's namespaces and their quotas.

import { namespaceHref } from "../address.js";
import { Problem, api } from "../api.js";
import * as format from "../format.js";
import { chips, muted, nameLink } from "../parts/basics.js";
import { adminButton } from "../parts/dialog.js";
import * as forms from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { byName, table } from "../parts/table.js";

/** @import { Context, View } from "../shell.js" */

const source = api.at("namespaces");

/** @type {{key: keyof Api.Namespace["quotas"], title: string, unit?: string, show: format.Format}[]} */
const QUOTAS = [
  { key: "connections", title: "Connections", show: format.count },
  { key: "storage_bytes", title: "Storage", unit: "In bytes.", show: format.bytes },
  { key: "publish_rate", title: "Publish rate", unit: "Messages a second.", show: format.rate },
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function namespaces(context) {
  /** @type {import("../parts/table.js").Column<Api.Namespace>[]} */
  const quotas = QUOTAS.map(({ key, title, show }) => ({
    title,
    holds: "number",
    cell: ({ quotas }) => (quotas[key] === null ? muted("no limit") : show(quotas[key])),
  }));
  const render = (/** @type {Api.Namespace[]} */ items) =>
    table(items, byName, [
      { title: "Name", cell: ({ name }) => nameLink(namespaceHref(name), name) },
      { title: "TLS server names", cell: (it) => chips(it.server_names) },
      ...quotas,
      context.isAdmin && { title: "Actions", holds: "buttons", cell: (it) => buttons(context, it) },
    ]);
  const actions = adminButton(context, "New namespace", "primary", () => ({
    title: "New namespace",
    fields: [forms.textField("Name", "name", { required: true }), fields()],
    action: "Create",
    async run(values) {
      await source.post({ name: values.name, ...read(values) });
      return `Created namespace ${values.name}.`;
    },
  }));
  return {
    title: "Namespaces",
    lede: "Each has its own topics, destinations, users and quotas.",
    actions,
    ...pagedList(context, { source, sortedBy: "name", none: () => null, render }),
  };
}

/**
 * @param {Context} context
 * @param {Api.Namespace} namespace
 */
function buttons(context, namespace) {
  const { name } = namespace;
  const edit = adminButton(context, "Edit", "small", () => ({
    title: `Edit ${name}`,
    fields: fields(namespace),
    action: "Save",
    async run(values) {
      await source.at(name).patch(read(values));
      return `Saved namespace ${name}.`;
    },
  }));
  const remove = adminButton(context, "Delete", "small danger", () => ({
    title: `Delete namespace ${name}?`,
    text: "All its messages, destinations and users are discarded. This cannot be undone.",
    fields: forms.textField("Type its name", "name", { required: true }),
    action: "Delete",
    isDangerous: true,
    async run(values) {
      if (values.name !== name) throw new Problem(`That is not "${name}".`);
      await source.at(name).delete();
      return `Deleted namespace ${name}.`;
    },
  }));
  return [edit, name !== "default" && name !== context.namespace && remove];
}

/** @param {Api.Namespace} [namespace] */
function fields(namespace) {
  const quotas = QUOTAS.map(({ key, title, unit }) => {
    const value = namespace?.quotas[key] ?? "";
    return forms.numberField(title, key, { value, placeholder: "no limit", hint: unit });
  });
  const hosts = { value: namespace?.server_names.join("\n"), hint: "One to a line." };
  return [forms.fieldGrid(quotas), forms.linesField("TLS server names", "hosts", hosts)];
}

/** @param {forms.Values} values */
function read(values) {
  const quotas = QUOTAS.map(({ key }) => [key, forms.optionalNumber(values[key])]);
  return { server_names: forms.lines(values.hosts), quotas: Object.fromEntries(quotas) };
}
