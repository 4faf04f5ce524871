// Loads the page again every few seconds, and keeps the reader's place in it.
const checkbox = document.getElementById("refresh");
const FOCUSABLE = "a, button, summary";
const identity = (element) => element.id || element.getAttribute("href") || element.form?.getAttribute("action");
const inUse = () =>
  !checkbox.checked ||
  document.hidden ||
  !getSelection().isCollapsed ||
  document.activeElement.closest("form[role=search]") ||
  [...document.querySelectorAll("pre")].some((text) => text.scrollTop);

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (inUse()) return;
  const main = document.querySelector("main");
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...main.querySelectorAll(".scroll, .grid")].map((each) => each.scrollLeft);
  for (const each of fresh.querySelectorAll("details")) each.open = document.getElementById(each.id)?.open ?? each.open;
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll, .grid").forEach((each, at) => (each.scrollLeft = scrolled[at] ?? 0));
  if (focused) [...fresh.querySelectorAll(FOCUSABLE)].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

async function keepRefreshing(delay) {
  await new Promise((resolve) => setTimeout(resolve, delay));
  if (!inUse()) {
    const succeeded = await refresh().then(() => true, () => false);
    document.getElementById("stale").hidden = succeeded;
  }
  keepRefreshing(5000);
}

if (checkbox) keepRefreshing(1500);
