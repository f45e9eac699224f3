// After Back, the browser fetches a form's page again and fills in what was typed. The page's new
// CSRF token would make the server take it for a new form, so it gets the token it was sent with.

const tokenOf = (form) => form.querySelector("[name=csrfmiddlewaretoken]");
// Signing in again replaces this cookie, and the tokens that were made from it stop working.
const cookie = () => document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];

function rememberToken({ target: form, defaultPrevented }) {
  if (defaultPrevented || !tokenOf(form)) return;
  const sent = { action: form.getAttribute("action"), token: tokenOf(form).value, cookie: cookie() };
  history.replaceState({ ...history.state, sent }, "");
}

export function startResending() {
  // On the window, so that it runs after any script that sends the form in place.
  window.addEventListener("submit", rememberToken);
  const sent = history.state?.sent;
  if (!sent || sent.cookie !== cookie()) return;
  for (const form of document.forms) {
    if (tokenOf(form) && form.getAttribute("action") === sent.action) tokenOf(form).value = sent.token;
  }
}
