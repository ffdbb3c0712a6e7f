// Replication policies, and the moves that they cause.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { UNKNOWN, capitalised, number } from "../format.js";
import { linkTo } from "../places.js";
import { dialog } from "../ui/dialog.js";
import { input, onlyFor, select, sideBySide } from "../ui/fields.js";
import { live } from "../ui/live.js";
import { badge, button, empty, heading, panel, prose, rowButton } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { arranger } from "./arrange.js";

const REFRESH_MILLIS = 3000;

/** @param {Place} place */
export function policiesPage({ signal }) {
  const refresh = () => content.refresh();
  /** @param {Policy} it */
  const actions = (it) => [
    it.waiting > 0 && rowButton("Sync", it.name, () => sync(it, refresh)),
    rowButton("Edit", it.name, () => edit(it, refresh)),
    rowButton("Clear", it.name, () => clear(it, refresh)),
  ];
  /** @type {ReturnType<typeof table<Policy>>} */
  const policies = table([
    ["Policy", (it) => it.name],
    ["Pattern", (it) => it.pattern, "mono wrap"],
    [
      "Replicas",
      (it) => (it.nodes ? `On nodes ${it.nodes.join(", ")}` : it.replicas === "all" ? "On every node" : it.replicas),
    ],
    [
      "Sync",
      (it) => [capitalised(it.sync), it.waiting > 0 && [" ", badge("warn", `${number(it.waiting)} waiting`)]],
      "minor",
    ],
    ["Priority", (it) => it.priority, "number minor"],
    ["Topics", (it) => number(it.topics), "number minor"],
    ["Actions", actions, "actions"],
  ]);
  /** @type {ReturnType<typeof table<Move>>} */
  const moves = table([
    ["Topic", (it) => linkTo("topic", it.topic), "wrap"],
    ["Partition", (it) => it.partition],
    ["To nodes", (it) => it.adding.join(", ") || UNKNOWN],
    ["From nodes", (it) => it.removing.join(", ") || UNKNOWN],
  ]);
  const summary = h("p", { class: "padded muted" });

  /** @param {AbortSignal} signal */
  async function load(signal) {
    const found = await call("policies", {}, signal);
    policies.show(
      found.policies,
      empty("No policies yet", "Without one, each topic keeps the replica count that it was created with."),
    );
    moves.show(found.moves);
    update(summary, prose(`${found.summary}.`));
  }

  const panels = [h("section", { class: "panel" }, policies.element), panel("Moves", [summary, moves.element])];
  const content = live(signal, REFRESH_MILLIS, load, panels);
  const below = "A policy decides the replicas of every topic that matches it, now and later.";
  return [
    heading("Policies", { below, actions: button("New policy", () => edit(null, refresh), "primary") }),
    content.element,
  ];
}

/**
 * @param {Policy | null} old
 * @param {() => unknown} refresh
 */
function edit(old, refresh) {
  const name = input("Name", { required: true, value: old?.name, disabled: Boolean(old) });
  const hint = "A regular expression, which may match anywhere in a topic's name.";
  const pattern = input(
    "Pattern",
    { required: true, class: "mono", value: old?.pattern, placeholder: "^orders\\." },
    hint,
  );
  const kind = select(
    "Keep replicas",
    [
      ["count", "On a number of nodes"],
      ["all", "On every node"],
      ["nodes", "On these nodes"],
    ],
    old?.nodes ? "nodes" : old?.replicas === "all" ? "all" : "count",
  );
  const count = input("Number", {
    type: "number",
    min: 1,
    max: 65535,
    required: true,
    value: Number(old?.replicas) || 3,
  });
  const ids = {
    required: true,
    pattern: "\\s*\\d+([\\s,]+\\d+)*\\s*",
    placeholder: "1, 2, 3",
    value: old?.nodes?.join(", "),
  };
  const nodes = input("Node ids", ids);
  const mode = select(
    "Make copies",
    [
      ["automatic", "At once"],
      ["manual", "When I sync"],
    ],
    old?.sync,
  );
  const priority = input(
    "Priority",
    { type: "number", required: true, value: old?.priority ?? 0 },
    "The highest match decides.",
  );
  onlyFor(kind, ["count"], count);
  onlyFor(kind, ["nodes"], nodes);

  function replicas() {
    if (kind.control.value === "nodes") return { nodes: nodes.control.value.match(/\d+/g)?.map(Number) };
    return kind.control.value === "all" ? "all" : { count: count.control.valueAsNumber };
  }

  const order = () => ({
    set_policy: {
      name: name.control.value.trim(),
      pattern: pattern.control.value,
      replicas: replicas(),
      sync: mode.control.value,
      priority: priority.control.valueAsNumber,
    },
  });
  const { warning, submit } = arranger(order, "Saved the policy.", refresh);
  const body = [name.element, pattern.element, sideBySide(kind, count, nodes), sideBySide(mode, priority), warning];
  dialog({ title: old ? `Edit ${old.name}` : "New policy", body, action: "Save", submit });
}

/**
 * @param {Policy} policy
 * @param {() => unknown} refresh
 */
function clear({ name }, refresh) {
  const { warning, submit } = arranger(() => ({ clear_policy: name }), `Cleared policy ${name}.`, refresh);
  const body = [
    h("p", {}, "Its topics will follow the next policy that matches, or have their own count again."),
    warning,
  ];
  dialog({ title: `Clear ${name}?`, body, action: "Clear", isDangerous: true, submit });
}

/**
 * @param {Policy} policy
 * @param {() => unknown} refresh
 */
function sync({ name }, refresh) {
  const { warning, submit } = arranger(() => ({ sync: name }), "The copies have begun.", refresh);
  const body = [h("p", {}, "This begins the copies that the policy has planned."), warning];
  dialog({ title: `Sync ${name}?`, body, action: "Sync", submit });
}
