// The list of groups.

import { call } from "../api.js";
import { UNKNOWN, capitalised, number } from "../format.js";
import { linkTo } from "../places.js";
import { listing } from "../ui/listing.js";
import { badge, empty, heading } from "../ui/parts.js";

/** @param {Place} place */
export function groupsPage(place) {
  const groups = listing(place, {
    nouns: "groups",
    load: (wanted, signal) => call("groups", wanted, signal),
    columns: [
      ["Group", (group) => linkTo("group", group.name), "wrap"],
      ["State", (group) => [groupState(group.state), group.offline && badge("bad", `${group.offline.length} offline`)]],
      ["Type", (group) => capitalised(group.type), "minor"],
      ["Members", (group) => number(group.members), "number minor"],
      ["Lag", (group) => number(group.lag), "number"],
    ],
    none: () => empty("No groups yet", "A group appears when a consumer joins it or commits an offset."),
  });
  return [heading("Groups", {}), groups.element];
}

/** @param {string | null} state as Kafka spells it */
export function groupState(state) {
  if (state === null) return UNKNOWN;
  if (state === "Stable") return badge("good", state);
  return state === "Empty" ? badge("plain", "No members") : badge("warn", "Rebalancing");
}
