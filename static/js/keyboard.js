// The keyboard shortcuts.

import { aimAt } from "./actions.js";
import { byId, one } from "./dom.js";
import { remember } from "./preferences.js";
import { currentRow, rows, selected } from "./selection.js";

function move(step) {
  const list = rows();
  const next = list[currentRow() ? list.indexOf(currentRow()) + step : 0];
  if (next) one("a", next).focus();
}

function press(id) {
  aimAt(selected().length ? null : currentRow());
  byId(id)?.click();
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  x: () => currentRow() && one("[name=issue]", currentRow())?.click(),
  a: () => press("acknowledge"),
  u: () => press("unacknowledge"),
  o: () => press("assign-menu"),
  e: () => press("resolve"),
  i: () => press("ignore"),
  s: () => press("snooze-menu"),
  r: () => press("reopen"),
  z: () => byId("undo")?.click(),
  "/": () => one("[name=q]")?.focus(),
  "?": () => byId("shortcuts").togglePopover(),
};
const shortcutsOff = () => document.cookie.split("; ").includes("shortcuts=false");

function onKey(event) {
  if (event.key === "Enter" && event.target.matches("[data-row] [name=issue]")) {
    event.preventDefault();
    return one("a", currentRow()).click();
  }
  const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
  const chord = event.ctrlKey || event.metaKey || event.altKey;
  const held = event.repeat && !"jk".includes(event.key);
  if (!KEYS[event.key] || typing || chord || held || !byId("shortcuts")) return;
  if (shortcutsOff() || one("#triage :popover-open")) return;
  event.preventDefault();
  KEYS[event.key]();
}

export function startKeyboard() {
  document.addEventListener("keydown", onKey);
  const choice = byId("use-shortcuts");
  if (!choice) return;
  choice.checked = !shortcutsOff();
  choice.addEventListener("change", () => remember("shortcuts", choice.checked));
}
