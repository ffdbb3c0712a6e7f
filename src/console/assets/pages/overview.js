// The cluster's health, its traffic and its nodes.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, bytes, counted, duration, number, short, sum } from "../format.js";
import { linkTo } from "../places.js";
import { chart } from "../ui/chart.js";
import { live } from "../ui/live.js";
import { badge, figures, heading, notice, panel, prose } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { record } from "./rates.js";

const PULSE_MILLIS = 2000;
const HEALTH_MILLIS = 5000;
const LAGGARDS_SHOWN = 5;

/** @param {Place} place */
export function overviewPage({ signal }) {
  const [id, verdict, totals, charts] = [
    h("span", {}, "Cluster"),
    h("div"),
    h("div", { class: "stack" }),
    h("div", { class: "charts" }),
  ];
  /** @type {Health | undefined} */
  let health;
  /** @type {Pulse[]} */
  let pulses = [];

  /** @param {ClusterNode} node */
  function stored(node) {
    const pulse = pulses.find((pulse) => pulse.node === node.id);
    return pulse ? bytes(pulse.stored_bytes) : UNKNOWN;
  }

  /** @type {ReturnType<typeof table<ClusterNode>>} */
  const nodes = table([
    ["Node", (node) => node.id],
    ["State", state],
    ["Role", (node) => role(node, health?.controller)],
    ["Address", (node) => node.address, "mono minor"],
    ["Rack", (node) => node.rack ?? UNKNOWN, "minor"],
    ["Leads", (node) => number(node.leads), "number minor"],
    ["Replicas in sync", (node) => `${number(node.in_sync)} of ${number(node.replicas)}`, "number"],
    ["Stored", stored, "number minor"],
  ]);
  const nodesPanel = h("div", { hidden: true }, panel("Nodes", nodes.element));
  /** @type {ReturnType<typeof table<[string, number]>>} */
  const laggards = table([
    ["Group", ([name]) => linkTo("group", name), "wrap"],
    ["Lag", ([, lag]) => number(lag), "number"],
  ]);
  const laggardsPanel = h("div", { hidden: true }, panel("Groups furthest behind", laggards.element));

  /** @param {AbortSignal} signal */
  async function loadHealth(signal) {
    health = await call("health", {}, signal);
    update(id, "Cluster ", h("code", {}, health.cluster_id));
    update(verdict, judge(health));
    nodes.show(health.nodes);
    nodesPanel.hidden = false;
  }

  /** @param {AbortSignal} signal */
  async function loadPulse(signal) {
    const reading = await call("pulse", {}, signal);
    pulses = reading.nodes;
    const silent = reading.silent_nodes.join(", ");
    update(
      totals,
      silent && notice("warn", `These nodes do not answer, and the figures leave them out: ${silent}.`),
      totalsOf(reading),
    );
    update(charts, chartsOf(record(reading)));
    nodes.show(health?.nodes ?? []);
    const behind = pulses.flatMap((pulse) => pulse.laggards).sort(([, a], [, b]) => b - a);
    laggards.show(behind.slice(0, LAGGARDS_SHOWN));
    laggardsPanel.hidden = behind.length === 0;
  }

  return [
    heading("Overview", { below: id }),
    live(signal, HEALTH_MILLIS, loadHealth, verdict).element,
    live(signal, PULSE_MILLIS, loadPulse, totals, charts, nodesPanel, laggardsPanel).element,
  ];
}

/** @param {Health} health */
function judge({ controller, nodes, failures_tolerated, warnings, moves }) {
  const down = nodes.filter((node) => !node.up).length;
  const isLeaderless = warnings.some((warning) => warning.startsWith("No leader"));
  /** @type {(tone: Tone, title: string, text: string, lines: string[]) => Child} */
  const say = (tone, title, text, lines) =>
    notice(tone, [h("strong", {}, title), " ", text], ...[...lines, ...(moves ? [`${moves}.`] : [])].map(prose));
  if (controller === null || isLeaderless) return say("bad", "Part of the cluster is unavailable.", "", warnings);
  if (down) return say("warn", `${counted(down, "node")} ${down === 1 ? "is" : "are"} down.`, "", warnings);
  if (nodes.some((node) => node.in_sync < node.replicas)) return say("warn", "Replicas are catching up.", "", warnings);
  if (nodes.length === 1)
    return say("good", "Healthy.", "This node runs alone, so nothing takes over if it stops.", []);
  if (warnings.length) return say("warn", "Every node is up, with no failure to spare.", "", warnings);
  return say("good", "Healthy.", `The cluster can lose ${counted(failures_tolerated, "node")} and go on.`, []);
}

/** @param {Pulses} reading */
const totalsOf = ({ topics, partitions, nodes }) =>
  figures([
    ["Topics", number(topics)],
    ["Partitions", number(partitions)],
    ["Groups", number(sum(nodes.map((node) => node.groups)))],
    ["Stored", bytes(sum(nodes.map((node) => node.stored_bytes)))],
  ]);

/** @param {import("./rates.js").Sample[]} samples */
const chartsOf = (samples) => [
  chart("Records a second", samples, short, [["in", (it) => it.records]]),
  chart("Bytes a second", samples, bytes, [
    ["in", (it) => it.bytesIn],
    ["out", (it) => it.bytesOut],
  ]),
  chart("Produce latency", samples, duration, [
    ["median", (it) => it.median],
    ["p99", (it) => it.p99],
  ]),
  chart("Lag of all groups", samples, short, [["records", (it) => it.lag]]),
];

/** @param {ClusterNode} node */
function state(node) {
  if (node.up) return node.draining ? badge("warn", "Draining") : badge("good", "Up");
  return badge("bad", node.lost ? "Lost" : "Down");
}

/**
 * @param {ClusterNode} node
 * @param {number | null | undefined} controller
 */
function role(node, controller) {
  if (node.votes === null) return UNKNOWN;
  return node.id === controller ? "Controller" : node.votes ? "Voter" : "Learner";
}
