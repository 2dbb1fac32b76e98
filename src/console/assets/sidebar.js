// The way to each view and namespace, and who is logged in.

import { namespaceHref, viewHref } from "./address.js";
import { api, asProblem } from "./api.js";
import { h, patch } from "./dom.js";
import { logOut } from "./gate.js";
import { brand } from "./parts/basics.js";
import { icon } from "./parts/icons.js";
import { toggleTheme } from "./theme.js";
import { sectionsFor } from "./views/index.js";

const MOST_NAMESPACES = 1000;

/** @param {import("./shell.js").Visitor} visitor */
export function sidebar(visitor) {
  const nav = h("nav", { "aria-label": "Views", onclick: () => unfold(false) });
  const menu = iconButton("menu", "Menu", () => unfold(menu.ariaExpanded !== "true"));
  const element = h(
    "aside",
    { class: "sidebar" },
    h("div", { class: "top" }, brand(), menu),
    switcher(visitor),
    nav,
    account(visitor.session),
  );

  /** @param {boolean} isOpen Matters only in a narrow window. */
  function unfold(isOpen) {
    menu.ariaExpanded = String(isOpen);
  }

  /** @param {string} current */
  function mark(current) {
    const sections = sectionsFor(visitor).map(({ heading, entries }) => [
      heading && h("h2", {}, heading),
      entries.map(({ id, label, symbol }) =>
        h(
          "a",
          { href: viewHref(id), "aria-current": id === current && "page" },
          icon(symbol),
          label,
        ),
      ),
    ]);
    patch(nav, sections);
    unfold(false);
  }

  return { element, mark };
}

/** @param {import("./shell.js").Visitor} visitor */
function switcher({ namespace, isBrokerWide }) {
  const label = h("span", {}, h("small", {}, "Namespace"), h("strong", {}, namespace));
  if (!isBrokerWide) return h("div", { class: "switcher" }, h("div", {}, label));

  const summary = h("summary", {}, label, icon("unfold"));
  const choices = h("div", { class: "choices" });
  const element = h("details", { class: "switcher" }, summary, choices);
  const choice = (/** @type {Api.Namespace} */ { name }) =>
    h("a", { href: namespaceHref(name), "aria-current": name === namespace && "true" }, name);
  element.addEventListener("toggle", async () => {
    if (!element.open) return;
    try {
      const { items } = await api.at("namespaces").get({ limit: MOST_NAMESPACES });
      patch(choices, items.map(choice));
    } catch (error) {
      patch(choices, h("p", {}, asProblem(error).message));
    }
  });
  element.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    element.open = false;
    summary.focus();
  });
  document.addEventListener("click", (event) => {
    if (!event.composedPath().includes(element)) element.open = false;
  });
  return element;
}

/** @param {Api.Session} session */
function account({ user, role, is_open }) {
  const [name, detail] = is_open ? ["Open broker", "No users yet"] : [user, role];
  return h(
    "footer",
    {},
    h("span", {}, h("strong", { title: name }, name), h("small", {}, detail)),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    !is_open && iconButton("leave", "Log out", logOut),
  );
}

/**
 * @param {import("./parts/icons.js").Symbol} symbol
 * @param {string} label
 * @param {() => void} onclick
 */
function iconButton(symbol, label, onclick) {
  const attributes = { class: `plain ${symbol}`, title: label, "aria-label": label, onclick };
  return h("button", attributes, icon(symbol));
}
