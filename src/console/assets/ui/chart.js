// A small line chart of the last minutes.

import { h, svg } from "../dom.js";
import { UNKNOWN, duration } from "../format.js";

const [WIDTH, HEIGHT] = [300, 100];
const HEADROOM = 1.15;
const SPAN_MILLIS_MIN = 20_000;

/**
 * @template {{at: number}} Sample
 * @param {string} title
 * @param {Sample[]} samples the oldest first
 * @param {(value: number) => string} spell
 * @param {[label: string, value: (sample: Sample) => number | null][]} series a line has a gap where it is null
 */
export function chart(title, samples, spell, series) {
  const last = samples.at(-1);
  const now = last?.at ?? 0;
  const span = Math.max(SPAN_MILLIS_MIN, now - (samples[0]?.at ?? now));
  const peak = Math.max(0, ...series.flatMap(([, value]) => samples.map((sample) => value(sample) ?? 0)));

  const lines = series.map(([, value], index) => {
    /** @type {number[][][]} */
    const runs = [[]];
    for (const sample of samples) {
      const y = value(sample);
      if (y === null) runs.push([]);
      else
        runs[runs.length - 1].push([WIDTH * (1 - (now - sample.at) / span), HEIGHT * (1 - y / (peak * HEADROOM || 1))]);
    }
    const drawn = runs.filter((run) => run.length);
    return svg(
      "g",
      { class: `series-${index}` },
      svg("path", { class: "area", d: drawn.map((run) => `M${run.join("L")}V${HEIGHT}H${run[0][0]}z`).join("") }),
      svg("path", { class: "line", d: drawn.map((run) => `M${run.join("L")}h0`).join("") }),
    );
  });
  const legend = series.map(([label, value], index) => {
    const latest = last && value(last);
    const figure = h("b", {}, latest == null ? UNKNOWN : spell(latest));
    return h("span", { class: `series-${index}` }, figure, h("span", {}, label));
  });
  const rules = svg("path", { class: "rule", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") });
  return h(
    "figure",
    { class: "panel chart" },
    h("figcaption", {}, title),
    h("div", { class: "legend" }, legend),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, rules, lines),
    h("small", {}, h("span", {}, `Last ${duration(span / 1000)}`), h("span", {}, peak > 0 && `Peak ${spell(peak)}`)),
  );
}
