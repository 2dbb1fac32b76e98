// The console's frame: it shows the view that the address names, and keeps it up to date.

import { addressedView } from "./address.js";
import { Unreachable, api, asProblem } from "./api.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { Pulse } from "./metrics/pulse.js";
import { notice } from "./parts/basics.js";
import { Poller } from "./poller.js";
import { sidebar } from "./sidebar.js";
import { openView } from "./views/index.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Visitor
 * @property {Api.Session} session
 * @property {string} namespace
 * @property {boolean} isAdmin Whether it may change things and read messages.
 * @property {boolean} isBrokerWide Whether it may see the shards and the other namespaces.
 */
/**
 * What a view works with. `routes` are the namespace's, and `refresh` polls at once.
 *
 * @typedef {Visitor & {
 *   routes: import("./api.js").Routes,
 *   pulse: Pulse,
 *   query: URLSearchParams,
 *   refresh: () => void,
 * }} Context
 */
/**
 * @typedef {object} View
 * @property {string} title
 * @property {Child} [lede]
 * @property {Child} [actions]
 * @property {Child} body Built once, so that its forms keep what is typed.
 * @property {() => Promise<void>} [load] Fetches and shows what changes.
 */

/**
 * @param {Visitor} visitor
 * @param {() => void} leave Called when the login has ended.
 */
export function showConsole(visitor, leave) {
  const routes = api.at("namespaces", visitor.namespace);
  const pulse = new Pulse(routes, visitor.isBrokerWide);
  const poller = new Poller(poll);
  const side = sidebar(visitor);
  const alerts = h("div", { class: "alerts", role: "alert" });
  const page = h("div", { class: "page" });
  /** @type {View} */
  let view;
  /** @type {number | undefined} */
  let answeredAtMs;

  function navigate() {
    const { id, query } = addressedView();
    view = openView(id, { ...visitor, routes, pulse, query, refresh: () => poller.now() });
    document.title = `${view.title} · ${visitor.namespace} · Trifurca`;
    const title = h("h1", { tabindex: -1 }, view.title);
    const header = h(
      "header",
      {},
      h("div", {}, title, view.lede && h("p", { class: "lede" }, view.lede)),
      h("div", { class: "actions" }, view.actions),
    );
    page.replaceChildren(header, h("div", { class: "stack" }, view.body));
    side.mark(id);
    title.focus();
    poller.now();
  }

  async function poll() {
    const polled = view;
    let problem;
    try {
      await pulse.sample();
      await polled.load?.();
      answeredAtMs = Date.now();
    } catch (error) {
      problem = asProblem(error);
    }
    if (problem?.status === 401) {
      poller.stop();
      removeEventListener("hashchange", navigate);
      leave();
    } else if (polled === view) {
      page.classList.toggle("stale", problem !== undefined);
      patch(alerts, problem ? failure(problem) : pulse.broker?.disk.low && diskIsLow());
    }
  }

  /** @param {Error} problem */
  function failure(problem) {
    if (!(problem instanceof Unreachable)) return notice("bad", problem.message);
    const age = answeredAtMs ? ` What you see is from ${clock(answeredAtMs)}.` : "";
    return notice("bad", h("strong", {}, "Broker unreachable."), `${age} Trying again…`);
  }

  const main = h("main", {}, alerts, page);
  document.body.replaceChildren(h("div", { class: "shell" }, side.element, main));
  addEventListener("hashchange", navigate);
  navigate();
}

function diskIsLow() {
  return notice("warn", h("strong", {}, "Disk space is low."), " Publishers are paused.");
}
