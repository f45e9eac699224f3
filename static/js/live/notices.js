// The notices that float in a corner, so that they are in view and take no room on the page.

import { all, byId, one } from "../dom.js";
import { anchors } from "./attention.js";
import { steadily } from "./steadying.js";

export function showNotice(id, isShown) {
  if (byId(id).hidden === !isShown) return;
  outOfTheWay(() => (byId(id).hidden = !isShown));
}

// Moves the notices to the other corner if `change` makes them cover what the person is using.
function outOfTheWay(change) {
  const [anchor] = byId("floating").matches(":hover, :focus-within") ? [] : anchors();
  steadily(() => {
    change();
    if (anchor && covers(anchor)) byId("floating").classList.toggle("above");
  });
}

function covers(element) {
  const [mine, theirs] = [byId("floating"), element].map((each) => each.getBoundingClientRect());
  const overlap = (start, end) => mine[start] < theirs[end] && theirs[start] < mine[end];
  return overlap("top", "bottom") && overlap("left", "right");
}

export function showWaitingRows(count) {
  if (count) one("span", byId("waiting")).textContent = `${count} new ${count === 1 ? "row" : "rows"} for this list`;
  showNotice("waiting", count > 0);
}

// `items` are `{text, url}`, and a url is optional.
export function showNews(items) {
  const list = one("ul", byId("news"));
  const texts = items.map(({ text }) => text).join();
  if (texts === all("li", list).map((item) => item.textContent).join()) return;
  const line = ({ text, url }) => {
    const item = document.createElement("li");
    item.append(url ? Object.assign(document.createElement("a"), { href: url, textContent: text }) : text);
    return item;
  };
  outOfTheWay(() => list.replaceChildren(...items.map(line)));
  showNotice("news", items.length > 0);
}
