// Menus are modal dialogs, so that a tap beside one closes it and reaches nothing beneath it.

import { byId, one } from "./dom.js";

// A popover, such as the navigation's on a phone, would let the tap that closes it through.
function shieldFromPopovers() {
  let isDismissing = false;
  addEventListener("pointerdown", ({ target }) => {
    isDismissing = one(":popover-open") && !target.closest(":popover-open, [popovertarget]");
  });
  const swallow = (event) => {
    if (!isDismissing || !event.detail) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("click", swallow, { capture: true });
}

export function startDialogs() {
  shieldFromPopovers();
  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-opens]");
    if (opener) byId(opener.dataset.opens).showModal();
    // A dialog's content fills it, so the dialog itself is hit only through its backdrop.
    else if (target.matches("dialog, [data-cancel]")) target.closest("dialog").close();
  });
}
