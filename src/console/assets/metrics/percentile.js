// Percentiles of a histogram.

import { sum } from "./rates.js";

/**
 * The value that `share` of the counted ones stay within, taking those of a bucket as evenly
 * spread. It is at most the last bound, and `null` if nothing was counted.
 *
 * @param {number[]} counts One for each bound, and one for what lies beyond them all.
 * @param {number[]} bounds
 * @param {number} share
 */
export function percentile(counts, bounds, share) {
  let rank = share * sum(counts);
  if (rank === 0) return null;
  let lower = 0;
  for (const [bucket, upper] of bounds.entries()) {
    if (rank <= counts[bucket]) return lower + ((upper - lower) * rank) / counts[bucket];
    rank -= counts[bucket];
    lower = upper;
  }
  return lower;
}
