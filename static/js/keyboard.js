// The keyboard shortcuts.

import { undoLatest } from "./actions.js";
import { byId, one } from "./dom.js";
import { remember } from "./preferences.js";
import { currentRow, hasSelection, isGone, move } from "./selection.js";
import { complain } from "./toasts.js";
import { triage } from "./triage.js";

// A key acts on the selection, or else on the current row, or else on the page's own issue.
function press(...choice) {
  if (!byId("triage")) return;
  const row = hasSelection() ? null : currentRow();
  const form = row ? one("form", row) : byId("triage");
  if (form) triage(form, choice, { byKeyboard: true });
  else complain("You may not change this issue.");
}

function tick() {
  const row = currentRow();
  if (row && isGone(row)) complain("That issue has left this list, so it cannot be selected.");
  else if (row) one("[name=issue]", row)?.click();
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  x: tick,
  a: () => press("action", "acknowledged"),
  u: () => press("action", "unacknowledged"),
  o: () => press("menu", "assign"),
  e: () => press("action", "resolved"),
  i: () => press("action", "ignored"),
  s: () => press("menu", "snooze"),
  r: () => press("action", "reopened"),
  z: undoLatest,
  "/": () => one("[name=q]")?.focus(),
  "?": () => byId("shortcuts")?.showModal(),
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
  // Undo is offered on every page, and the other keys only where the list of them is.
  const isOffered = byId("shortcuts") || (event.key === "z" && byId("undo-form"));
  if (!KEYS[event.key] || typing || chord || held || !isOffered) return;
  if (shortcutsOff() || one("dialog[open]")) return;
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
