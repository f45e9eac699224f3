// The rows of a list: which are ticked, which has the keyboard, and which can still be acted on.

import { all, byId, one } from "./dom.js";

// The ids of the boxes of rows whose status is about to change.
const pending = new Set();

const rows = () => all("[data-row]:not(details:not([open]) *)");
const boxOf = (row) => one("[name=issue]", row);
const boxes = () => all("[data-row]:not([data-gone]) [name=issue]");
export const currentRow = () => document.activeElement.closest("[data-row]");
export const isGone = (row) => row.matches("[data-gone]") || pending.has(boxOf(row)?.id);
export const hasSelection = () => all("[data-row] :checked").some((box) => !pending.has(box.id));

// Gives the keyboard to the nearest row in that direction (1 or -1). False if there is none.
export function move(step) {
  const list = step > 0 || !currentRow() ? rows() : rows().reverse();
  const next = list.slice(list.indexOf(currentRow()) + 1).find((row) => !isGone(row));
  if (next) one("a", next).focus();
  return Boolean(next);
}

// Moves the keyboard on, if it is in one of these rows and that row is on its way out.
export function leaveRows(boxIds) {
  const row = currentRow();
  if (row && boxIds.includes(boxOf(row)?.id) && isGone(row) && !move(1)) move(-1);
}

// Returns the function that removes the marks again.
export function markPending(boxIds) {
  for (const id of boxIds) pending.add(id);
  showSelection();
  return () => {
    for (const id of boxIds) pending.delete(id);
    showSelection();
  };
}

export function untick(boxIds) {
  for (const box of boxIds.map(byId)) if (box) box.checked = false;
  showSelection();
}

function showSelection() {
  const everything = byId("select-all");
  if (!everything) return;
  for (const row of all("[data-row]")) row.toggleAttribute("data-pending", pending.has(boxOf(row)?.id));
  const count = all("[data-row] :checked").length;
  everything.checked = count > 0 && boxes().every((box) => box.checked);
  everything.indeterminate = count > 0 && !everything.checked;
  byId("selected").textContent = count ? `${count} selected` : "Select all";
}

export function startSelection() {
  document.addEventListener("change", ({ target }) => {
    if (target.id === "select-all") {
      for (const box of target.checked ? boxes() : all("[data-row] :checked")) {
        box.checked = target.checked;
      }
    }
    showSelection();
  });
  document.addEventListener("redrawn", showSelection);
  showSelection();
}
