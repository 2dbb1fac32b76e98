// Rates from the counters of things that come and go.

/** Over less time than this, a difference is mostly noise. */
export const SHORTEST_INTERVAL_MS = 500;

export class Rates {
  /** @type {Map<string, {total: number, atMs: number, rate: number | null}>} */
  #readings = new Map();

  /**
   * Takes new readings, and forgets the counters that are not among them.
   *
   * @param {[key: string, total: number][]} totals
   */
  update(totals) {
    const atMs = performance.now();
    this.#readings = new Map(
      totals.map(([key, total]) => {
        const last = this.#readings.get(key);
        if (!last || total < last.total) return [key, { total, atMs, rate: null }];
        if (atMs - last.atMs < SHORTEST_INTERVAL_MS) return [key, last];
        return [key, { total, atMs, rate: (1000 * (total - last.total)) / (atMs - last.atMs) }];
      }),
    );
  }

  /**
   * By the second, or `null` until there have been two readings.
   *
   * @param {string} key
   */
  of(key) {
    return this.#readings.get(key)?.rate ?? null;
  }
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
