// Draws the page's Bokeh models, updates live HTML in place, and reloads the page when a lost service is back.
"use strict";

const Anabranch = {
  // The path under which the service lies, with a slash at each end.
  root: document.documentElement.dataset.root,
  json: (id) => JSON.parse(document.getElementById(id).textContent),

  // Makes an element hold this HTML, and keeps the nodes that stay, with their focus, scrolling and typing.
  morph(element, html) {
    const fresh = Object.assign(document.createElement("template"), { innerHTML: html });
    const focused = document.activeElement;
    patchChildren(element, fresh.content);
    if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  },

  signedOut() {
    const notice = document.getElementById("signed-out");
    const here = `/${location.pathname.slice(Anabranch.root.length)}${location.search}`;
    notice.querySelector("a").search = new URLSearchParams({ next: here });
    notice.hidden = false;
  },

  async reconnect() {
    const notice = document.getElementById("connection");
    if (!notice.hidden) return;
    notice.hidden = false;
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, 1000));
      const reply = await fetch(`${Anabranch.root}live/ping`, { signal: AbortSignal.timeout(5000) }).catch(() => null);
      // A refusal counts too: the reload then shows the login page.
      if (reply && reply.status < 500) return location.reload();
    }
  },
};

// A node with a data-id or a data-slot is only ever matched with its namesake.
function patchChildren(parent, fresh) {
  const id = (node) => node.dataset?.id ?? node.dataset?.slot;
  const wanted = new Set([...fresh.children].map(id));
  const named = new Map();
  for (const child of [...parent.children]) {
    if (id(child) === undefined) continue;
    if (wanted.has(id(child))) named.set(id(child), child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const node of [...fresh.childNodes]) {
    const old = id(node) !== undefined ? named.get(id(node)) : next?.nodeName === node.nodeName && id(next) === undefined && next;
    // Moving a node resets its scrolling, so the nameless ones before it go instead.
    while (old && next && next !== old && id(next) === undefined) next = removed(next);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old || node, next);
    if (old && !old.isEqualNode(node)) patchNode(old, node);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function patchNode(old, node) {
  if (!old.attributes) return void (old.data = node.data);
  const retyped = old.nodeName === "INPUT" && old.defaultValue !== node.defaultValue && old !== document.activeElement;
  const chosen = node.nodeName === "SELECT" && node.querySelector("[selected]")?.value;
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (!node.hasAttribute("data-slot")) patchChildren(old, node);
  if (retyped) old.value = old.defaultValue;
  if (chosen) old.value = chosen;
}

// A page's socket outlives its cookie, so only a request shows that the cookie is gone.
if (document.getElementById("session")) {
  const check = async () => {
    const reply = !document.hidden && (await fetch(`${Anabranch.root}live/ping`).catch(() => null));
    if (reply?.status === 401) Anabranch.signedOut();
    else if (reply?.ok) document.getElementById("signed-out").hidden = true;
  };
  setInterval(check, 15_000);
  document.addEventListener("visibilitychange", check);
}

// Resolves to the Bokeh document, once all scripts have run and the models are in the page.
Anabranch.ready = new Promise((resolve) => {
  addEventListener("DOMContentLoaded", async () => {
    Bokeh.set_log_level("warn");
    // Bokeh takes a quick second click, or a slow one, for other gestures, and the click would be lost.
    Object.assign(Bokeh.require("core/ui_gestures").UIGestures, { doubletap_threshold: 0, press_threshold: 60_000 });
    const item = Anabranch.json("bokeh-item");
    const [views] = await Bokeh.embed.embed_items(Anabranch.json("bokeh-documents"), [item], `${Anabranch.root}live`);
    if (!views) return Anabranch.reconnect();
    const [doc] = Bokeh.documents;
    doc.on_event("connection_lost", Anabranch.reconnect);
    document.body.dataset.ready = "true";
    resolve(doc);
  });
});

// A page that the Back button restores has no socket any more.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Live HTML may be replaced between a press and its release, and the browser then drops the click.
{
  const control = (event) => event.composedPath().find((node) => node.matches?.("a[href], button"));
  let pressed = null;
  addEventListener("pointerdown", (event) => (pressed = event.button === 0 ? control(event) : null));
  addEventListener("pointerup", (event) => {
    const released = control(event);
    if (pressed && !pressed.isConnected && released?.cloneNode().isEqualNode(pressed.cloneNode())) released.click();
    pressed = null;
  });
}
