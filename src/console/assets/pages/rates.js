// Turns the nodes' counters into the rates that the overview draws. The history lives only in this tab.

import { sum } from "../format.js";

const HISTORY_MILLIS = 300_000;
/** A longer wait between two readings is a gap in the lines. */
const GAP_MILLIS = 15_000;

/** @typedef {Record<"records" | "bytesIn" | "bytesOut" | "median" | "p99" | "lag", number | null> & {at: number}} Sample */

/** @type {Sample[]} */
let samples = [];
/** @type {Map<number, Pulse>} */
let earlier = new Map();

/**
 * Takes a reading, and gives all samples of the last minutes.
 * @param {Pulses} reading
 */
export function record({ nodes: pulses, silent_nodes }) {
  const at = Date.now();
  const pairs = pulses.flatMap((now) => {
    const then = earlier.get(now.node);
    return then && now.at > then.at && now.at - then.at < GAP_MILLIS ? [{ then, now }] : [];
  });
  earlier = new Map(pulses.map((pulse) => [pulse.node, pulse]));

  // A counter falls when its node restarts or a topic is deleted.
  /** @param {"records_in" | "bytes_in" | "bytes_out"} counter */
  const rate = (counter) =>
    pairs.length
      ? sum(pairs.map(({ then, now }) => (Math.max(0, now[counter] - then[counter]) * 1000) / (now.at - then.at)))
      : null;
  /** @type {Map<number, number>} */
  const buckets = new Map();
  for (const { then, now } of pairs) {
    now.produce_times.forEach(([bound, count], index) => {
      buckets.set(bound, (buckets.get(bound) ?? 0) + Math.max(0, count - (then.produce_times[index]?.[1] ?? 0)));
    });
  }
  samples = samples.filter((sample) => at - sample.at < HISTORY_MILLIS);
  samples.push({
    at,
    records: rate("records_in"),
    bytesIn: rate("bytes_in"),
    bytesOut: rate("bytes_out"),
    median: quantile([...buckets], 0.5),
    p99: quantile([...buckets], 0.99),
    lag: silent_nodes.length ? null : sum(pulses.map((pulse) => pulse.lag)),
  });
  return samples;
}

/**
 * Estimated within its bucket, as Prometheus does.
 * @param {[bound: number, countUpToIt: number][]} buckets
 * @param {number} share
 */
function quantile(buckets, share) {
  const rank = share * (buckets.at(-1)?.[1] ?? 0);
  if (!rank) return null;
  const index = buckets.findIndex(([, count]) => count >= rank);
  const [[low, below], [high, upTo]] = [buckets[index - 1] ?? [0, 0], buckets[index]];
  return low + ((high - low) * (rank - below)) / (upTo - below);
}
