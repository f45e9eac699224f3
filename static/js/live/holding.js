// Updates a list that someone is working in without moving its rows. A row that has left stays, marked
// `data-gone`. A new issue joins at the end, where it pushes nothing, and other new rows wait.

import { all, one } from "../dom.js";
import { keyOf, kindOf, ROW } from "./patching.js";

export const LIST = ".stream, .table, .listing";

// By key. A timeline may list one task under several hosts, so a repeated key is numbered.
export function rowsOf(list) {
  const rows = new Map();
  for (const row of list ? all(ROW, list).filter(keyOf) : []) {
    let key = keyOf(row);
    while (rows.has(key)) key += "+";
    rows.set(key, row);
  }
  return rows;
}

// `fresh` is the newer copy of the list, or null if it has none. Returns how many rows wait.
export function patchInPlace(list, fresh, patch) {
  const arrivals = rowsOf(fresh);
  for (const [key, row] of rowsOf(list)) {
    if (arrivals.has(key)) patch(row, arrivals.get(key));
    else markGone(row);
    arrivals.delete(key);
  }
  const fixtures = (parent) => all(`:scope > :not(.group, ul, table, ${ROW})`, parent);
  for (const part of fresh ? fixtures(list) : []) {
    const partner = fixtures(fresh).find((other) => kindOf(other) === kindOf(part));
    if (partner) patch(part, partner);
  }
  const unfolded = [...arrivals.values()].filter((row) => !row.closest("details"));
  for (const row of unfolded) if (row.matches(".issue")) append(list, row);
  return unfolded.filter((row) => !row.matches(".issue")).length;
}

function markGone(row) {
  if (row.hasAttribute("data-gone")) return;
  row.setAttribute("data-gone", "");
  // A disabled control cannot keep the focus, and the keyboard must stay on this row.
  if (row.contains(document.activeElement)) one("a", row)?.focus({ preventScroll: true });
  // A ticked box can still be unticked.
  for (const control of all("button, input:not(:checked)", row)) control.disabled = true;
  const label = Object.assign(document.createElement("span"), { className: "gone", textContent: "Left this list" });
  (one(".state", row) ?? row.lastElementChild).append(label);
}

// The row's heading is repeated above it, unless the list ends with that group already.
function append(list, row) {
  const group = row.parentElement;
  if (keyOf(all(":scope > ul", list).at(-1)) !== keyOf(group)) {
    list.append(document.importNode(group.previousElementSibling, true), document.importNode(group));
  }
  all(":scope > ul", list).at(-1).append(document.importNode(row, true));
}
