// Line drawings on a grid of 24.

import { svg } from "../dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18z";

const PATHS = {
  overview: "M3 13h4l3-8 4 14 3-6h4",
  topics: "M4 6h16M4 12h11M4 18h14",
  groups: "M9 4a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7zM3 20a6 5.5 0 0 1 12 0M16 5a3 3 0 0 1 0 6M18 15q3 1.5 3 5",
  policies: "M9 9h11v11H9zM5 15H4V4h11v1",
  quotas: "M4.5 19a9 9 0 1 1 15 0M12 14l4-5",
  theme: `${RING}M12 3v18M12 9l5-4M12 14l8-6M12 19l9-7`,
  leave: "M10 4H5v16h5M11 12h10M17 8l4 4-4 4",
  good: `${RING}M8 12.5l3 3 5-6.5`,
  warn: "M12 3.5 22 20H2zM12 10v4M12 17v.1",
  bad: `${RING}M12 7.5V13M12 16.5v.1`,
  info: `${RING}M12 11v5.5M12 7.5v.1`,
  plain: `${RING}M12 7v5l3 2`,
};

/** @param {keyof typeof PATHS} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
