// One group: why it is behind, its partitions, its members, its dead letters and its settings.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, duration, number, sum } from "../format.js";
import { addressOf, linkTo } from "../places.js";
import { dialog } from "../ui/dialog.js";
import { live } from "../ui/live.js";
import { badge, button, empty, figures, heading, muted, notice, panel, prose, tabs, toast } from "../ui/parts.js";
import { settingsPanel } from "../ui/settings.js";
import { table } from "../ui/table.js";
import { deadLetters } from "./dead-letters.js";
import { groupState } from "./groups.js";
import { resetOffsets } from "./reset.js";

const REFRESH_MILLIS = 3000;

/** @param {Group} group */
const isShare = (group) => group.protocol_type === "share";

/** @param {Place} place */
export function groupPage({ name, tab: wanted, signal }) {
  const tab = ["dead-letters", "settings"].includes(wanted) ? wanted : "progress";
  const [badges, actions] = [h("span", { class: "row" }), h("span", { class: "row" })];
  const [menu, summary, body] = [h("nav", { class: "tabs", "aria-label": "Group" }), h("div"), h("div")];
  /** @type {Group} */
  let group;
  /** @type {{element: HTMLElement, show?: (group: Group) => void, refresh?: () => unknown}} */
  let view;

  function refresh() {
    content.refresh();
    view.refresh?.();
  }

  function open() {
    if (tab === "progress") return progress(group, signal);
    if (tab === "dead-letters") return deadLetters(name, signal);
    const settings = settingsPanel("group", name, refresh);
    /** @param {AbortSignal} signal */
    const load = (signal) => call("group-settings", { name }, signal).then(settings.show);
    return live(signal, REFRESH_MILLIS, load, settings.element);
  }

  /** @param {boolean} hasDeadLetters */
  function showTabs(hasDeadLetters) {
    const names = ["progress", ...(hasDeadLetters ? ["dead-letters"] : []), "settings"];
    update(
      menu,
      tabs(names, tab, (tab) => addressOf("group", name, tab)),
    );
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    group = await call("group", { name }, signal);
    showTabs(isShare(group));
    update(badges, groupState(group.state), isShare(group) && badge("info", "Share group"));
    update(
      actions,
      button("Delete", () => remove(name)),
      button("Reset offsets", () => resetOffsets(group, refresh), "primary"),
    );
    update(summary, figuresOf(group));
    view ??= open();
    if (!body.firstChild) body.append(view.element);
    view.show?.(group);
  }

  showTabs(tab === "dead-letters");
  const content = live(signal, REFRESH_MILLIS, load, summary, body);
  return [
    heading(name, { above: h("a", { href: "#/groups" }, "Groups"), beside: badges, actions }),
    menu,
    content.element,
  ];
}

/** @param {Group} group */
function figuresOf(group) {
  const { lag, members, partitions } = group;
  /** @type {[string, Child][]} */
  const own = isShare(group)
    ? [["Waiting for a retry", number(sum(partitions.map((it) => it.held ?? 0)))]]
    : [
        ["Oldest unread", lag ? duration(group.lag_seconds) : UNKNOWN],
        ["Assignor", group.assignor || UNKNOWN],
      ];
  return figures([
    ["Lag", number(lag)],
    ...own,
    ["Members", number(members.length)],
    ["Partitions", number(partitions.length)],
  ]);
}

/** @type {import("../ui/table.js").Column<Backlog>[]} */
const CONSUMER_COLUMNS = [
  ["Client", (it) => it.owner?.client_id ?? UNKNOWN, "wrap minor"],
  ["Committed", (it) => number(it.committed_offset), "number minor"],
  ["End", (it) => number(it.end_offset), "number minor"],
  ["Oldest unread", (it) => (it.lag ? duration(it.lag_seconds) : UNKNOWN), "number minor"],
];

/** @type {import("../ui/table.js").Column<Backlog>[]} */
const SHARE_COLUMNS = [
  ["Finished up to", (it) => number(it.start_offset), "number minor"],
  ["Waiting for a retry", (it) => number(it.held), "number minor"],
  ["Letters to write", (it) => number(it.dead), "number minor"],
];

/**
 * @param {Group} first
 * @param {AbortSignal} signal
 */
function progress(first, signal) {
  /** @type {ReturnType<typeof table<Backlog>>} */
  const partitions = table([
    ["Topic", (it) => linkTo("topic", it.topic), "wrap"],
    ["Partition", (it) => it.partition],
    ...(isShare(first) ? SHARE_COLUMNS : CONSUMER_COLUMNS),
    ["Lag", (it) => (it.start_offset === null ? badge("bad", "Offline") : number(it.lag)), "number"],
  ]);
  /** @type {ReturnType<typeof table<Member>>} */
  const members = table([
    ["Client", (it) => it.client_id, "wrap"],
    ["Host", (it) => it.host, "mono minor"],
    ["Member", (it) => [it.member_id, it.instance_id && badge("plain", it.instance_id)], "mono wrap minor"],
    ["Assigned", assignment, "wrap"],
  ]);
  const findings = isShare(first) ? null : diagnosis(first, signal);
  const panels = [panel("Partitions", partitions.element), panel("Members", members.element)];

  /** @param {Group} group */
  function show(group) {
    partitions.show(group.partitions, empty("No offsets", "The group has not begun to read a topic."));
    members.show(group.members, empty("No members", "No consumer is in this group now."));
  }
  return { element: h("div", { class: "stack" }, findings?.element, panels), show, refresh: findings?.refresh };
}

/**
 * Shows what one look can tell, until the node has watched the group for some seconds.
 * @param {Group} first
 * @param {AbortSignal} signal
 */
function diagnosis(first, signal) {
  const element = h("div", { class: "stack", role: "status" });

  /**
   * @param {Group} group
   * @param {Child} otherwise
   */
  function show({ findings = [] }, otherwise) {
    const notices = findings.map((it) => notice("warn", h("strong", {}, it.message), prose(it.advice)));
    update(element, notices.length ? notices : otherwise);
  }

  /** @param {AbortSignal} signal */
  const load = (signal) =>
    call("group", { name: first.name, watch: true }, signal).then(
      (group) => show(group, notice("good", "No findings.")),
      (error) => signal.aborted || update(element, notice("plain", `No findings for now: ${error.message}.`)),
    );
  show(first, notice("plain", "Watching the backlog for a few seconds…"));
  return { element, refresh: live(signal, REFRESH_MILLIS, load).refresh };
}

/** @param {Member} member */
function assignment({ partitions }) {
  const topics = [...Map.groupBy(partitions, (it) => it.topic)];
  const lines = topics.map(([topic, own]) => h("div", {}, topic, " ", muted(own.map((it) => it.partition).join(", "))));
  return lines.length ? lines : muted("Nothing");
}

/** @param {string} name */
function remove(name) {
  async function submit() {
    await call("delete-group", { name });
    toast(`Deleted group ${name}.`);
    location.hash = "#/groups";
  }
  const body = h("p", {}, "This deletes the group and every offset that it has committed.");
  dialog({ title: `Delete ${name}?`, body, action: "Delete", isDangerous: true, submit });
}
