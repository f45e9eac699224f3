// The rows of a list of issues, and which of them are ticked.

import { all, byId } from "./dom.js";

export const rows = () => all("[data-row]:not(details:not([open]) *)");
const boxes = () => all("[data-row] [name=issue]");
export const selected = () => boxes().filter((box) => box.checked);
export const currentRow = () => document.activeElement.closest("[data-row]");

function showSelection() {
  const everything = byId("select-all");
  if (!everything) return;
  const count = selected().length;
  everything.checked = count === boxes().length;
  everything.indeterminate = count > 0 && !everything.checked;
  byId("selected").textContent = count ? `${count} selected` : "Select all";
}

export function startSelection() {
  document.addEventListener("change", ({ target }) => {
    if (target.id === "select-all") for (const box of boxes()) box.checked = target.checked;
    showSelection();
  });
  document.addEventListener("redrawn", showSelection);
  showSelection();
}
