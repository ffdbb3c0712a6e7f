// The records that a share group has given up, and giving them back to it.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { counted } from "../format.js";
import { addressOf, linkTo } from "../places.js";
import { dialog } from "../ui/dialog.js";
import { finder } from "../ui/finder.js";
import { live } from "../ui/live.js";
import { badge, button, empty, failure, muted, notice, toast } from "../ui/parts.js";
import { headerOf } from "../ui/record.js";
import { valueOf } from "../ui/settings.js";

const TOPIC_SETTING = "errors.deadletterqueue.topic.name";
const HEADER_PREFIX = "__dlq.errors.";
const REFRESH_MILLIS = 10_000;

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function deadLetters(name, signal) {
  const results = finder(signal, "Record given up", origin);
  const [header, unset] = [h("header", { class: "row" }), h("div", { class: "panel" })];
  const letters = h("section", { class: "panel" }, header, results.elements);
  /** @type {string | null} */
  let shown = null;

  /** @param {string} topic */
  function find(topic) {
    const none = () => empty("No dead letters", "The group has given up no record.");
    results.find({ topic, header: [`${HEADER_PREFIX}group`, name] }, { since: {} }, none);
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const topic = valueOf(await call("group-settings", { name }, signal), TOPIC_SETTING);
    [letters.hidden, unset.hidden] = [!topic, Boolean(topic)];
    if (topic && topic !== shown) {
      const actions = h(
        "div",
        { class: "row" },
        button("Refresh", () => find(topic)),
        button("Redrive", () => redrive(name)),
      );
      header.replaceChildren(h("h2", {}, "Dead letters in ", linkTo("topic", topic)), actions);
      find(topic);
    }
    shown = topic;
  }

  const settings = h("a", { href: addressOf("group", name, "settings") }, "the group's settings");
  const advice = [
    "Records that it gives up are dropped. To keep them, set ",
    h("code", {}, TOPIC_SETTING),
    " in ",
    settings,
    ".",
  ];
  unset.append(empty("This group has no dead-letter topic", advice));
  return live(signal, REFRESH_MILLIS, load, letters, unset);
}

/** @param {Found} letter */
function origin(letter) {
  /** @param {string} name */
  const field = (name) => headerOf(letter, HEADER_PREFIX + name);
  const reason = field("message")?.includes("rejected") ? "Rejected" : `Failed ${field("delivery.count")} times`;
  return [badge("warn", reason), field("topic"), muted(` partition ${field("partition")}, offset ${field("offset")}`)];
}

/** @param {string} name */
function redrive(name) {
  const count = h("div", { role: "status" }, notice("plain", "Counting the letters…"));

  async function submit() {
    const { records, is_full } = await call("redrive", { name, dry_run: false });
    const done = `Gave ${counted(records, "record")} back to the group.`;
    if (is_full)
      throw new Error(`${done} It can keep no more unfinished records. Redrive again once its lag has fallen.`);
    toast(done);
  }

  const text = "Each record is delivered again, to this group only. The letters stay, and none is redriven twice.";
  const { go } = dialog({ title: `Redrive ${name}`, body: [h("p", {}, text), count], action: "Redrive", submit });
  go.disabled = true;
  call("redrive", { name, dry_run: true }).then(
    ({ records, gone }) => {
      const lost = gone > 0 && `The records of ${counted(gone, "letter")} are no longer in their topics.`;
      update(count, notice(lost ? "warn" : "info", `${counted(records, "record")} would come back.`, lost));
      go.disabled = records === 0;
    },
    (error) => update(count, failure(error)),
  );
}
