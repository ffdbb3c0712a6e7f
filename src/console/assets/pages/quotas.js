// The cluster's throughput limit, the clients' quotas, and who is throttled and why.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { bytes, capitalised, number, short } from "../format.js";
import { dialog } from "../ui/dialog.js";
import { input, numberIn, onlyFor, select, sideBySide } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { live } from "../ui/live.js";
import { badge, button, empty, heading, muted, notice, panel, prose, rowButton, toast } from "../ui/parts.js";
import { table } from "../ui/table.js";

const REFRESH_MILLIS = 2000;

/** @type {Record<string, string>} */
const QUOTAS = {
  producer_byte_rate: "Bytes produced",
  consumer_byte_rate: "Bytes consumed",
  request_percentage: "Time of one thread",
  controller_mutation_rate: "Partitions created or deleted",
  connection_creation_rate: "New connections",
};
/** @type {[keyof Entity, string][]} */
const ENTITY_KINDS = [
  ["user", "user"],
  ["client-id", "client id"],
  ["ip", "address"],
];

/** @param {Place} place */
export function quotasPage(place) {
  const usage = throttling(place.signal);
  /** @type {() => unknown} */
  const refresh = () => [quotas.refresh(), usage.refresh()];
  /** @param {Quota} it */
  const subject = (it) => `${QUOTAS[it.quota]} of ${JSON.stringify(it.entity)}`;
  const quotas = listing(place, {
    nouns: "quotas",
    title: h("h2", {}, "Client quotas"),
    load: (wanted, signal) => call("quotas", wanted, signal),
    columns: [
      ["For", (it) => who(it.entity), "wrap"],
      ["Quota", (it) => QUOTAS[it.quota]],
      ["Limit on each node", (it) => amount(it.quota, it.limit), "number"],
      ["Actions", (it) => rowButton("Remove", subject(it), () => remove(it, refresh)), "actions"],
    ],
    none: () =>
      empty("No quotas yet", "A quota slows down one user, client id or address, and leaves the others alone."),
  });
  return [
    heading("Quotas", { actions: button("Set a quota", () => set(refresh), "primary") }),
    usage.element,
    quotas.element,
  ];
}

/** @param {AbortSignal} signal */
function throttling(signal) {
  /** @type {Limit | null} */
  let limit = null;
  const [reasons, headline] = [h("div", { class: "stack" }), h("p", { class: "padded muted" })];
  /** @type {ReturnType<typeof table<Flow>>} */
  const flows = table([
    ["Messages a second", (it) => capitalised(it.flow)],
    ["Limit", (it) => number(it.limit), "number"],
    ["Last minute", (it) => number(it.last_minute), "number minor"],
    ["Last 10 s", (it) => number(it.last_10_seconds), "number"],
    ["Used", gauge, "number minor"],
  ]);
  /** @type {ReturnType<typeof table<Usage>>} */
  const clients = table([
    ["Client", (it) => [who(it.entity), it.throttled && badge("warn", "Throttled")], "wrap"],
    ["Quota", (it) => QUOTAS[it.quota]],
    ["Node", (it) => it.node, "minor"],
    ["Limit", (it) => amount(it.quota, it.limit), "number minor"],
    ["Last 10 s", (it) => amount(it.quota, it.last_10_seconds), "number"],
    ["Used", gauge, "number minor"],
  ]);
  const clientsPanel = panel("Closest to their quotas", clients.element);

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const status = await call("throttling", {}, signal);
    limit = status.throughput;
    const silent = status.silent_nodes.length ? [`These nodes did not answer: ${status.silent_nodes.join(", ")}.`] : [];
    update(
      reasons,
      [...status.reasons, ...silent].map((reason) => notice("warn", prose(reason))),
    );
    const split = `split ${limit?.split.join(":")} between producing and consuming`;
    update(
      headline,
      limit ? `${number(limit.messages_per_second)} messages a second, ${split}.` : "The cluster has no limit.",
    );
    flows.show(limit?.flows ?? []);
    clients.show(status.clients);
    clientsPanel.hidden = status.clients.length === 0;
  }

  const change = button("Change the limit", () => changeLimit(limit, content.refresh));
  const content = live(
    signal,
    REFRESH_MILLIS,
    load,
    reasons,
    panel("Throughput limit", [headline, flows.element], change),
    clientsPanel,
  );
  return content;
}

