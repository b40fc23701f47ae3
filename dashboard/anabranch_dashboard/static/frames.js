// Puts frames on the screen, and gets them: from the Bokeh session, or from the report's own store.
"use strict";

class Board {
  constructor(doc) {
    this.models = new Map([...doc.all_models].filter((model) => model.name).map((model) => [model.name, model]));
    this.facts = {};
    this.html = new Map();
    this.shown = new WeakMap();
    this.pointer = { target: null, until: 0 };
    this.clickedUntil = 0; // Until then, the user is waiting for the answer to a click.
    addEventListener("pointermove", (event) => {
      if (performance.now() > this.clickedUntil) this.pointer = { target: event.target, until: performance.now() + 1500 };
    });
    addEventListener("click", () => {
      this.pointer.until = 0;
      this.clickedUntil = performance.now() + 2000;
    }, true);
    setInterval(() => this.fillSlots(), 500);
    // Bokeh places new patches only when it paints them, and throws if the pointer moves before that.
    for (const { model, glyph } of Bokeh.index.all_views()) {
      if (model.glyph?.type !== "Patches") continue;
      const hitTest = glyph.hit_test.bind(glyph);
      glyph.hit_test = (geometry) => {
        glyph.map_data();
        return hitTest(geometry);
      };
    }
  }

  set(name, values) {
    this.models.get(name).setv(values, { sync: false });
  }

  // Bokeh compares the old value with the new, so data that have not changed cost no drawing.
  setData(source, data) {
    this.set(source, { data });
  }

  show(name, { html = {}, tables = {}, data = {}, heights = {}, facts = {}, problem = "", absent = false }) {
    const panel = document.querySelector(`[data-panel="${name}"]`);
    if (panel && problem) panel.dataset.problem = problem;
    else if (panel) delete panel.dataset.problem;
    panel?.classList.toggle("absent", absent);
    Object.assign(this.facts, facts);
    // A panel's slots come and go with its content, so it replaces them all.
    this.html.set(name, { ...html, ...tables });
    for (const [figure, height] of Object.entries(heights)) {
      document.querySelector(`[data-figure="${figure}"]`).hidden = height === 0;
      if (height === 0) continue;
      this.set(figure, { frame_height: height });
      this.models.get(figure).y_range.setv({ start: height, end: 0 }, { sync: false });
    }
    for (const [source, columns] of Object.entries(data)) {
      this.setData(source, Object.fromEntries(Object.entries(columns).map(([key, list]) => [key, withNaN(list)])));
    }
  }

  // A slot's content is HTML, or a table, which `drawTable` turns into HTML.
  fillSlots() {
    if (this.fill(document, Object.assign({}, ...this.html.values()))) this.onFilled();
  }

  fill(root, contents) {
    let filled = false;
    for (const slot of root.querySelectorAll("[data-slot]")) {
      const content = contents[slot.dataset.slot] ?? "";
      if ((this.shown.get(slot) ?? "") === content || !slot.isConnected || this.inUse(slot)) continue;
      Anabranch.morph(slot, typeof content === "string" ? content : this.drawTable(content, slot.dataset.slot));
      this.shown.set(slot, content);
      this.fill(slot, contents);
      filled = true;
    }
    return filled;
  }

  // Lists hold still under a moving pointer, and while text in them is selected or a menu is open.
  inUse(slot) {
    if (performance.now() < this.clickedUntil || !this.shown.has(slot)) return false;
    const selection = getSelection();
    if (!selection.isCollapsed && slot.contains(selection.anchorNode)) return true;
    if (CSS.supports("selector(:open)") && slot.querySelector("select:open")) return true;
    return "steady" in slot.dataset && performance.now() < this.pointer.until && slot.contains(this.pointer.target);
  }
}

// JSON has no NaN, which Bokeh needs for a gap.
function withNaN(list) {
  return list.map((value) => (Array.isArray(value) ? withNaN(value) : (value ?? NaN)));
}

