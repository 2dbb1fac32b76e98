// The page's address: `/NAMESPACE#/VIEW?QUERY`.

import { queryString } from "./api.js";

/** The namespace that the path names, or nothing. It is as the URL has it: no name needs escapes. */
export function addressedNamespace() {
  return location.pathname.slice(1);
}

export function addressedView() {
  const [, id, query] = /^#?\/?([^?]*)(.*)/.exec(location.hash) ?? [];
  return { id, query: new URLSearchParams(query) };
}

/**
 * @param {string} id
 * @param {import("./api.js").Query} [query]
 */
export function viewHref(id, query) {
  return `#/${id}${queryString(query)}`;
}

/**
 * @param {string} kind Of a destination, or `group`.
 * @param {string} name
 */
export function detailHref(kind, name) {
  return viewHref(`${kind}s`, { name });
}

/** @param {string} name */
export function namespaceHref(name) {
  return `/${encodeURIComponent(name)}`;
}
