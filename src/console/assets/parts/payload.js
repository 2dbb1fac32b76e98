// Bytes for people: as JSON, as text, or in hexadecimal.

import { h, patch } from "../dom.js";
import * as format from "../format.js";
import { muted } from "./basics.js";

/** @typedef {{bytes: Uint8Array, text?: string}} Content */

const SHOWN_CHARACTERS = 64 * 1024;
const SHOWN_BYTES = 4096;
const GLIMPSE_CHARACTERS = 120;
const GLIMPSE_BYTES = 16;
const ROW_BYTES = 16;
const DEEPEST_INDENT = 32;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"(?:\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g;

/**
 * What the API has spelled as `name` or `name_base64`, if it is there and not null.
 *
 * @template {string} Name
 * @param {Api.Bytes<Name>} object
 * @param {Name} name
 * @returns {Content | undefined}
 */
export function contentOf(object, name) {
  const [text, base64] = [object[name], object[`${name}_base64`]];
  if (typeof text === "string") return { bytes: new TextEncoder().encode(text), text };
  if (typeof base64 !== "string") return undefined;
  return { bytes: Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)) };
}

/**
 * Its start, for one line.
 *
 * @param {Content | undefined} content
 */
export function glimpse(content, characters = GLIMPSE_CHARACTERS) {
  if (!content) return "";
  const { bytes, text } = content;
  if (text === undefined) {
    return hex(bytes.subarray(0, GLIMPSE_BYTES)) + (bytes.length > GLIMPSE_BYTES ? " …" : "");
  }
  return text.slice(0, characters) + (text.length > characters ? "…" : "");
}

/**
 * The start of a payload, which is all that the broker tells of a retained or a dropped message.
 *
 * @param {Api.Bytes<"preview"> & {size: number}} message
 */
export function preview(message) {
  const content = contentOf(message, "preview");
  const isCut = content?.text !== undefined && content.bytes.length < message.size;
  const text = glimpse(content) + (isCut ? "…" : "");
  return h("code", { class: "preview", title: text }, text);
}

/**
 * It starts with the most readable form that the content has.
 *
 * @param {Content} content
 */
export function payloadViewer({ bytes, text }) {
  /** @type {Map<string, () => import("../dom.js").Child>} */
  const forms = new Map();
  if (text !== undefined) {
    if (text.length <= SHOWN_CHARACTERS && isJson(text)) forms.set("JSON", () => indented(text));
    forms.set("Text", () => [
      text.slice(0, SHOWN_CHARACTERS),
      rest(text.length > SHOWN_CHARACTERS),
    ]);
  }
  forms.set("Hex", () => [dump(bytes.subarray(0, SHOWN_BYTES)), rest(bytes.length > SHOWN_BYTES)]);
  const rest = (/** @type {boolean} */ isCut) =>
    isCut && muted(`\n… and more, ${format.bytes(bytes.length)} in all`);
  const element = h("div", { class: "payload" });

  /** @param {string} chosen */
  function show(chosen) {
    const buttons = [...forms.keys()].map((name) =>
      h("button", { "aria-pressed": String(name === chosen), onclick: () => show(name) }, name),
    );
    patch(element, h("div", { class: "segments" }, buttons), h("pre", {}, forms.get(chosen)?.()));
  }

  show([...forms.keys()][0]);
  return element;
}

/** @param {string} text */
function isJson(text) {
  try {
    return /^\s*[{[]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/**
 * It works on the tokens, since parsing would round large numbers and merge repeated keys.
 *
 * @param {string} json
 */
function indented(json) {
  let depth = 0;
  const newLine = (/** @type {number} */ step) =>
    `\n${"  ".repeat(Math.min((depth += step), DEEPEST_INDENT))}`;
  return Array.from(json.matchAll(JSON_TOKEN), ([token]) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token.endsWith(":")) return `${token} `;
    return h("span", { class: token.startsWith('"') ? "string" : "literal" }, token);
  });
}

/** @param {Uint8Array} bytes */
function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

/** @param {Uint8Array} bytes */
function dump(bytes) {
  const rows = [];
  for (let at = 0; at < bytes.length; at += ROW_BYTES) {
    const row = bytes.subarray(at, at + ROW_BYTES);
    const ascii = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    rows.push(`${at.toString(16).padStart(4, "0")}  ${hex(row).padEnd(3 * ROW_BYTES)} ${ascii}`);
  }
  return rows.join("\n");
}
