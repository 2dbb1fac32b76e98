// Requests to the broker's API, and the ways in which they fail.

/** @typedef {Record<string, string | number | undefined>} Query */

/** A read that takes longer counts as lost. A change may take minutes, as a replay's start does. */
const READ_TIME_MS = 15_000;

/** A failure whose message is for the user. */
export class Problem extends Error {
  /**
   * @param {string} message
   * @param {number} [status] The broker's, if it was the broker that refused.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Unreachable extends Problem {
  constructor() {
    super("The broker does not answer.");
  }
}

/**
 * Throws `error` again if it is a fault of the console's own.
 *
 * @param {unknown} error
 */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}

/** The routes below one path. */
export class Routes {
  #base;

  /** @param {string[]} base */
  constructor(base) {
    this.#base = base;
  }

  /** @param {...string} names */
  at(...names) {
    return new Routes([...this.#base, ...names]);
  }

  /** @param {Query} [query] */
  get(query) {
    return this.#ask("GET", query, { signal: AbortSignal.timeout(READ_TIME_MS) });
  }

  /** @param {object} body */
  post(body = {}) {
    return this.#ask("POST", {}, { body: JSON.stringify(body) });
  }

  /** @param {object} body */
  patch(body) {
    return this.#ask("PATCH", {}, { body: JSON.stringify(body) });
  }

  /** @param {Query} [query] */
  delete(query) {
    return this.#ask("DELETE", query, {});
  }

  /**
   * @param {string} method
   * @param {Query | undefined} query
   * @param {RequestInit} options
   * @returns {Promise<any>}
   */
  async #ask(method, query, options) {
    const url = `/${this.#base.map(segment).join("/")}${queryString(query)}`;
    // With `X-Requested-With`, a 401 does not bring up the browser's own login box.
    const headers = { "Content-Type": "application/json", "X-Requested-With": "console" };
    let response, answer;
    try {
      response = await fetch(url, { method, headers, cache: "no-store", ...options });
      answer = JSON.parse((await response.text()) || "null");
    } catch {
      // What is not JSON is a proxy's page about a broker that it cannot reach either.
      throw new Unreachable();
    }
    if (response.ok) return answer;
    throw new Problem(answer?.error?.message ?? `HTTP status ${response.status}`, response.status);
  }
}

export const api = new Routes(["api", "v1"]);

/** @param {string} name */
function segment(name) {
  // A browser resolves these, escaped or not, and would send the request to something else.
  if (name === "." || name === "..") {
    throw new Problem(`A browser cannot ask for the name "${name}". Use the trifurca command.`);
  }
  return encodeURIComponent(name);
}

/**
 * Leaves out what is empty.
 *
 * @param {Query} query
 */
export function queryString(query = {}) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value !== undefined && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}
