// Numbers, times and names as people read them. What is not known is a dash.

/** @typedef {(value: number | null | undefined) => string} Format */

const UNKNOWN = "–";
const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, useGrouping: false });
const COMPACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

/**
 * @param {(value: number) => string} format
 * @returns {Format}
 */
function ifKnown(format) {
  return (value) => (value === null || value === undefined ? UNKNOWN : format(value));
}

/**
 * @param {[unit: string, size: number][]} units From the smallest.
 */
function inUnits(units) {
  return ifKnown((value) => {
    const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0];
    return `${BRIEF.format(value / size)} ${unit}`;
  });
}

export const count = ifKnown(WHOLE.format);
export const compact = ifKnown((value) => COMPACT.format(Math.round(value * 10) / 10));
export const rate = ifKnown((value) => `${compact(value)}/s`);
export const percent = ifKnown((share) => `${Math.round(share * 100)}%`);
export const bytes = inUnits(
  ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((unit, power) => [unit, 1024 ** power]),
);
export const byteRate = ifKnown((value) => `${bytes(Math.round(value))}/s`);
export const micros = inUnits([
  ["µs", 1],
  ["ms", 1e3],
  ["s", 1e6],
]);
export const seconds = inUnits([
  ["s", 1],
  ["min", 60],
  ["h", 3600],
  ["days", 86_400],
]);

export const clock = ifKnown((ms) => new Date(ms).toLocaleTimeString("en-GB"));

/** In local time, and with the date unless it is today's. */
export const time = ifKnown((ms) => {
  const date = new Date(ms);
  if (date.toDateString() === new Date().toDateString()) return clock(ms);
  return `${date.toLocaleDateString("en-GB", { dateStyle: "medium" })} ${clock(ms)}`;
});

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * `slow_consumer` as `Slow consumer`.
 *
 * @param {string} name
 */
export function words(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/**
 * A topic as it must be typed: one without a `/` would be read as dotted.
 *
 * @param {string} topic
 */
export function typedTopic(topic) {
  return topic.includes("/") ? topic : topic.replaceAll(".", "\\.");
}
