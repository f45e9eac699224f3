// The short messages that say what an action did.

import { all, byId, one } from "./dom.js";

const TOAST_MS = 12000;

let toastTimer;

function showToasts(toasts) {
  byId("toasts").replaceChildren(...toasts);
  fadeToasts();
}

function fadeToasts() {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    if (byId("toasts").matches(":hover, :focus-within")) fadeToasts();
    else byId("toasts").replaceChildren();
  }, TOAST_MS);
}

export function complain(text) {
  const toast = document.createElement("div");
  showToasts([Object.assign(toast, { className: "toast error", textContent: text })]);
}

export function startToasts() {
  document.addEventListener("redrawn", ({ detail }) => {
    const toasts = all(".toast", detail.page);
    if (toasts.length) showToasts(toasts);
  });
  if (one(".toast")) fadeToasts();
}
