// Forms, which show their own failures and send one request at a time.

import { asProblem } from "../api.js";
import { h, patch } from "../dom.js";
import { button, notice } from "./basics.js";

/** @import { Attributes, Child } from "../dom.js" */
/** @typedef {Record<string, string>} Values */
/** @typedef {Attributes & {hint?: string}} Options */

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * @param {object} parts
 * @param {Child} parts.fields
 * @param {string} parts.action The label of the button that sends it.
 * @param {boolean} [parts.isDangerous]
 * @param {boolean} [parts.isInline]
 * @param {() => void} [parts.cancel]
 * @param {(values: Values) => Promise<void> | void} submit
 */
export function form({ fields, action, isDangerous, isInline, cancel }, submit) {
  const failure = h("div", { role: "alert" });
  const send = h(
    "button",
    { class: isDangerous ? "danger solid" : !isInline && "primary" },
    action,
  );
  const actions = h("div", { class: "actions" }, cancel && button("Cancel", cancel), send);
  const element = h("form", { class: isInline && "inline" }, fields, failure, actions);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    // To disable the button instead would take the focus from it.
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    patch(failure);
    try {
      await submit(/** @type {Values} */ (Object.fromEntries(new FormData(element))));
    } catch (error) {
      patch(failure, notice("bad", asProblem(error).message));
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.ariaLabel = label;
  if (hint) control.setAttribute("aria-description", hint);
  return h(
    "label",
    { class: "field" },
    h("span", {}, label),
    control,
    hint && h("small", {}, hint),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Options} options
 */
export function textField(label, name, { hint, ...attributes } = {}) {
  return field(label, h("input", { name, ...VERBATIM, ...attributes }), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Options} options
 */
export function numberField(label, name, options) {
  return textField(label, name, { type: "number", min: 0, ...options });
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Options & {value?: string}} options
 */
export function linesField(label, name, { hint, value, ...attributes } = {}) {
  return field(label, h("textarea", { name, rows: 2, ...VERBATIM, ...attributes }, value), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} choices
 * @param {string} [chosen]
 */
export function choiceField(label, name, choices, chosen) {
  const options = choices.map((it) => h("option", { value: it, selected: it === chosen }, it));
  return field(label, h("select", { name }, options));
}

/**
 * @param {string} label
 * @param {string} name
 */
export function checkField(label, name, checked = false) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);
}

/** @param {...Child} fields */
export function fieldGrid(...fields) {
  return h("div", { class: "fields" }, fields);
}

/** @param {string} text */
export function lines(text) {
  return text.split(/\r?\n/).filter((line) => line.trim());
}

/** @param {string} text */
export function optionalNumber(text) {
  return text === "" ? null : Number(text);
}
