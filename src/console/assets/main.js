// Starts the console: the login if there is need of one, and then the page that the address names.

import { call, logIn } from "./api.js";
import { h } from "./dom.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { policiesPage } from "./pages/policies.js";
import { quotasPage } from "./pages/quotas.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { here } from "./places.js";
import { applyTheme, shell } from "./shell.js";
import { empty, failure } from "./ui/parts.js";

/** @type {Map<string, (place: Place) => Child>} */
const PAGES = new Map([
  ["overview", overviewPage],
  ["topics", topicsPage],
  ["topic", topicPage],
  ["groups", groupsPage],
  ["group", groupPage],
  ["policies", policiesPage],
  ["quotas", quotasPage],
]);
const RETRY_MILLIS = 2000;

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let visit = new AbortController();
/** @type {ReturnType<typeof shell> | null} */
let frame = null;

function leave() {
  visit.abort();
  visit = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  return visit.signal;
}

async function start() {
  const signal = leave();
  frame = null;
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) history.replaceState(null, "", "#/");
  const refusal = token && (await logIn("", token).catch((error) => error));
  try {
    const session = await call("session", {}, signal);
    frame = session.inside && shell(session.inside, session.asks_for !== "nothing");
    app.replaceChildren(frame?.element ?? loginPage(session.asks_for, refusal, start));
    if (frame) route();
    else app.querySelector(/** @type {"input"} */ ("input[required]"))?.focus();
  } catch (error) {
    if (signal.aborted) return;
    app.replaceChildren(h("main", { class: "login" }, failure(error)));
    setTimeout(start, RETRY_MILLIS);
  }
}

function route() {
  if (location.hash.startsWith("#token=")) return start();
  if (!frame) return;
  const { page: named, ...place } = here();
  const page = named || frame.home;
  const signal = leave();
  const content = PAGES.get(page)?.({ ...place, signal });
  frame.show(page, content ?? empty("There is no such page", "Choose one from the menu."));
}

applyTheme();
addEventListener("hashchange", route);
addEventListener("session", start);
addEventListener("keydown", (event) => {
  const search = document.querySelector(/** @type {"input"} */ ("input[type=search]"));
  if (event.key === "/" && search && !document.activeElement?.matches("input, textarea, select, dialog *")) {
    event.preventDefault();
    search.focus();
  }
});
start();
