// Menus are modal dialogs, so that a tap beside one closes it and reaches nothing beneath it.

import { byId } from "./dom.js";

export function startDialogs() {
  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-opens]");
    if (opener) byId(opener.dataset.opens).showModal();
    // A dialog's content fills it, so the dialog itself is hit only through its backdrop.
    else if (target.matches("dialog, [data-cancel]")) target.closest("dialog").close();
  });
}
