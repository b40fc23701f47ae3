// Draws the page's Bokeh models, and reloads the page when a lost service is back.
"use strict";

const Anabranch = {
  // The path under which the service lies, with a slash at each end.
  root: document.documentElement.dataset.root,
  json: (id) => JSON.parse(document.getElementById(id).textContent),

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
