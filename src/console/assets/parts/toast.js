// A passing word on what an action has done.

import { h } from "../dom.js";

const SHOWN_MS = 6000;

const region = h("div", { class: "toasts", role: "status" });

/** @param {string} text */
export function toast(text) {
  const line = h("p", {}, text);
  if (!region.isConnected) document.body.append(region);
  region.replaceChildren(line);
  setTimeout(() => line.remove(), SHOWN_MS);
}
