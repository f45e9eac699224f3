// Decides when an open page is fetched again: when an issue has changed, and now and then for the
// sake of its times and runs. A hidden tab asks for nothing.

import { all, byId, one } from "./dom.js";
import { hasTypedText } from "./drafts.js";
import { fetchChanges, fetchPage, SignedOut } from "./fetching.js";
import { isAway } from "./live/attention.js";
import { startNews, tellNews } from "./live/news.js";
import { showNotice } from "./live/notices.js";
import { steadily } from "./live/steadying.js";
import { redraw } from "./redrawing.js";

const POLL_MS = 1000;
const REFRESH_MS = 15000;
const RETRY_MS = 3000;
// In a storm of changes, a tab may fetch its page ten times in a row, and then every three seconds.
const STORM_GAP_MS = 3000;
const STORM_BURST = 10;
// A page that is slow to draw is fetched less often, and keeps the server busy for at most a fifth.
const STORM_SHARE = 1 / 5;
// How long news of an issue waits for the page, which may show that issue itself.
const NEWS_WAITS_MS = 400;
// A change is dated a little before it is committed, and so before a page could show it.
const COMMIT_SECONDS = 3;

let stamp = null;
let isOutdated = false;
let dueAt = Date.now() + REFRESH_MS;
let paidUntil = 0;
let isFetching = false;
// After Back, the person expects a current list, so its rows may move even under the pointer.
let hasComeBack = false;
// Counts requests that change the page, so that a slow refresh never undoes a later action.
let latest = 0;
let actions = 0;

const wait = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Runs `action`, an async function that changes something and redraws, with no refresh meanwhile.
export async function withoutRefreshing(action) {
  actions++;
  latest++;
  try {
    return await action();
  } finally {
    actions--;
    // A refusal may mean that this page, or the token in its forms, is out of date.
    isOutdated = true;
  }
}

async function refresh() {
  const source = one("[data-refresh]");
  if (document.hidden || !source) return;
  isOutdated = isFetching || actions > 0;
  if (isOutdated) return;
  const [turn, began] = [latest, Date.now()];
  isFetching = true;
  dueAt = began + REFRESH_MS;
  try {
    const [response, page] = await fetchPage(source.dataset.refresh || location.href);
    showNotice("offline", !response.ok);
    if (turn !== latest) isOutdated = true;
    else if (response.ok) redraw(page, { asked: hasComeBack });
    hasComeBack = false;
  } catch (error) {
    showNotice("offline", !(error instanceof SignedOut));
    dueAt = Date.now() + RETRY_MS;
  } finally {
    isFetching = false;
    paidUntil = Math.max(paidUntil, began) + Math.max(STORM_GAP_MS, (Date.now() - began) / STORM_SHARE);
  }
}

function refreshIfDue() {
  const mayAfford = paidUntil - Date.now() < STORM_GAP_MS * STORM_BURST;
  if (!isFetching && (Date.now() >= dueAt || (isOutdated && mayAfford))) return refresh();
}

async function lookForChanges() {
  const changes = await fetchChanges();
  const pageAge = performance.now() / 1000;
  // The first stamp has nothing to be compared with, so its age says whether the page may lack it.
  const isNew = stamp === null ? changes.age < pageAge + COMMIT_SECONDS : changes.stamp !== stamp;
  stamp = changes.stamp;
  if (isNew && stamp) isOutdated = true;
  showNotice("signed-out", false);
  await Promise.race([refreshIfDue(), wait(NEWS_WAITS_MS)]);
  tellNews(changes.opened.filter(({ age }) => age < pageAge));
}

async function watch() {
  for (;;) {
    const pause = wait(POLL_MS);
    try {
      if (!document.hidden) await lookForChanges();
    } catch (error) {
      // Whether the page itself can be fetched decides if Truant is said not to answer.
      if (!(error instanceof SignedOut)) await refresh();
      // A signed-out page is not left on an unattended screen, unless leaving would lose text.
      else if (isAway() && one("[data-refresh]") && !hasTypedText(document)) location.reload();
      isOutdated = true;
      await wait(RETRY_MS);
    }
    await pause;
  }
}

async function load(region) {
  region.ariaBusy = "true";
  try {
    const [, page] = await fetchPage(region.dataset.load);
    steadily(() => region.replaceChildren(...page.getElementById(region.id).childNodes));
  } catch {
    // The region keeps its link to the page that it is taken from.
  }
  region.ariaBusy = "false";
}

export function startRefreshing() {
  if (!byId("floating")) return;
  document.addEventListener("visibilitychange", () => refresh());
  // Pages forbid caching, but a browser may still keep one alive for its Back button.
  addEventListener("pageshow", ({ persisted }) => {
    hasComeBack = persisted;
    if (persisted) refresh();
  });
  all("[data-load]").forEach(load);
  startNews();
  watch();
}
