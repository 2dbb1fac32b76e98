// Builds elements, and brings those on the page up to date. A string only ever becomes text.

/** @typedef {Node | string | false | null | undefined | Child[]} Child */
/**
 * Attributes by name; `false` and `undefined` leave one out. `vars` are CSS custom properties,
 * since the page's policy forbids `style` attributes.
 *
 * @typedef {{
 *   onclick?: () => void,
 *   vars?: Record<string, number>,
 *   [name: string]: unknown,
 * }} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, { onclick, vars = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const [name, value] of Object.entries(vars)) {
    element.style.setProperty(`--${name}`, String(value));
  }
  element.onclick = onclick ?? null;
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? new Text(child) : child];
}

/**
 * Gives `parent` these children, and keeps each node that is there already, and with it the focus,
 * the selection and the scroll position. An element with a `data-key` stands only for that key.
 *
 * @param {Node} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const present = byIdentity([...parent.childNodes]);
  const wanted = byIdentity(nodes(children));
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) parent.removeChild(node);
  }
  /** @type {Node | null} */
  let place = parent.firstChild;
  for (const [identity, model] of wanted) {
    const node = present.get(identity) ?? model;
    if (node !== model) assimilate(node, model);
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node[]} siblings */
function byIdentity(siblings) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    siblings.map((node) => {
      const kind = `${node.nodeName} ${isElement(node) ? node.dataset.key : ""}`;
      const rank = seen.get(kind) ?? 0;
      seen.set(kind, rank + 1);
      return [`${rank} ${kind}`, node];
    }),
  );
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function assimilate(node, model) {
  if (!isElement(node) || !isElement(model)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  node.onclick = model.onclick;
  patch(node, [...model.childNodes]);
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
