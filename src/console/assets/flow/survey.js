// Picks the destinations of a namespace that are worth a picture.

import { h } from "../dom.js";
import { count } from "../format.js";
import { Rates } from "../metrics/rates.js";
import { code, empty } from "../parts/basics.js";
import { identity } from "./graph.js";
import { flowPicture, intake } from "./picture.js";

/** How many of each kind are looked at, by name. */
const SURVEYED = 100;

export class Survey {
  #routes;
  #rates = new Rates();
  /** @type {Set<string>} Those that have had messages. They stay, so the picture holds still. */
  #lively = new Set();

  /** @param {import("../api.js").Routes} routes The namespace's. */
  constructor(routes) {
    this.#routes = routes;
  }

  /**
   * @param {number} most
   * @param {string} [after] Leaves out the destinations up to this name.
   */
  async picture(most, after) {
    const list = (/** @type {string} */ kind, /** @type {string | undefined} */ after) =>
      this.#routes.at(kind).get({ limit: SURVEYED, after });
    /** @type {[Api.Page<Api.Exchange>, ...Api.Page<Api.Destination>[]]} */
    const [exchanges, ...pages] = await Promise.all([
      list("exchanges", undefined),
      ...["queues", "streams", "subscriptions"].map((kind) => list(kind, after)),
    ]);
    const all = pages.flatMap((page) => page.items);
    if (!all.length)
      return after ? empty("Nothing from here on", "The names end earlier.") : none();

    this.#rates.update(all.map(intake));
    const isLively = (/** @type {string} */ key) => this.#lively.has(key) || this.#rates.of(key);
    this.#lively = new Set(all.map(identity).filter(isLively));
    // One who has typed a name is looking for that, however quiet it is.
    const rank = (/** @type {Api.Destination} */ it) =>
      after || this.#lively.has(identity(it)) ? 0 : 1;
    const shown = all.toSorted((a, b) => rank(a) - rank(b) || (a.name < b.name ? -1 : 1));
    const total = `${pages.some((page) => page.next) ? "more than " : ""}${count(all.length)}`;
    return [
      flowPicture(shown.slice(0, most), exchanges.items, this.#rates),
      all.length > most && h("p", { class: "note" }, `${most} of ${total} destinations are shown.`),
    ];
  }
}

function none() {
  return empty(
    "No destinations yet",
    "A queue, stream or subscription takes in the topics that match its filters. Try ",
    code("trifurca queue create work --bind 'orders/#'"),
  );
}
