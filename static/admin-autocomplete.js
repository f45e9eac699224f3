// Django's autocomplete menu replaces a select with elements that have no name for a screen reader.
addEventListener("load", () => {
  for (const select of document.querySelectorAll("select.admin-autocomplete")) {
    for (const part of select.nextElementSibling.querySelectorAll("[role=combobox], [role=textbox]")) {
      part.removeAttribute("aria-labelledby");
      part.ariaLabel = select.labels[0].textContent;
    }
  }
});
