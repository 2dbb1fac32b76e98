// What leads into a set of destinations, and where each piece of that picture stands.

/**
 * @typedef {object} Box
 * @property {"filter" | Api.Destination["kind"]} kind
 * @property {string} name
 * @property {number} column 0 for sources, 1 for exchanges, 2 for what holds or delivers messages.
 * @property {number} row
 * @property {Api.Destination} [destination]
 */
/** @typedef {{from: Box, to: Box, label: string}} Line */

/** The most filters and bindings that are drawn for one destination. */
export const MOST_INPUTS = 6;

/** @param {{kind: string, name: string}} thing */
export function identity({ kind, name }) {
  return `${kind} ${name}`;
}

/**
 * @param {Api.Destination[]} destinations
 * @param {Api.Exchange[]} exchanges Those that are known. Others are drawn without their inputs.
 */
export function layOut(destinations, exchanges) {
  const known = new Map(exchanges.map((it) => [it.name, it]));
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  /** @type {Line[]} */
  const lines = [];
  let isWhole = true;

  /**
   * @param {Box["kind"]} kind
   * @param {string} name
   * @param {Api.Destination} [destination]
   * @returns {Box}
   */
  function box(kind, name, destination) {
    const present = boxes.get(identity({ kind, name }));
    if (present) return present;
    const column = { filter: 0, exchange: 1, queue: 2, stream: 2, subscription: 2 }[kind];
    const to = { kind, name, column, row: 0, destination };
    boxes.set(identity(to), to);
    const { filters = [], bindings = [] } = destination ?? {};
    isWhole &&= filters.length + bindings.length <= MOST_INPUTS;
    const drawn = filters.slice(0, MOST_INPUTS);
    for (const filter of drawn) lines.push({ from: box("filter", filter), to, label: "" });
    for (const { exchange, key } of bindings.slice(0, MOST_INPUTS - drawn.length)) {
      const from = box("exchange", exchange, known.get(exchange));
      const twin = lines.find((line) => line.from === from && line.to === to);
      if (twin) twin.label += `, ${key}`;
      else lines.push({ from, to, label: key });
    }
    return to;
  }

  const ends = destinations.toSorted(byInput).map((it) => box(it.kind, it.name, it));
  const all = [...boxes.values()];
  place(all, ends, lines);
  return { boxes: all, lines, isWhole, rows: rowBelow(all) };
}

/**
 * Exchanges stand below every line that passes their column, or it would seem to lead to them.
 *
 * @param {Box[]} boxes
 * @param {Box[]} ends
 * @param {Line[]} lines
 */
function place(boxes, ends, lines) {
  ends.forEach((end, row) => (end.row = row));
  for (const { from, to } of lines) {
    const startsAChain = to.column === 1 && !lines.some((line) => line.to === from);
    if (startsAChain) from.column = 0;
  }
  const passing = lines.filter(({ from, to }) => to.column - from.column === 2);
  const passers = [...new Set(passing.map((line) => line.from))];
  const rest = (/** @type {number} */ column) =>
    boxes.filter((it) => it.column === column && !ends.includes(it) && !passers.includes(it));
  spread(passers, passing, 0);
  const obstacles = [
    ...passing.flatMap(({ from, to }) => [from, to]),
    ...ends.filter((it) => it.column === 1),
  ];
  spread(rest(1), lines, rowBelow(obstacles));
  spread(rest(0), lines, rowBelow(passers));
}

/** @param {Box[]} boxes */
function rowBelow(boxes) {
  return Math.max(0, ...boxes.map((it) => it.row + 1));
}

/**
 * Neighbours share their inputs, so few lines cross. What only exchanges feed comes later.
 *
 * @param {Api.Destination} a
 * @param {Api.Destination} b
 */
function byInput(a, b) {
  const input = (/** @type {Api.Destination} */ { filters, bindings }) =>
    filters.length ? `1 ${filters[0]}` : bindings?.length ? `2 ${bindings[0].exchange}` : "3";
  return input(a).localeCompare(input(b)) || a.name.localeCompare(b.name);
}

/**
 * Gives each box a row of its own, near the mean of those that it leads to.
 *
 * @param {Box[]} boxes Of one column, each after a box that it leads to.
 * @param {Line[]} lines
 * @param {number} firstRow
 */
function spread(boxes, lines, firstRow) {
  for (const box of boxes) {
    const rows = lines.filter((line) => line.from === box).map((line) => line.to.row);
    box.row = rows.reduce((total, row) => total + row, 0) / rows.length;
  }
  let free = firstRow;
  for (const box of boxes.toSorted((a, b) => a.row - b.row)) {
    box.row = Math.max(free, Math.floor(box.row));
    free = box.row + 1;
  }
}
