// One topic: its records, its partitions and its settings.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, number, sum } from "../format.js";
import { addressOf, linkTo } from "../places.js";
import { dialog } from "../ui/dialog.js";
import { input } from "../ui/fields.js";
import { live } from "../ui/live.js";
import { badge, button, figures, heading, notice, panel, tabs, toast } from "../ui/parts.js";
import { inWords, settingsPanel, valueOf } from "../ui/settings.js";
import { table } from "../ui/table.js";
import { arranger } from "./arrange.js";
import { recordBrowser } from "./records.js";
import { sendRecord } from "./send.js";
import { topicState } from "./topics.js";

const TABS = ["records", "partitions", "settings"];
const REFRESH_MILLIS = 3000;

/** @param {Place} place */
export function topicPage(place) {
  const { name, signal } = place;
  const tab = TABS.includes(place.tab) ? place.tab : TABS[0];
  const [badges, actions] = [h("span", { class: "row" }), h("span", { class: "row" })];
  const [summary, body] = [h("div", { class: "stack" }), h("div")];
  const refresh = () => content.refresh();
  /** @type {Topic} */
  let topic;
  /** @type {{element: HTMLElement, show?: (topic: Topic) => void, sent?: () => void}} */
  let view;

  function open() {
    if (tab === "records") return recordBrowser(place, topic.partitions.length);
    if (tab === "partitions") return partitionsPanel(() => topic, refresh);
    const settings = settingsPanel("topic", name, refresh);
    return { element: settings.element, show: () => settings.show(topic.settings) };
  }

  function sent() {
    view.sent?.();
    refresh();
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    topic = await call("topic", { name }, signal);
    const { partitions, internal } = topic;
    const offline = partitions.filter((it) => it.leader === null).length;
    const lacking = partitions.filter((it) => it.in_sync.length < it.replicas.length).length;
    update(
      badges,
      topicState(offline, lacking),
      internal && badge("plain", "Internal"),
      topic.view && badge("info", "View"),
    );
    update(
      actions,
      !internal && button("Delete", () => remove(name)),
      !internal && !topic.view && button("Send a record", () => sendRecord(topic, sent), "primary"),
    );
    update(summary, topic.view && viewNotice(topic.view), figuresOf(topic));
    view ??= open();
    if (!body.firstChild) body.append(view.element);
    view.show?.(topic);
  }

  const menu = h(
    "nav",
    { class: "tabs", "aria-label": "Topic" },
    tabs(TABS, tab, (tab) => addressOf("topic", name, tab)),
  );
  const content = live(signal, REFRESH_MILLIS, load, summary, body);
  return [
    heading(name, { above: h("a", { href: "#/topics" }, "Topics"), beside: badges, actions }),
    menu,
    content.element,
  ];
}

/** @param {View} view */
function viewNotice({ source, tags, source_deleted }) {
  const tagged = [" that are tagged ", h("code", {}, tags)];
  return source_deleted
    ? notice("warn", [`This view holds records of ${source}`, tagged, ". That topic was deleted, so it gains no more."])
    : notice("info", [
        "The cluster fills this read-only view with the records of ",
        linkTo("topic", source),
        tagged,
        ".",
      ]);
}

/** @param {Partition} partition */
const recordsIn = ({ start_offset: start, end_offset: end }) => (start === null || end === null ? null : end - start);

/** @param {Topic} topic */
function figuresOf({ partitions, settings, replicas, policy }) {
  const counts = partitions.map(recordsIn);
  const isCompacted = valueOf(settings, "cleanup.policy") === "compact";
  const retention = isCompacted ? "Compacted" : inWords("retention.ms", valueOf(settings, "retention.ms"));
  return figures([
    ["Records", counts.includes(null) ? UNKNOWN : number(sum(counts.map(Number)))],
    ["Partitions", number(partitions.length)],
    ["Replicas", replicas ?? partitions[0].replicas.length],
    ["Retention", retention ?? UNKNOWN],
    ["Policy", policy ? h("a", { href: "#/policies" }, policy) : UNKNOWN],
  ]);
}

/**
 * @param {() => Topic} topic
 * @param {() => unknown} refresh
 */
function partitionsPanel(topic, refresh) {
  /** @param {Partition} it */
  const replicas = (it) =>
    it.replicas.map((node) => (it.in_sync.includes(node) ? badge("plain", node) : badge("warn", `${node} behind`)));
  /** @param {Partition} it */
  const browse = (it) => `${addressOf("topic", topic().name, "records")}?partition=${it.partition}`;
  /** @type {ReturnType<typeof table<Partition>>} */
  const rows = table([
    ["Partition", (it) => h("a", { href: browse(it) }, it.partition)],
    ["Leader", (it) => it.leader ?? badge("bad", "None")],
    ["Replicas", replicas],
    ["Start offset", (it) => number(it.start_offset), "number minor"],
    ["End offset", (it) => number(it.end_offset), "number minor"],
    ["Records", (it) => number(recordsIn(it)), "number"],
  ]);
  const actions = [
    button("Add partitions", () => grow(topic(), refresh)),
    button("Change replicas", () => copy(topic(), refresh)),
  ];
  return {
    element: panel("Partitions", rows.element, h("div", { class: "row" }, actions)),
    show: () => rows.show(topic().partitions),
  };
}

/**
 * @param {Topic} topic
 * @param {() => unknown} refresh
 */
function grow({ name, partitions }, refresh) {
  const least = partitions.length + 1;
  const hint = "Keys will map to other partitions than before, and the count cannot be lowered again.";
  const count = input("Partitions in all", { type: "number", min: least, value: least, required: true }, hint);
  const submit = () => call("grow-topic", { name, partitions: count.control.valueAsNumber }).then(() => void refresh());
  dialog({ title: `Add partitions to ${name}`, body: count.element, action: "Add", submit });
}

/**
 * @param {Topic} topic
 * @param {() => unknown} refresh
 */
function copy({ name, partitions }, refresh) {
  const count = input("Replicas", { type: "number", min: 1, value: partitions[0].replicas.length, required: true });
  const order = () => ({ set_replicas: { topic: name, replicas: count.control.valueAsNumber } });
  const { warning, submit } = arranger(order, "The cluster is moving the replicas.", refresh);
  dialog({ title: `Change the replicas of ${name}`, body: [count.element, warning], action: "Change", submit });
}

/** @param {string} name */
function remove(name) {
  const typed = input("Type its name to confirm", { required: true });
  async function submit() {
    if (typed.control.value !== name) throw new Error("That is not the topic's name.");
    await call("delete-topic", { name });
    toast(`Deleted topic ${name}.`);
    location.hash = "#/topics";
  }
  const body = [h("p", {}, "This deletes the topic and every record in it, and cannot be undone."), typed.element];
  dialog({ title: `Delete ${name}?`, body, action: "Delete", isDangerous: true, submit });
}
