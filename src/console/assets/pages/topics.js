// The list of topics, and creating one.

import { call } from "../api.js";
import { number } from "../format.js";
import { addressOf, linkTo } from "../places.js";
import { dialog } from "../ui/dialog.js";
import { input, numberIn, pairsIn, sideBySide, textarea } from "../ui/fields.js";
import { listing } from "../ui/listing.js";
import { badge, button, empty, heading, toast } from "../ui/parts.js";

/** @param {Place} place */
export function topicsPage(place) {
  const topics = listing(place, {
    nouns: "topics",
    hasInternal: true,
    load: (wanted, signal) => call("topics", wanted, signal),
    columns: [
      ["Topic", name, "wrap"],
      ["State", (topic) => topicState(topic.offline, topic.under_replicated)],
      ["Partitions", (topic) => number(topic.partitions), "number minor"],
      ["Replicas", (topic) => topic.replicas, "number minor"],
      ["Records", (topic) => number(topic.records), "number"],
    ],
    none: () => empty("No topics yet", "Create one here, or produce to it from any Kafka client."),
  });
  return [heading("Topics", { actions: button("Create topic", create, "primary") }), topics.element];
}

/**
 * @param {number} offline
 * @param {number} underReplicated
 */
export function topicState(offline, underReplicated) {
  if (offline) return badge("bad", `${number(offline)} offline`);
  return underReplicated ? badge("warn", `${number(underReplicated)} out of sync`) : badge("good", "Healthy");
}

/** @param {TopicSummary} topic */
const name = (topic) => [
  linkTo("topic", topic.name),
  topic.internal && badge("plain", "Internal"),
  topic.view && badge("info", `View of ${topic.view.source}`),
];

function create() {
  const name = input("Name", { required: true }, "Letters, digits, dots, dashes and underscores.");
  const partitions = input("Partitions", { type: "number", min: 1, max: 2 ** 31 - 1, placeholder: "Default" });
  const replicas = input("Replicas", { type: "number", min: 1, max: 2 ** 15 - 1, placeholder: "Default" });
  const settings = textarea("Settings", { rows: 3, placeholder: "retention.ms=86400000" }, "NAME=VALUE on each line.");

  async function submit() {
    const topic = name.control.value.trim();
    const configs = pairsIn(settings);
    await call("create-topic", {
      name: topic,
      partitions: numberIn(partitions),
      replicas: numberIn(replicas),
      configs,
    });
    toast(`Created topic ${topic}.`);
    location.hash = addressOf("topic", topic);
  }
  const body = [name.element, sideBySide(partitions, replicas), settings.element];
  dialog({ title: "Create a topic", body, action: "Create", submit });
}
