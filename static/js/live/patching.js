// Changes an element into a newer copy of itself, and touches only what differs. A node that stays
// keeps its focus, scroll position, selected text and typed value, and stays folded or unfolded.

import { all } from "../dom.js";

export const ROW = "[data-row], .stream li:not(.folded), .table tbody > tr, .listing > li";
const TELLTALES = ["id", "href", "datetime", "action", "formaction", "value"];
const HAS_TELLTALE = "[id], a[href], time, form[action], button";

// What an element stands for, if it says so. A row stands for the page that it links to.
export const keyOf = (element) =>
  element.getAttribute("id") ??
  element.getAttribute("data-key") ??
  (element.matches(ROW) ? element.querySelector("a[href]")?.getAttribute("href") : null);

export const kindOf = (element) => `${element.tagName}.${element.classList[0] ?? ""}`;

// `exceptions.patches(element, fresh)` returns true if it has dealt with an element itself, and
// `exceptions.keeps(element)` if the element must stay though the newer copy lacks it.
export function patch(element, fresh, exceptions) {
  if (element.isEqualNode(fresh) || exceptions.patches(element, fresh)) return;
  patchAttributes(element, fresh);
  const partners = pair([...element.children], [...fresh.children]);
  const paired = new Set(partners.values());
  for (const child of [...element.children]) {
    if (!paired.has(child) && !exceptions.keeps(child)) child.remove();
  }
  let next = element.firstElementChild;
  for (const wanted of fresh.children) {
    while (next && !paired.has(next)) next = next.nextElementSibling;
    const child = partners.get(wanted) ?? document.importNode(wanted, true);
    if (child === next) next = next.nextElementSibling;
    else if (child.isConnected && element.moveBefore) element.moveBefore(child, next);
    else element.insertBefore(child, next);
    if (paired.has(child)) patch(child, wanted, exceptions);
    else partners.set(wanted, child);
  }
  for (const [wanted, child] of partners) patchText(element, child, textBefore(fresh, wanted));
  patchText(element, null, textBefore(fresh, null));
}

function patchAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

// A map from each newer element to the present one that it is a copy of. Those with no key are
// recognised by something inside them that none of their siblings has, or else by their order.
function pair(present, newer) {
  const partners = new Map();
  const unpaired = new Set(present);
  const pairBy = (signsOf, choose) => {
    const wanting = newer.filter((wanted) => !partners.has(wanted));
    if (!wanting.length || !unpaired.size) return;
    const bySign = new Map();
    for (const element of unpaired) {
      for (const sign of signsOf(element)) (bySign.get(sign) ?? bySign.set(sign, []).get(sign)).push(element);
    }
    for (const wanted of wanting) {
      const found = signsOf(wanted).flatMap((sign) => choose(bySign.get(sign) ?? []));
      const partner = found.find((element) => unpaired.has(element));
      if (unpaired.delete(partner)) partners.set(wanted, partner);
    }
  };
  const any = (elements) => elements;
  const onlyIfAlone = (elements) => (elements.length === 1 ? elements : []);
  pairBy((element) => (keyOf(element) ? [element.tagName + keyOf(element)] : []), any);
  pairBy((element) => (keyOf(element) ? [] : telltalesIn(element)), onlyIfAlone);
  pairBy((element) => (keyOf(element) ? [] : [kindOf(element)]), any);
  return partners;
}

function telltalesIn(element) {
  const inside = [element, ...all(HAS_TELLTALE, element)].filter((one) => one.matches(HAS_TELLTALE));
  const values = inside.flatMap((one) => TELLTALES.map((name) => one.getAttribute(name)));
  const kind = kindOf(element);
  return [...new Set(values)].filter(Boolean).map((value) => `${kind} ${value}`);
}

// The nodes between `child` and the element before it. With no child, those that end `parent`.
function gapBefore(parent, child) {
  const nodes = [];
  let node = child ? child.previousSibling : parent.lastChild;
  for (; node && node.nodeType !== Node.ELEMENT_NODE; node = node.previousSibling) {
    if (node.nodeType === Node.TEXT_NODE) nodes.unshift(node);
  }
  return nodes;
}

const textBefore = (parent, child) => gapBefore(parent, child).map((node) => node.data).join("");

function patchText(parent, child, text) {
  const [node, ...others] = gapBefore(parent, child);
  for (const other of others) other.remove();
  if (!node) return text && parent.insertBefore(new Text(text), child);
  if (node.data === text) return;
  // The beginning that both share is left alone, so that text selected in growing output stays so.
  let same = 0;
  while (node.data[same] === text[same]) same++;
  node.replaceData(same, node.length - same, text.slice(same));
}
