// Names each new issue or banner that the page does not have in view: one that is above or below the
// part on the screen, on a later page of the list, or that this kind of page never lists.

import { all, byId, isWhollyInView } from "../dom.js";
import { showNews } from "./notices.js";

const SHOWN_FOR_MS = 60000;
// Any other parameter narrows the page, and its reader then wants to hear only of what it lists.
const NOT_FILTERS = ["page", "long", "unfolded", "period", "by", "status", "health"];

// When each piece of news stops being shown, by its key.
const ends = new Map();
let issues = [];

const isFiltered = () =>
  [...new URLSearchParams(location.search)].some(([name, value]) => value && !NOT_FILTERS.includes(name));

function issueNews({ key, url, text }) {
  const links = all(`main a[href="${url}"]:not(#floating *, [data-gone] *)`);
  if (isFiltered() && !links.length) return [];
  return { key, url, text: `New issue: ${text}`, isSeen: location.pathname === url || links.some(isWhollyInView) };
}

function bannerNews(banner) {
  return { key: banner.dataset.news, text: banner.dataset.news, isSeen: isWhollyInView(banner) };
}

const candidates = () => [...all("[data-news]").map(bannerNews), ...issues.flatMap(issueNews)];

// `opened` is the server's list of the issues that have opened since the page was loaded.
export function tellNews(opened = issues) {
  issues = opened;
  const news = candidates();
  for (const key of ends.keys()) if (!news.some((item) => item.key === key)) ends.delete(key);
  for (const { key, isSeen } of news) ends.set(key, isSeen ? 0 : (ends.get(key) ?? Date.now() + SHOWN_FOR_MS));
  showNews(news.filter(({ key }) => Date.now() < ends.get(key)));
}

function dismiss() {
  for (const { key } of candidates()) ends.set(key, 0);
  showNews([]);
}

export function startNews() {
  dismiss();
  byId("dismiss-news").addEventListener("click", dismiss);
  document.addEventListener("redrawn", () => tellNews());
}
