// Loads the page again every few seconds, and keeps the reader's place in it.
const wanted = document.getElementById("refresh");
const FOCUSABLE = "a, button, summary";
const identity = (element) => element.id || element.getAttribute("href") || element.form?.getAttribute("action");
const inUse = () =>
  !wanted.checked ||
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

async function again(delay) {
  await new Promise((resolve) => setTimeout(resolve, delay));
  if (!inUse()) document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  again(5000);
}

if (wanted) again(1500);
