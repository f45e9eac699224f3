// The server always answers with whole pages, and the scripts take parts from them.

export async function fetchPage(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(30000), ...options });
  if (response.redirected && new URL(response.url).pathname === "/accounts/login/") location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (options?.method === "POST") renewTokens(page);
  return [response, page];
}

// The server takes the same values with the same token for a double click, and acts only once.
function renewTokens(page) {
  const selector = "[name=csrfmiddlewaretoken]";
  const fresh = page.querySelector(selector)?.value;
  if (fresh) for (const input of document.querySelectorAll(selector)) input.value = fresh;
}
