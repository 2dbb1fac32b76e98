// The records of one partition. They are read only on request, so they hold still.

import { h, patch } from "../dom.js";
import { count } from "../format.js";
import { card, empty, pending } from "../parts/basics.js";
import { form, numberField, optionalNumber } from "../parts/form.js";
import { messageLine } from "../parts/message.js";
import { turnButton } from "../parts/paged.js";
import { contentOf, glimpse } from "../parts/payload.js";

/** @typedef {{partition: number, offset?: number}} Place Without an offset, the latest records. */

const PAGE_RECORDS = 10;
const KEY_CHARACTERS = 1024;

/**
 * @param {import("../shell.js").Context} context
 * @param {string} name
 */
export function streamBrowser({ routes, refresh }, name) {
  const content = pending();
  const pager = h("footer", { class: "pager" });
  /** @type {Place | undefined} */
  let wanted;
  /** @type {Place | undefined} */
  let shown;

  /** @param {Place} place */
  function turnTo(place) {
    wanted = place;
    refresh();
  }

  const fields = [
    numberField("Partition", "partition", { value: 0, required: true }),
    numberField("Offset", "offset", { placeholder: "latest" }),
  ];
  const chooser = form({ fields, action: "Read", isInline: true }, ({ partition, offset }) =>
    turnTo({ partition: Number(partition), offset: optionalNumber(offset) ?? undefined }),
  );

  /** @param {Api.Stream} stream */
  async function show({ partition_stats }) {
    const input = chooser.querySelector("input");
    input?.setAttribute("max", String(partition_stats.length - 1));
    if (!wanted) {
      const firstFilled = partition_stats.findIndex((it) => it.end_offset > it.start_offset);
      wanted = { partition: Math.max(0, firstFilled) };
      input?.setAttribute("value", String(wanted.partition));
    }
    if (shown === wanted) return;
    const asked = wanted;
    /** @type {Api.Records} */
    const { items, start_offset, end_offset } = await routes
      .at("streams", name, "records")
      .get({ ...asked, count: PAGE_RECORDS });
    shown = asked;
    const none = empty("No records here", "Try another partition or offset.");
    content.replaceChildren(...(items.length ? items.map(line) : [none]));
    const first = items.at(0)?.offset ?? end_offset;
    const end = (items.at(-1)?.offset ?? end_offset) + 1;
    const from = (/** @type {number} */ offset) => () => turnTo({ ...asked, offset });
    const earlier = Math.max(start_offset, first - PAGE_RECORDS);
    patch(
      pager,
      h("span", {}, `Partition ${asked.partition} ends at offset ${count(end_offset)}.`),
      turnButton("Earlier", first > start_offset && from(earlier)),
      turnButton("Later", end < end_offset && from(end)),
    );
  }

  return { element: card("Records", chooser, content, pager), show };
}

/** @param {Api.StreamRecord} it */
function line(it) {
  // A routed record's key is its topic, unless the publisher or the stream has chosen another.
  const key = glimpse(contentOf(it, "key"), KEY_CHARACTERS);
  const title = key && key !== it.topic ? `${it.topic} · ${key}` : it.topic;
  return messageLine(it, { place: it.offset, title, atMs: it.timestamp_ms });
}
