// Brings the parts of the page that are marked `data-live` up to date with a newer copy of it.

import { all, byId, one } from "./dom.js";

const rows = () => all("[data-row]:not(details:not([open]) *)");

// `asked` says that the person's own action led to `page`, so they expect things to move.
// The document gets a "redrawn" event afterwards.
export function redraw(page, { asked = false } = {}) {
  const ticked = new Set(all("[data-row] :checked").map((box) => box.value));
  const focused = document.activeElement;
  const position = rows().indexOf(focused.closest("[data-row]"));
  const unfolded = all("details[open][id]").map((details) => details.id);
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) region.replaceChildren(...fresh.childNodes);
  }
  document.title = page.title;
  for (const box of all("[data-row] [type=checkbox]")) box.checked = ticked.has(box.value);
  for (const id of unfolded) byId(id)?.setAttribute("open", "");
  if (!focused.isConnected) {
    const successor = rows()[Math.min(position, rows().length - 1)];
    (byId(focused.id) ?? (successor && one("a", successor)))?.focus({ preventScroll: true });
  }
  document.dispatchEvent(new CustomEvent("redrawn", { detail: { page, asked } }));
}
