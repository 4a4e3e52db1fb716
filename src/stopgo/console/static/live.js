// Live updates. Only [data-live] regions are replaced, and none holds a form or the call under review.
// A change in a [data-watched] region is announced. A [data-offer] button that no longer applies is disabled.

const POLL_MS = 2000;
const notice = document.getElementById("notice");
const served = new Map([...document.querySelectorAll("[data-live], [data-watched]")].map((r) => [r.id, r.innerHTML]));
let marker = document.body.dataset.marker;
let outdated = false;
let pressing = false;

addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel", "pointermove"]) {
  addEventListener(end, (event) => (pressing = event.buttons !== 0));
}

function announce(text, action) {
  if ((notice.firstChild?.textContent ?? "") === text) return;
  const link = Object.assign(document.createElement("a"), { href: location.pathname + location.search });
  link.textContent = action;
  notice.replaceChildren(...(text ? [text, link] : []));
}

function isInUse(region) {
  const selection = getSelection();
  return pressing || (!selection.isCollapsed && selection.containsNode(region, true));
}

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const open = [...region.querySelectorAll("details")].map((details) => details.open);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll("details").forEach((details, place) => (details.open = open[place] ?? details.open));
  if (focused) region.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

// False if a region had to be left for later.
function update(page) {
  let complete = true;
  for (const [id, html] of served) {
    const region = document.getElementById(id);
    const fresh = page.getElementById(id);
    if (!fresh || fresh.innerHTML === html) continue;
    if (region.hasAttribute("data-watched")) outdated = true;
    else if (isInUse(region)) complete = false;
    else {
      served.set(id, fresh.innerHTML);
      replace(region, fresh);
    }
  }
  for (const button of document.querySelectorAll("[data-offer]")) {
    button.disabled = page.getElementById(button.id)?.textContent !== button.textContent;
  }
  for (const offer of page.querySelectorAll("[data-offer]")) {
    outdated ||= document.getElementById(offer.id)?.textContent !== offer.textContent;
  }
  return complete;
}

async function read(path) {
  const response = await fetch(path, { redirect: "manual", signal: AbortSignal.timeout(15000) });
  if (response.type === "opaqueredirect") return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function poll() {
  try {
    const latest = document.hidden ? marker : await read("/changes");
    const html = latest === null || latest === marker ? latest : await read(location.pathname + location.search);
    if (html === null) return announce("You are signed out.", "Sign in");
    if (latest !== marker && update(new DOMParser().parseFromString(html, "text/html"))) marker = latest;
    announce(outdated ? "This page has changed." : "", "Reload");
  } catch {
    announce("The console does not answer, so this page may be out of date.", "Reload");
  }
  setTimeout(poll, POLL_MS);
}

setTimeout(poll, POLL_MS);