/** @param {{limit: number, last_10_seconds: number}} use */
function gauge({ limit, last_10_seconds: used }) {
  const share = used / limit;
  return [
    h("meter", { value: share, high: 0.9, optimum: 0, "aria-hidden": "true" }),
    h("span", { class: "share" }, `${number(share * 100)}%`),
  ];
}

/** @param {Entity} entity */
const who = (entity) =>
  ENTITY_KINDS.filter(([kind]) => kind in entity).map(([kind, noun], at) => {
    const words = entity[kind] === null ? `each ${noun}` : `${noun} `;
    return [muted(at ? ` with ${words}` : capitalised(words)), entity[kind]];
  });

/**
 * @param {string} quota
 * @param {number} value
 */
function amount(quota, value) {
  if (quota === "request_percentage") return `${short(value)}%`;
  return `${quota.endsWith("byte_rate") ? bytes(value) : short(value)}/s`;
}

/** @param {() => unknown} refresh */
function set(refresh) {
  const kind = select("For", [
    ["user", "A user"],
    ["client-id", "A client id"],
    ["user,client-id", "A user with a client id"],
    ["ip", "An address"],
  ]);
  const names = ENTITY_KINDS.map(([type, noun]) => {
    const field = input(capitalised(noun), { placeholder: "Each without its own" });
    onlyFor(kind, type === "ip" ? [type] : [type, "user,client-id"], field);
    return field;
  });
  const quota = select("Quota", Object.entries(QUOTAS));
  const value = input("Limit", { required: true }, "For a second on each node, such as 10MiB. Time is in percent.");
  kind.control.addEventListener("change", () => {
    if (kind.control.value === "ip") quota.control.value = "connection_creation_rate";
  });

  async function submit() {
    const given = ENTITY_KINDS.flatMap(([type], at) =>
      names[at].control.disabled ? [] : [[type, names[at].control.value || null]],
    );
    await call("alter-quota", {
      entity: Object.fromEntries(given),
      quota: quota.control.value,
      value: value.control.value.trim(),
    });
    toast("Set the quota.");
    refresh();
  }
  dialog({
    title: "Set a quota",
    body: [kind.element, sideBySide(...names), sideBySide(quota, value)],
    action: "Set",
    submit,
  });
}

/**
 * @param {Quota} it
 * @param {() => unknown} refresh
 */
function remove({ entity, quota }, refresh) {
  const submit = () => call("alter-quota", { entity, quota, value: null }).then(() => void refresh());
  const body = h("p", {}, who(entity), `: ${QUOTAS[quota].toLowerCase()}.`);
  dialog({ title: "Remove this quota?", body, action: "Remove", isDangerous: true, submit });
}

/**
 * @param {Limit | null} limit
 * @param {() => unknown} refresh
 */
function changeLimit(limit, refresh) {
  const attributes = { type: "number", min: 1, placeholder: "No limit", value: limit?.messages_per_second };
  const messages = input("Messages a second", attributes, "A record is a message for each 4 KiB that it has begun.");
  const splits = [2, 3, 4, 5, 6, 7, 8].map((tenths) => `${tenths}:${10 - tenths}`);
  const split = select(
    "Producing to consuming",
    splits.map((it) => [it, it]),
    limit?.split.join(":") ?? "5:5",
  );
  const submit = () =>
    call("alter-limit", { messages: numberIn(messages) ?? 0, split: split.control.value }).then(() => void refresh());
  dialog({ title: "Limit the cluster's throughput", body: sideBySide(messages, split), action: "Save", submit });
}
