// Numbers and times as people read them.

export const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null | undefined} value */
export const number = (value) => (value == null ? UNKNOWN : WHOLE.format(value));

/** @param {number} value */
export const short = (value) => SHORT.format(value);

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10));
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(power && scaled < 100 ? 1 : 0))} ${units[power]}`;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  /** @type {[string, number][]} */
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
    ["s", 1],
  ];
  const [unit, length] = units.find(([, length]) => seconds >= length) ?? ["ms", 0.001];
  const scaled = seconds / length;
  return seconds === 0 ? "0 s" : `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${unit}`;
}

/**
 * In the browser's time zone, such as `2027-01-02 15:04:05.123`.
 * @param {number | null} millis
 */
export function time(millis) {
  if (millis === null) return UNKNOWN;
  const local = new Date(millis - new Date(millis).getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime()) ? `@${millis}` : local.toISOString().replace("T", " ").slice(0, -1);
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
