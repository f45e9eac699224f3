// As a person types in a form marked `data-previews`, redraws its parts marked `data-preview`.
// It asks the server what the form's Preview button would show, which saves nothing.

import { all, byId, one } from "./dom.js";
import { hasTypedText } from "./drafts.js";
import { fetchPage } from "./fetching.js";

const PAUSE_MS = 150;
let timer;
let latest = 0;

async function preview(form, turn) {
  const body = new FormData(form);
  body.set("preview", "");
  // With its token in a header, the server does not store the request as one that may be repeated.
  const headers = { "X-CSRFToken": body.get("csrfmiddlewaretoken") };
  body.delete("csrfmiddlewaretoken");
  const url = form.getAttribute("action") ?? location.href;
  const [, page] = await fetchPage(url, { method: "POST", body, headers }).catch(() => []);
  if (turn !== latest) return;
  for (const part of all("[data-preview]", form)) {
    const fresh = page?.getElementById(part.id);
    // With no answer the part stays dimmed, since it does not show what is typed.
    if (!fresh) continue;
    if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
    part.ariaBusy = "false";
  }
}

function previewSoon(form) {
  for (const part of all("[data-preview]", form)) part.ariaBusy = "true";
  clearTimeout(timer);
  timer = setTimeout(preview, PAUSE_MS, form, ++latest);
}

// An error from the last attempt to save was about text that is no longer there.
function forgetError(input) {
  input.removeAttribute("aria-invalid");
  const field = input.closest(".field");
  if (field) one(".error", field)?.remove();
}

// A button with `data-clear` empties the input whose id it names.
function clear(button) {
  const input = byId(button.dataset.clear);
  input.value = "";
  input.focus();
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

export function startPreviewing() {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button[data-clear]");
    if (button) clear(button);
  });
  document.addEventListener("input", ({ target }) => {
    if (!target.form?.matches("[data-previews]")) return;
    forgetError(target);
    previewSoon(target.form);
  });
  // Text may have been typed before the scripts arrived.
  addEventListener("pageshow", () => all("[data-previews]").filter(hasTypedText).forEach(previewSoon));
}
