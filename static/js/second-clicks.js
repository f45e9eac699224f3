// After a click that acts, something else may come to lie under the pointer: the next row, a menu,
// or what a menu had covered. A second click in the same place was not meant for that.

import { meaningOf } from "./live/steadying.js";

const ACTING = "dialog, #floating button, :is([data-triage], [data-in-place]) button, button[form=triage], .pick";
const SAME_PLACE_PX = 20;
const TOO_SOON_MS = 1000;

let last = null;
let isFirstOnPage = true;

// A button keeps its id when Acknowledge becomes Unacknowledge. One with no id is like no other.
const buttonOf = ({ target }) => (target.closest("button")?.id ? meaningOf(target) : "");

function isUnmeant(event) {
  // The first half of this double click was on the page before.
  if (isFirstOnPage && event.detail > 1) return true;
  if (!last || Math.hypot(event.clientX - last.x, event.clientY - last.y) > SAME_PLACE_PX) {
    return false;
  }
  // A click on a label is passed on to its box, and ticking twice does no harm.
  if (last.wasTick && event.target.closest(".pick")) return false;
  const isSameButton = last.button && last.button === buttonOf(event);
  return event.detail > 1 || (!isSameButton && performance.now() - last.at < TOO_SOON_MS);
}

function onClick(event) {
  if (!event.detail) return; // The keyboard or a script made it.
  if (isUnmeant(event)) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.target.closest(ACTING) && !event.target.closest("dialog :is(input, label)")) {
    const wasTick = Boolean(event.target.closest(".pick"));
    last = { x: event.clientX, y: event.clientY, button: buttonOf(event), wasTick, at: performance.now() };
  } else {
    last = null;
  }
  isFirstOnPage &&= event.detail > 1;
}

export function startSecondClicks() {
  addEventListener("click", onClick, { capture: true });
  // The answer may be slow, and things move only when it comes.
  document.addEventListener("redrawn", ({ detail }) => {
    if (last && detail.asked) last.at = performance.now();
  });
}
