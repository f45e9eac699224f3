// The server always answers with whole pages, and the scripts take parts from them.

export async function fetchPage(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(30000), ...options });
  if (response.redirected && new URL(response.url).pathname === "/accounts/login/") location.reload();
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}
