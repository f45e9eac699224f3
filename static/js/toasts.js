// The short messages that say what an action did, and the moment in which Undo stands out.

import { all, byId, one } from "./dom.js";

const TOAST_MS = 12000;
const MOST_ERRORS = 4;

// Calls `end` after a while, but never while the pointer or the keyboard is on the element.
function afterAWhile(element, end) {
  clearTimeout(element.timer);
  element.timer = setTimeout(() => {
    if (element.matches(":hover, :focus-within")) afterAWhile(element, end);
    else end();
  }, TOAST_MS);
}

const fade = (toast) => afterAWhile(toast, () => toast.remove());

// An error stays until it is dismissed, so that later news from the queue cannot hide it.
export function complain(text) {
  const errors = all("#toasts .error");
  errors.find((toast) => toast.firstChild.textContent === text)?.remove();
  if (all("#toasts .error").length >= MOST_ERRORS) errors[0].remove();
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const toast = make("div", { className: "toast error" });
  const dismiss = make("button", { className: "button quiet", textContent: "Dismiss" });
  dismiss.addEventListener("click", () => toast.remove());
  toast.append(make("span", { textContent: text }), dismiss);
  byId("toasts").prepend(toast);
}

// Undo shows as a toast at first, and then waits in the sidebar.
export function highlightUndo() {
  const dock = byId("undo-dock");
  dock.classList.add("fresh");
  afterAWhile(dock, () => dock.classList.remove("fresh"));
}

export function startToasts() {
  document.addEventListener("redrawn", ({ detail }) => {
    const toasts = all(".toast", detail.page);
    if (toasts.length || detail.asked) for (const old of all(".toast:not(.error)")) old.remove();
    byId("toasts").append(...toasts);
    toasts.forEach(fade);
  });
  all(".toast").forEach(fade);
  if (one("#undo-dock.fresh")) highlightUndo();
}
