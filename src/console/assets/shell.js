// The frame around every page: the menu, the user and the theme.

import { logOut } from "./api.js";
import { h, update } from "./dom.js";
import { capitalised } from "./format.js";
import { icon } from "./ui/icons.js";
import { brand, button } from "./ui/parts.js";

const THEME = "klamm.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

/** Switching back to what the system prefers follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}

/**
 * @param {NonNullable<Session["inside"]>} inside
 * @param {boolean} mayLogOut
 */
export function shell({ user, node, version, may_describe_cluster }, mayLogOut) {
  /** @type {Parameters<typeof icon>[0][]} */
  const sections = may_describe_cluster
    ? ["overview", "topics", "groups", "policies", "quotas"]
    : ["topics", "groups", "quotas"];
  const menu = h("nav", { "aria-label": "Sections" });
  const main = h("main", { class: "stack", tabindex: -1 });
  /** @type {(label: string, name: Parameters<typeof icon>[0], click: () => unknown) => Child} */
  const tool = (label, name, click) =>
    h("button", { class: "quiet", title: label, "aria-label": label, click }, icon(name));
  const account = h(
    "div",
    { class: "account" },
    h("div", {}, h("p", {}, user), h("p", { class: "muted" }, `Node ${node} · v${version}`)),
    tool("Switch between light and dark", "theme", switchTheme),
    mayLogOut && tool("Log out", "leave", logOut),
  );
  const element = h(
    "div",
    { class: "shell" },
    button("Skip to the content", () => main.focus(), "skip"),
    h("aside", { class: "sidebar" }, brand(), menu, account),
    main,
  );

  /**
   * @param {string} page
   * @param {Child} content
   */
  function show(page, content) {
    /** @param {(typeof sections)[0]} name */
    const link = (name) => {
      const current = [page, `${page}s`].includes(name) && "page";
      return h("a", { href: `#/${name}`, "aria-current": current }, icon(name), capitalised(name));
    };
    const wasOnTab = document.activeElement?.matches(".tabs a");
    update(menu, sections.map(link));
    main.replaceChildren(h("div", { class: "stack" }, content));
    document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · Klamm`;
    const tab = main.querySelector(/** @type {"a"} */ (".tabs [aria-current]"));
    ((wasOnTab && tab) || main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  return { element, show, home: sections[0] };
}
