// Keeps what the person is pointing at or reading in its place on the screen while things above it
// grow or shrink. The page is scrolled by as much, and is lent some height if it cannot scroll so far.

import { byId } from "../dom.js";
import { anchors, pointerPosition, underPointer } from "./attention.js";

let lentAbove = 0;
// Where the page was scrolled to, if it was at the top until then and the person has not moved it.
let scrolledFromTop = null;
// The mouse's position when a change put something else under it.
let surprisedAt = null;

// What pressing an element would do. Patching can give the same element another meaning.
export function meaningOf(element) {
  const control = element?.closest("a, button, label, summary");
  const names = ["id", "href", "value", "formaction"];
  return control ? [control.tagName, ...names.map((name) => control.getAttribute(name))].join() : "";
}

export function steadily(change) {
  const places = anchors().map((anchor) => [anchor, anchor.getBoundingClientRect().top]);
  const wasAtTop = scrollY === 0 || scrollY === scrolledFromTop;
  const meant = meaningOf(underPointer());
  change();
  const [anchor, top] = places.find(([element]) => element.checkVisibility()) ?? [];
  const shift = anchor ? anchor.getBoundingClientRect().top - top : 0;
  if (Math.abs(shift) >= 1) {
    scrollRegardless(shift);
    scrolledFromTop = wasAtTop ? scrollY : null;
  }
  if (meaningOf(underPointer()) !== meant) surprisedAt = pointerPosition();
}

function scrollRegardless(distance) {
  const main = byId("main");
  const wanted = scrollY + distance - lentAbove;
  lentAbove = Math.max(-wanted, 0);
  main.style.marginTop = `${lentAbove}px`;
  main.style.minHeight = `${Math.max(wanted, 0) + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

// Takes back what was lent, and shows the top of the page again, once that would disturb nobody.
export function relax() {
  const main = byId("main");
  if (!main.style.minHeight || anchors().length) return;
  if (scrollY === scrolledFromTop) scrollTo(scrollX, 0);
  main.style.marginTop = main.style.minHeight = "";
  lentAbove = 0;
  scrolledFromTop = null;
}

// The last defence, for a target that could not stay: a click is dropped if the mouse has not moved
// since something else came under it.
export function startSteadying() {
  const dropSurprisedClick = (event) => {
    if (!event.detail || !surprisedAt || surprisedAt !== pointerPosition()) return;
    surprisedAt = null;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", dropSurprisedClick, { capture: true });
}
