// Loads the page again every few seconds, and changes only what differs.
// So focus, selected text, scrolling, open rows and typed filters all stay as they are.
const checkbox = document.getElementById("refresh");
const freshness = document.getElementById("freshness");
const CHOICE = "asched refresh";

function keyed(parent) {
  const seen = new Map();
  return new Map(
    [...parent.childNodes].map((node) => {
      const name = `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${name} ${seen.get(name)}`, node];
    }),
  );
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const [had, wanted] = [keyed(old), keyed(fresh)];
  for (const [key, node] of had) if (!wanted.has(key)) node.remove();
  let place = old.firstChild;
  for (const [key, node] of wanted) {
    const kept = had.get(key);
    if (kept) update(kept, node);
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

// Blank text between elements would be matched by its number, and push those elements about.
function withoutBlanks(main) {
  for (const parent of [main, ...main.querySelectorAll("section, tbody, svg, .buttons, .grid, .counts")]) {
    for (const node of [...parent.childNodes]) if (node.nodeType === Node.TEXT_NODE && !node.data.trim()) node.remove();
  }
  return main;
}

function say(text, kind) {
  freshness.hidden = !text;
  freshness.className = kind;
  freshness.textContent = text && `${text} ${document.getElementById("as-of").textContent}.`;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("main");
  if (!fresh) throw new Error("another page has answered");
  if (!checkbox.checked) return;
  const focused = document.activeElement;
  update(withoutBlanks(document.getElementById("main")), withoutBlanks(fresh));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  say("", "");
}

let timer;
let isBusy = false;
async function keepRefreshing() {
  clearTimeout(timer);
  if (!checkbox.checked) return say("Refreshing is paused.", "notice");
  if (document.hidden || isBusy) return;
  isBusy = true;
  await refresh().catch((error) => say(`This page is stale: it could not be refreshed (${error.message}).`, "alert"));
  isBusy = false;
  timer = setTimeout(keepRefreshing, document.getElementById("pending") ? 1000 : 5000);
}

if (checkbox) {
  checkbox.checked = localStorage.getItem(CHOICE) !== "off";
  checkbox.onchange = () => {
    localStorage.setItem(CHOICE, checkbox.checked ? "on" : "off");
    keepRefreshing();
  };
  document.addEventListener("visibilitychange", keepRefreshing);
  timer = setTimeout(keepRefreshing, checkbox.checked ? 1500 : 0);
}
