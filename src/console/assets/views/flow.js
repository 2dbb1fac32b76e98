// The picture of topics flowing into destinations.

import { h, patch } from "../dom.js";
import { Survey } from "../flow/survey.js";
import { pending } from "../parts/basics.js";
import { jumpBox, justBefore } from "../parts/paged.js";

const PICTURED = 40;

/**
 * @param {import("../shell.js").Context} context
 * @returns {import("../shell.js").View}
 */
export function flow({ routes, refresh }) {
  const survey = new Survey(routes);
  const picture = pending();
  let after = "";
  const jump = jumpBox("Jump to name", (name) => {
    after = justBefore(name);
    refresh();
  });
  return {
    title: "Flow",
    lede: "Filters and exchanges, and what they feed. Lines move while their destination has traffic.",
    body: h("section", { class: "card" }, h("header", {}, jump), picture),
    load: async () => patch(picture, await survey.picture(PICTURED, after)),
  };
}
