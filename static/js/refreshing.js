// Decides when an open page is fetched again.

import { all, byId, one } from "./dom.js";
import { fetchPage } from "./fetching.js";
import { redraw } from "./redrawing.js";

const REFRESH_MS = 15000;

// Counts requests that change the page, so that a slow refresh never undoes a later action.
let latest = 0;
let acting = false;

// Runs `action`, an async function that changes something and redraws, with no refresh meanwhile.
export async function withoutRefreshing(action) {
  acting = true;
  latest++;
  try {
    return await action();
  } finally {
    acting = false;
  }
}

const inUse = () =>
  acting || one(":popover-open") || !getSelection().isCollapsed || one("[data-live] :active");

async function refresh() {
  if (document.hidden || inUse() || !one("[data-refresh]")) return;
  const turn = ++latest;
  try {
    const [response, page] = await fetchPage(one("[data-refresh]").dataset.refresh || location.href);
    byId("offline").hidden = response.ok;
    if (response.ok && turn === latest && !inUse()) redraw(page);
  } catch {
    byId("offline").hidden = false;
  }
}

async function load(region) {
  region.ariaBusy = "true";
  try {
    const [, page] = await fetchPage(region.dataset.load);
    region.replaceChildren(...page.getElementById(region.id).childNodes);
  } catch {
    // The region keeps its link to the page that it is taken from.
  }
  region.ariaBusy = "false";
}

export function startRefreshing() {
  document.addEventListener("visibilitychange", refresh);
  setInterval(refresh, REFRESH_MS);
  all("[data-load]").forEach(load);
}