// Asks the service for a focus, and passes on the frames that it sends.
class LiveFrames {
  constructor(channel, receive) {
    this.channel = channel;
    this.opening = channel.opening;
    let waiting = null;
    let number = 0;
    // A broken network closes no socket, but the service is never silent for this long.
    let heard = performance.now();
    document.addEventListener("visibilitychange", () => (heard = performance.now()));
    setInterval(() => !document.hidden && !waiting && performance.now() - heard > 20_000 && Anabranch.reconnect(), 2000);
    channel.properties.message.change.connect(() => {
      const message = JSON.parse(channel.message);
      number = message.number;
      heard = performance.now();
      // A hidden tab gets no animation frames. It then confirms nothing, and the service stops sending.
      if (!waiting) {
        requestAnimationFrame(() => {
          const frames = waiting;
          waiting = null;
          if (number - channel.seen >= 6) channel.seen = number;
          receive(frames);
        });
      }
      waiting = { ...waiting, ...message.frames };
    });
  }

  ask(focus) {
    this.channel.query = `?${focus}`;
  }

  acted() {
    this.channel.actions += 1;
  }
}

// Finds a focus's frames among those that the report holds.
class StoredFrames {
  constructor(store, receive) {
    Object.assign(this, store, { receive, opening: "", current: {} });
  }

  ask(focus) {
    const news = {};
    for (const [name, frame] of Object.entries(this.find(new URLSearchParams(focus)))) {
      const shown = frame ?? this.missing;
      // A table is drawn anew for each focus, since it is filtered here.
      if (shown.tables) news[name] = { ...shown, tables: Object.fromEntries(Object.entries(shown.tables).map(([slot, table]) => [slot, { ...table }])) };
      else if (shown !== this.current[name]) news[name] = shown;
      this.current[name] = shown;
    }
    this.receive(news);
  }

  holds(focus) {
    return Object.values(this.find(focus)).every(Boolean);
  }

  // Each panel of the focus's tab, with its frame or undefined.
  find(focus) {
    const values = new URLSearchParams(focus);
    const group = values.get("group") ?? values.get("last");
    const windowOf = (group) => this.windows.findLast(([, first]) => first <= group);
    if (!values.has("group")) {
      const [, first, last] = this.windows.find(([id]) => `${id}` === values.get("window")) ?? [];
      values.set("group", this.nearestGroup(last ?? Number(group ?? this.groups.at(-1)), first, last));
    }
    if (!values.has("window") && group !== null && windowOf(Number(group))) values.set("window", windowOf(Number(group))[0]);
    if (values.get("page") === "0") values.delete("page");
    // A finding is shown by its traces and its samples, with its group's graphs if they are held.
    const graphless = values.has("finding") && !this.groups.includes(Number(values.get("group")));
    if (values.has("finding") && !this.groupsOf(values.get("space")).includes(Number(values.get("group")))) values.delete("space");
    // A stored frame may be the key of another, which is the same.
    const frames = {};
    for (const [name, { tab, fields, stored }] of Object.entries(this.panels)) {
      if (tab && tab !== (values.get("tab") ?? "variables")) continue;
      const key = fields.filter((field) => values.has(field)).map((field) => `${field}=${values.get(field)}`).join("&");
      frames[name] = (typeof stored[key] === "string" ? stored[stored[key]] : stored[key]) ?? (graphless && fields.includes("group") ? { absent: true } : undefined);
    }
    return frames;
  }

  groupsOf(space) {
    return this.groups.filter((group) => !space || `group=${group}&space=${space}` in this.panels.graphs.stored);
  }

  // Those from `first` to `last` are preferred.
  nearestGroup(group, first = group, last = group, held = this.groups) {
    const distance = (other) => Math.abs(other - group) + (other < first || other > last ? 1e15 : 0);
    return held.reduce((best, other) => (distance(other) < distance(best) ? other : best), held[0] ?? group);
  }
}
