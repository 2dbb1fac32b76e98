// One message, as a line that unfolds.

import { h } from "../dom.js";
import * as format from "../format.js";
import { code, facts, muted } from "./basics.js";
import { contentOf, glimpse, payloadViewer } from "./payload.js";

const HEADER_CHARACTERS = 4096;

/**
 * @param {Api.Message} message
 * @param {object} line
 * @param {number} line.place Its offset, or its place in a queue.
 * @param {string} line.title
 * @param {number | null} line.atMs
 * @param {import("../dom.js").Child} [line.remarks]
 */
export function messageLine(message, { place, title, atMs, remarks }) {
  const payload = contentOf(message, "payload");
  const summary = h(
    "summary",
    {},
    h("span", { class: "place" }, String(place)),
    h("code", { class: "title" }, title),
    h("code", { class: "glimpse" }, glimpse(payload)),
    remarks,
    muted(format.bytes(payload?.bytes.length)),
    muted(format.time(atMs)),
  );
  const element = h("details", { class: "message" }, summary);
  const unfold = () => {
    const body = payload ? payloadViewer(payload) : muted("The payload is null.");
    element.append(h("div", {}, message.headers.length > 0 && headers(message), body));
  };
  element.addEventListener("toggle", unfold, { once: true });
  return element;
}

/** @param {Api.Message} message */
function headers(message) {
  return facts(
    message.headers.map((header) => [
      glimpse(contentOf(header, "name")),
      code(glimpse(contentOf(header, "value"), HEADER_CHARACTERS)),
    ]),
  );
}
