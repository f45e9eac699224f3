// Keeps an unsent comment in this tab's storage, so that it outlasts a reload or a new sign-in.

import { all, one } from "./dom.js";

const PREFIX = "draft ";

// Only a form that is sent in place can tell that its text has been saved: its box is then emptied.
const drafted = () => all("textarea[id]").filter((field) => field.form?.matches("[data-in-place], [data-triage]"));
const keyOf = (field) => `${PREFIX}${one(".who").textContent} ${location.pathname} ${field.id}`;

export function hasTypedText(root) {
  const fields = all("textarea, input:not([type=checkbox], [type=radio], [type=hidden])", root);
  return fields.some((field) => field.value !== field.defaultValue);
}

function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {
    // The storage is full or forbidden. The text is still in its field.
  }
}

function save(storage) {
  for (const field of drafted()) {
    if (field.value) storage.setItem(keyOf(field), field.value);
    else storage.removeItem(keyOf(field));
  }
}

function restore(storage) {
  for (const field of drafted()) field.value = storage.getItem(keyOf(field)) ?? field.value;
}

function forget(storage) {
  for (const field of drafted()) field.value = "";
  for (const key of Object.keys(storage)) if (key.startsWith(PREFIX)) storage.removeItem(key);
}

export function startDrafts() {
  withStorage(restore);
  for (const type of ["input", "pagehide"]) addEventListener(type, () => withStorage(save));
  document.addEventListener("submit", ({ target }) => {
    if (target.matches("[action='/accounts/logout/']")) withStorage(forget);
  });
}
