// Keeps the page current. It edits in place, so focus, typing and open sections survive.
const live = document.getElementById("live");
const stale = document.getElementById("stale");
const REFRESH_MS = 1500;
let isPressing = false;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("input:not([type=hidden]), textarea, select")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  // A node with an id stands for one run or one pause, and is never reused for another.
  const spare = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const at = spare.findIndex((each) => each.nodeName === child.nodeName && each.id === child.id);
    if (at < 0) return child;
    const [kept] = spare.splice(at, 1);
    update(kept, child);
    return kept;
  });
  spare.forEach((child) => child.remove());
  wanted.forEach((child, at) => {
    if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

async function refresh() {
  const reply = await fetch(live.dataset.source, { signal: AbortSignal.timeout(10000) });
  if (reply.status === 401) return location.assign(live.dataset.source);
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  stale.hidden = true;
  if (isPressing) return;
  const focused = document.activeElement;
  document.title = page.title;
  update(live, page.getElementById("live"));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh();
  } catch {
    stale.textContent = "This page is not being updated: the server or its store does not answer. Still trying.";
    stale.hidden = live.querySelector("[role=alert]") !== null;
  }
  setTimeout(keepRefreshing, REFRESH_MS);
}

addEventListener("pointerdown", (event) => (isPressing = event.button === 0 && !event.target.closest("select")));
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (isPressing = false));
addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
if (live.dataset.source) {
  history.replaceState(null, "", live.dataset.source); // a reload repeats no form and no notice
  setTimeout(keepRefreshing, REFRESH_MS / 3);
}
