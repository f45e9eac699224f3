// Requests to the server. It answers with whole pages, and the scripts take parts from them.

import { all, one } from "./dom.js";
import { showNotice } from "./live/notices.js";

const PATIENCE_MS = 30000;
const POLL_PATIENCE_MS = 10000;
const TOKEN = "[name=csrfmiddlewaretoken]";

// Signing in again, perhaps in another tab, changes this cookie and voids the forms' tokens.
const csrfCookie = () => document.cookie.split("; ").find((cookie) => cookie.startsWith("csrftoken="));
let cookieOfTokens = csrfCookie();

export class SignedOut extends Error {
  message = "You are signed out, so nothing was saved. What you typed is kept.";
}

async function request(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  const toSignIn = response.redirected && new URL(response.url).pathname === "/accounts/login/";
  if (!toSignIn && response.type !== "opaqueredirect") return response;
  showNotice("signed-out", true);
  throw new SignedOut();
}

// Throws SignedOut if the session has ended.
export async function fetchPage(url, options) {
  const response = await request(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (options?.method === "POST" || csrfCookie() !== cookieOfTokens) renewTokens(page);
  return [response, page];
}

// The server takes the same values with the same token for a double click, and acts only once.
function renewTokens(page) {
  const fresh = one(TOKEN, page)?.value;
  if (!fresh) return;
  for (const input of all(TOKEN)) input.value = fresh;
  cookieOfTokens = csrfCookie();
}

// See dashboard/views/changes.py. Any redirect leads to a sign-in, perhaps on a proxy's own host.
export async function fetchChanges() {
  const signal = AbortSignal.timeout(POLL_PATIENCE_MS);
  const response = await request("/changes/", { redirect: "manual", signal });
  // A page with a form is never fetched again, so after a new sign-in another lends it a token.
  if (csrfCookie() !== cookieOfTokens) await fetchPage("/accounts/");
  return response.json();
}
