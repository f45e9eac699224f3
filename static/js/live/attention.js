// Where the person is pointing, typing or reading, so that a redraw can leave that place alone.

import { all, isInView, one } from "../dom.js";

// A pointer that is left over a wall screen must not hold the page still for good.
const AWAY_AFTER_MS = 60000;
// A finger gives no sign of where it will land, so every list holds still for a while after one.
const AFTER_TOUCH_MS = 15000;

let pointer = null;
let activeAt = Date.now();
let touch = { at: 0, target: null };

export const isAway = () => document.hidden || Date.now() - activeAt > AWAY_AFTER_MS;

// Where the mouse last was, as `{x, y}`. It is the same object until the mouse moves.
export const pointerPosition = () => pointer;

export const underPointer = () => pointer && document.elementFromPoint(pointer.x, pointer.y);

const justTouched = () => (Date.now() - touch.at < AFTER_TOUCH_MS ? touch.target : null);
const pointedAt = () => (isAway() ? null : underPointer());
const focused = () => (isAway() ? null : document.activeElement);

// Whether the person may be about to press something in `list`.
export function isWorkingIn(list) {
  if (isAway()) return false;
  if (justTouched() || one("dialog[open]")) return true;
  return list.contains(pointedAt()) || list.contains(focused());
}

// The buttons that a click or Enter would press now.
export const aimedButtons = () =>
  [pointedAt()?.closest("button"), focused()?.closest("button:focus-visible")].filter(Boolean);

// What should keep its place on the screen, the most important first.
export function anchors() {
  const pointed = pointedAt() ?? justTouched();
  const selection = getSelection();
  return [
    pointed?.closest("a, button, input, label, select, summary, textarea, pre"),
    pointed?.closest("li, tr, .stream, .table"),
    selection.isCollapsed ? null : selection.anchorNode.parentElement,
    focused(),
    ...all("details[open] pre"),
  ].filter((element) => element?.matches("main *:not(#floating *)") && isInView(element));
}

function notePointer({ pointerType, target, clientX: x, clientY: y }) {
  if (pointerType === "touch") {
    pointer = null;
    activeAt = Date.now();
    touch = { at: activeAt, target };
  } else if (pointer?.x !== x || pointer?.y !== y) {
    // Browsers also send these events when the page moves under a mouse that lies still.
    pointer = { x, y };
    activeAt = Date.now();
  }
}

export function startAttention() {
  const listen = (type, listener) => addEventListener(type, listener, { capture: true, passive: true });
  for (const type of ["pointerover", "pointermove", "pointerdown"]) listen(type, notePointer);
  for (const type of ["keydown", "wheel", "pointerdown", "focusin"]) listen(type, () => (activeAt = Date.now()));
  document.documentElement.addEventListener("pointerleave", () => (pointer = null));
}
