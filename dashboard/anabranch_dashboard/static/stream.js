// A stream's page. The URL's query is its whole state: a click changes it, and frames follow.
"use strict";

Anabranch.tickLabel = () => ""; // until there are frames

Anabranch.ready.then((doc) => {
  const root = document.getElementById("stream");
  const all = (selector) => root.querySelectorAll(selector);
  const api = `${Anabranch.root}api/v1/streams/${encodeURIComponent(root.dataset.name)}`;
  const board = new Board(doc);
  const { facts, models } = board;
  const offline = !models.has("channel");
  const frames = offline
    ? new StoredFrames(Anabranch.json("frames"), receive)
    : new LiveFrames(models.get("channel"), receive);
  const SELECTION = { group: "", window: "", finding: "", rows: "", space: "" };
  let focus = new URLSearchParams(location.search);
  let drawnGraph = null;
  let wanted = null; // The panel that a click asked for, which is brought into view when it comes.

  const whole = (name) => (/^\d+$/.test(focus.get(name)) ? Number(focus.get(name)) : null);
  const count = (value) => value.toLocaleString("en-US");
  const paused = () => whole("last") !== null;
  // The tables of clusters and outliers stay with their space when the range changes.
  const tabled = () => ({ space: ["clusters", "outliers"].includes(focus.get("tab")) ? (focus.get("space") ?? "") : "" });

  function extent() {
    const [first, last] = facts.extent ?? [0, 0];
    if (!offline) return [first, last];
    const end = Math.min(whole("last") ?? last, last);
    return [Math.min(whole("first") ?? first, end), end];
  }

  // Applies changes to the focus. An empty value takes a field out.
  function go(changes, record = "pushState") {
    for (const [name, value] of new URLSearchParams(changes)) {
      if (value === "") focus.delete(name);
      else focus.set(name, value);
    }
    const asked = new URLSearchParams(changes);
    if (asked.get("tab") === "records" && asked.size > 1) wanted = asked.get("finding") || asked.get("variable") ? "traces" : "graphs";
    const query = focus.size ? `?${focus}` : "";
    if (query !== location.search) history[record](null, "", location.pathname + query);
    board.clickedUntil = performance.now() + 2000;
    reflect();
    frames.ask(`${focus}&width=${Math.max(330, 110 * Math.floor((root.querySelector(".detail").clientWidth - 28) / 110))}`);
  }

  // What is chosen must stay in view, so choosing it stops the axis.
  function choose(changes) {
    const [first, last] = extent();
    const stop = paused() || offline ? {} : { first, last };
    go({ ...stop, ...Object.fromEntries(new URLSearchParams(changes)) });
  }

  function receive(news) {
    for (const [name, frame] of Object.entries(news)) board.show(name, frame);
    if ("graphs" in news && `${facts.group} ${focus.get("space")}` !== drawnGraph) {
      drawnGraph = `${facts.group} ${focus.get("space")}`;
      for (const name of ["graph-full", "graph-subspace"]) {
        const { x_range, y_range, frame_height } = models.get(name);
        x_range.setv({ start: 0, end: frame_height }, { sync: false });
        y_range.setv({ start: frame_height, end: 0 }, { sync: false });
      }
    }
    board.fillSlots();
    reflect();
    if (wanted && performance.now() < board.clickedUntil && (wanted in news || offline)) {
      root.querySelector(`[data-panel="${wanted}"]`).scrollIntoView({ block: "nearest" });
      wanted = null;
    }
    root.dispatchEvent(new CustomEvent("frames", { detail: { panels: Object.keys(news), facts } }));
  }

  // Makes the controls, the axis and the selection agree with the focus.
  function reflect() {
    const tabs = [...all("[data-tab]")].map((button) => button.dataset.tab);
    const tab = tabs.includes(focus.get("tab")) ? focus.get("tab") : tabs[0];
    const press = (button, on) => button.getAttribute("aria-pressed") !== `${on}` && button.setAttribute("aria-pressed", on);
    for (const pane of all("[data-pane]")) pane.toggleAttribute("hidden", pane.dataset.pane !== tab);
    for (const button of all("[data-tab]")) press(button, button.dataset.tab === tab);
    for (const button of all('[data-go^="mode="]')) press(button, button.dataset.go === `mode=${focus.get("mode") ?? ""}`);
    for (const button of all("[data-span]")) {
      press(button, !paused() && (offline || button.dataset.span === (focus.get("span") ?? "")));
      button.toggleAttribute("hidden", Number(button.dataset.span) > 0 && facts.timed === false);
    }
    for (const menu of all("[data-field]:not([data-fixed])")) {
      const value = focus.get(menu.dataset.field) ?? "";
      if (menu.dataset.shown !== value) menu.value = menu.dataset.shown = value;
    }
    const pause = document.getElementById("pause");
    if (pause && pause.classList.contains("primary") !== paused()) {
      pause.textContent = paused() ? "Go live" : "Pause";
      pause.classList.toggle("primary", paused());
    }
    const [first, last] = extent();
    for (const link of all("[data-pane]:not([hidden]) [data-export]")) {
      link.href = `${api}/${link.dataset.export}&first_group=${first}&last_group=${last}&space=${whole("space") ?? 0}`;
    }
    document.getElementById("subspace-graph").toggleAttribute("hidden", facts.paired === false);
    board.set("time", { start: first, end: last + 1 });
    board.set("cursor", { location: whole("group") === null ? null : whole("group") + 0.5 });
    const rows = new Set(focus.get("rows")?.split(",").map(Number));
    const nodes = models.get("graphs.nodes");
    const indices = rows.size ? nodes.data.row.flatMap((row, index) => (rows.has(row) ? [index] : [])) : [];
    // A large selection is cut short in the URL, and must not shrink on the screen.
    const current = new Set(nodes.selected.indices);
    if (!(indices.length === MOST_ROWS && indices.every((index) => current.has(index)))) nodes.selected.indices = indices;
    const ringed = indices.length > 12 ? [] : indices;
    const rings = Object.keys(models.get("graphs.rings").data).map((column) => [column, ringed.map((index) => nodes.data[column][index])]);
    board.setData("graphs.rings", Object.fromEntries(rings));
    const { id, left, right } = models.get("river.windows").data;
    const at = id.indexOf(whole("window"));
    board.setData("river.chosen", at < 0 ? { left: [], right: [] } : { left: [left[at]], right: [right[at]] });
    board.set("variables.width", { end: facts.width ?? 1 });
    highlight();
  }

  function highlight() {
    const rows = new Set(focus.get("rows")?.split(","));
    for (const item of all("[data-finding]")) item.classList.toggle("chosen", item.dataset.finding === focus.get("finding"));
    for (const option of offline ? all("[data-fixed] option") : []) {
      option.disabled = !option.defaultSelected && !frames.holds(facts.group, option.value);
    }
    for (const line of all("[data-row]")) line.classList.toggle("chosen", rows.has(line.dataset.row));
  }

  function setRange(first, last) {
    const newest = facts.groups - 1;
    const width = Math.min(Math.max(Math.round(last - first), 4), newest);
    const start = Math.max(0, Math.min(Math.round(first), newest - width));
    go({ first: start, last: start + width });
  }

  function move(direction) {
    const [first, last] = extent();
    const half = (last + 1 - first) / 2;
    if (direction === 0) setRange(first - half, last + half);
    else setRange(first + direction * half, last + direction * half);
  }

  function step(direction) {
    const wanted = Math.max(0, Math.min(facts.group + direction, facts.groups - 1));
    const held = offline && (direction > 0 ? frames.groups.find((g) => g >= wanted) : frames.groups.findLast((g) => g <= wanted));
    choose({ group: offline ? (held ?? facts.group) : wanted, rows: "", window: "" });
  }

  async function request(button) {
    const [method, path] = button.dataset.request.split(" ");
    const refusal = document.getElementById("refusal");
    button.disabled = true;
    const reply = await fetch(`${api}/${path}`, { method }).catch(() => null);
    refusal.hidden = reply?.ok === true;
    if (reply?.ok) return frames.acted();
    button.disabled = false;
    refusal.textContent = (await reply?.json().catch(() => null))?.detail ?? "The service did not answer. Try again.";
  }

  root.addEventListener("click", (event) => {
    const control = event.target.closest("a, button");
    if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { go: changes, span, move: direction, step: steps, request: action } = control.dataset;
    if (changes !== undefined) {
      event.preventDefault();
      (/(^|&)group=\d/.test(changes) ? choose : go)(changes);
    } else if (span !== undefined) go({ ...SELECTION, ...tabled(), first: "", last: "", span: offline ? "" : span });
    else if (direction) move(Number(direction));
    else if (steps) step(Number(steps));
    else if (action) request(control);
    else if (control.id === "pause") paused() ? go({ ...SELECTION, ...tabled(), first: "", last: "" }) : choose({});
  });
  root.addEventListener("change", ({ target }) => {
    const { field } = target.dataset;
    if ("fixed" in target.dataset) choose({ space: target.value, group: facts.group });
    else if (field) go({ [field]: target.value });
  });
  addEventListener("resize", () => go({}, "replaceState"));
  addEventListener("popstate", () => {
    focus = new URLSearchParams(location.search);
    go({}, "replaceState");
  });

  function bucketAt(x) {
    return facts.buckets ? facts.buckets.first.findLastIndex((first) => first <= x) : -1;
  }

  function timeAt(x) {
    const index = bucketAt(x);
    if (index < 0) return null;
    const { first, last, start, end } = facts.buckets;
    if (start[index] === null || end[index] === null) return null;
    const along = Math.min(1, (x - first[index]) / (last[index] + 1 - first[index]));
    const date = new Date(1000 * (start[index] + along * (end[index] - start[index])));
    return Number.isNaN(date.getTime()) ? null : date;
  }

  const stamp = (date) => date.toISOString().replace("T", " ");
  const MOST_ROWS = 100;

  // Bokeh's figures call these.
  Object.assign(Anabranch, {
    tickLabel(tick) {
      const [first, last] = extent();
      // A label at either end would be cut off.
      if (Math.min(tick - first, last + 1 - tick) < 0.045 * (last + 1 - first)) return "";
      const date = timeAt(tick);
      if (!date) return count(tick);
      const days = Math.abs(timeAt(last + 1) - timeAt(first)) / 86_400_000;
      const part = days > 30 ? [0, 10] : days > 0.9 ? [5, 16] : [11, 19];
      return `${stamp(date).slice(...part)}\ngroup ${count(tick)}`;
    },

    describeMoment(x) {
      const index = bucketAt(x);
      if (index < 0) return "";
      const at = (name) => facts.buckets[name][index];
      const groups = at("first") === at("last") ? `Group ${count(at("first"))}` : `Groups ${count(at("first"))} to ${count(at("last"))}`;
      const date = timeAt(x);
      return `${groups}${date ? `, ${stamp(date).slice(0, 19)}` : ""}
        Full space: records ${count(at("records"))}, clusters ${at("clusters")}, outliers ${count(at("outliers"))}`;
    },

    tapped(figure, x, y) {
      const [first, last] = extent();
      if (x < first || x > last + 1) return;
      const group = Math.min(Math.floor(x), last);
      if (figure === "river" && y < facts.strips.marks) {
        const marks = models.get("river.marks").data;
        const reach = (last + 1 - first) / 100;
        const index = marks.x.reduce((best, at, i) => (Math.abs(at - x) <= (best < 0 ? reach : Math.abs(marks.x[best] - x)) ? i : best), -1);
        if (index >= 0) return go(marks.go[index]);
      } else if (figure === "moves" || (figure === "river" && y < facts.strips.windows)) {
        const { left, id } = models.get("river.windows").data;
        const tab = focus.get("tab") === "subspaces" ? "subspaces" : "";
        return choose({ ...SELECTION, tab, page: "", window: id[Math.max(0, left.findLastIndex((start) => start <= x))] });
      }
      const space = figure === "lanes" ? (facts.lanes.spaces[Math.floor(y / facts.lanes.height)] ?? "") : tabled().space;
      const kept = figure === "traces" ? { finding: focus.get("finding") ?? "" } : { variable: "" };
      choose({ ...SELECTION, ...kept, tab: "records", space, group: offline ? frames.nearestGroup(group) : group });
    },

    tappedVariable(x, y) {
      const nodes = models.get("variables.nodes").data;
      const distances = nodes.x.map((at, i) => (Math.abs(nodes.y[i] - y) < 8 ? Math.abs(at - x) : Infinity));
      const nearest = distances.reduce((a, b) => Math.min(a, b), 50);
      if (nearest < 50) go({ tab: "records", finding: "", variable: nodes.variable[distances.indexOf(nearest)] });
    },

    zoomed: (start, end) => setRange(Math.floor(start), Math.ceil(end) - 1),

    selected() {
      const nodes = models.get("graphs.nodes");
      // Outliers are last in the source, and matter most.
      const indices = [...nodes.selected.indices].sort((a, b) => b - a).slice(0, MOST_ROWS);
      choose({ group: facts.group, rows: indices.map((index) => nodes.data.row[index]).join(",") });
    },
  });

  board.onFilled = highlight;
  go(frames.opening, "replaceState");
});
