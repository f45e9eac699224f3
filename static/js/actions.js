// Sends the forms that are marked `data-in-place` without leaving the page.

import { byId, one } from "./dom.js";
import { fetchPage } from "./fetching.js";
import { redraw } from "./redrawing.js";
import { withoutRefreshing } from "./refreshing.js";
import { complain } from "./toasts.js";

let acting = false;

// The one issue that the next action is for, in place of the selection.
let only = null;

export function aimAt(row) {
  only = row ? one("[name=issue]", row)?.value : null;
}

async function submitInPlace(form, button) {
  const body = new FormData(form, button);
  // A button named "action" hides the form's own property.
  const url = button?.getAttribute("formaction") ?? form.getAttribute("action");
  if (only && form.id === "triage") body.set("issue", only);
  const single = only || url.includes("only=");
  acting = true;
  try {
    const [response, page] = await fetchPage(url, { method: "POST", body });
    const badDate = page.getElementById("until-error")?.textContent;
    if (byId("until-error")) byId("until-error").textContent = badDate ?? "";
    if (badDate) return one(":popover-open") || byId("snooze").showPopover();
    one(":popover-open")?.hidePopover();
    only = null;
    if (!response.ok) return complain(one("#reason, .lone p", page).textContent);
    if (form.id === "triage" && !single) form.reset();
    redraw(page, { asked: true });
  } catch {
    complain("Truant did not answer. Reload the page to see whether that was saved.");
  } finally {
    acting = false;
  }
}

export function startActions() {
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    // A click that the keyboard shortcuts made has been aimed already.
    if (button && event.isTrusted && !button.closest("#triage")) aimAt(button.closest("[data-row]"));
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-in-place]")) return;
    event.preventDefault();
    if (!acting) withoutRefreshing(() => submitInPlace(event.target, event.submitter));
  });
}
