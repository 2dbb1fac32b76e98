// Publishing a message by hand.

import { viewHref } from "../address.js";
import { Problem } from "../api.js";
import { h, patch } from "../dom.js";
import { clock } from "../format.js";
import { notice } from "../parts/basics.js";
import * as forms from "../parts/form.js";

/** @type {Record<string, [import("../parts/basics.js").Tone, string]>} */
const OUTCOMES = {
  routed: ["good", "Routed."],
  unroutable: ["warn", "Nothing matched."],
  rejected: ["bad", "A full queue or a quota has rejected it."],
};

/**
 * @param {import("../shell.js").Context} context
 * @returns {import("../shell.js").View}
 */
export function publish({ routes }) {
  const result = h("div", { role: "status" });
  const fields = [
    forms.fieldGrid(
      forms.choiceField("Send to", "target", ["topic", "queue"]),
      forms.textField("Name", "name", { required: true, placeholder: "orders/eu/new" }),
    ),
    forms.linesField("Payload", "payload", { rows: 7 }),
    forms.fieldGrid(
      forms.choiceField("Payload is", "spelling", ["text", "base64"]),
      forms.textField("Content type", "type", { placeholder: "optional" }),
    ),
    forms.linesField("Headers", "headers", { hint: "One to a line, as NAME=VALUE." }),
    forms.checkField("Retain it for new subscribers", "retain"),
  ];
  const element = forms.form({ fields, action: "Publish" }, async (values) => {
    patch(result);
    const { outcome } = await routes.at("publish").post({
      [values.target]: values.name,
      [values.spelling === "text" ? "payload" : "payload_base64"]: values.payload,
      headers: forms.lines(values.headers).map(header),
      content_type: values.type || undefined,
      retain: "retain" in values,
    });
    const [tone, text] = OUTCOMES[outcome];
    const href = viewHref("explain", { topic: values.name });
    const link = values.target === "topic" && h("a", { href }, "Explain this topic");
    patch(result, notice(tone, h("strong", {}, text), ` Sent at ${clock(Date.now())}. `, link));
  });
  return {
    title: "Publish",
    lede: "Send one real message. Consumers get it like any other.",
    body: h(
      "div",
      { class: "stack narrow" },
      h("section", { class: "card padded" }, element),
      result,
    ),
  };
}

/** @param {string} line */
function header(line) {
  const at = line.indexOf("=");
  if (at < 1) throw new Problem(`The header "${line}" is not NAME=VALUE.`);
  return { name: line.slice(0, at), value: line.slice(at + 1) };
}
