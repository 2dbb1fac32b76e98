// Asks before something is done.

import { h } from "../dom.js";
import { button } from "./basics.js";
import { form } from "./form.js";
import { toast } from "./toast.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} [text]
 * @property {import("../dom.js").Child} [fields]
 * @property {string} action
 * @property {boolean} [isDangerous]
 * @property {(values: import("./form.js").Values) => Promise<string>} run Tells what it has done.
 */

/**
 * The focus starts in the first field or on Cancel, so that a stray Enter destroys nothing.
 *
 * @param {{refresh: () => void}} context
 * @param {Question} question
 */
export function ask({ refresh }, { title, text, fields, action, isDangerous, run }) {
  const close = () => dialog.close();
  const body = form({ fields, action, isDangerous, cancel: close }, async (values) => {
    const report = await run(values);
    close();
    toast(report);
    refresh();
  });
  const intro = [h("h2", {}, title), text && h("p", {}, text)];
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, intro, body);
  dialog.addEventListener("close", () => dialog.remove());
  addEventListener("hashchange", close, { once: true });
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A button for administrators that asks a question, which is made when it is pressed.
 *
 * @param {import("../shell.js").Context} context
 * @param {string} label
 * @param {Parameters<typeof button>[2]} look
 * @param {() => Question} question
 */
export function adminButton(context, label, look, question) {
  return context.isAdmin && button(label, () => ask(context, question()), look);
}
