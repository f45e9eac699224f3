// What the viewer prefers, kept in cookies so that the server draws the next page that way.

import { one } from "./dom.js";

export function remember(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  remember("theme", root.dataset.theme);
}

function adoptZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const known = () => document.cookie.split("; ").includes(`zone=${encodeURIComponent(zone)}`);
  if (known()) return;
  remember("zone", zone);
  const shown = one("[data-zone]")?.dataset.zone;
  if (known() && shown && shown !== zone) location.reload();
}

export function startPreferences() {
  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-switch-theme]")) switchTheme();
  });
  adoptZone();
}
