// A stream's page. The URL's query is its whole state: a click changes it, and frames follow.
"use strict";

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
  const actions = new Actions(api, () => frames.acted());
  const SELECTION = { group: "", window: "", finding: "", rows: "", space: "" };
  const TABLED = ["clusters", "outliers", "search"];
  let focus = new URLSearchParams(location.search);
  let drawnGraph = null;
  let wanted = null; // The panel that a click asked for, which is brought into view when it comes.
  let acted = false; // Whether the last click changed something through the API.
  let typing = null;
  const known = new Map(); // Whether a report holds what a change of this focus leads to.
  let widths = measured();

  const whole = (name) => (/^\d+$/.test(focus.get(name)) ? Number(focus.get(name)) : null);
  const axisWidth = () => widths.axis;
  const paused = () => whole("last") !== null;
  // Tables stay with their space when the range changes.
  const tabled = () => ({ space: TABLED.includes(focus.get("tab")) ? (focus.get("space") ?? "") : "" });

  // Only on a resize: to read a width in the middle of a change would lay the page out twice.
  function measured() {
    const width = (selector) => root.querySelector(selector).clientWidth;
    return { axis: width("[data-figure=river] .model") || 600, graph: Math.max(330, 110 * Math.floor((width(".detail") - 28) / 110)) };
  }

  function extent() {
    const [first, last] = facts.extent ?? [0, 0];
    if (!offline) return [first, last];
    const end = Math.min(whole("last") ?? last, last);
    return [Math.min(whole("first") ?? first, end), end];
  }

  // The focus after these changes. An empty value takes a field out.
  function changed(changes) {
    const asked = new URLSearchParams(changes);
    const next = new URLSearchParams(focus);
    // Filters belong to one table, and a page to one list.
    const dropped = asked.has("tab") ? [...RecordTable.FILTERS, "page"] : asked.size && !asked.has("columns") ? ["skip"] : [];
    if (asked.has("tab") && offline) dropped.push("space");
    if (asked.has("tab") && asked.get("tab") !== (focus.get("tab") ?? "")) dropped.push("variable");
    if (asked.has("only")) dropped.push("older");
    for (const name of dropped) next.delete(name);
    for (const [name, value] of asked) {
      if (value === "") next.delete(name);
      else next.set(name, value);
    }
    return next;
  }

  function panelFor(asked) {
    if (asked.get("tab") === "records" && asked.size > 1) return asked.get("finding") || asked.get("variable") ? "traces" : "graphs";
    if (asked.get("key") && focus.get("tab") === "fleet") return "key";
    return asked.size > 1 && ["incident", "search", "outliers"].includes(asked.get("tab")) ? asked.get("tab") : null;
  }

  function go(changes, record = "pushState") {
    const asked = new URLSearchParams(changes);
    const next = changed(asked);
    if (offline && asked.size && !frames.holds(next)) return actions.say("This report leaves that out, to stay small.");
    focus = next;
    known.clear();
    wanted = panelFor(asked);
    const query = focus.size ? `?${focus}` : "";
    if (query !== location.search) history[record](null, "", location.pathname + query);
    board.clickedUntil = performance.now() + 2000;
    reflect();
    frames.ask(`${focus}&width=${widths.graph}`);
  }

  // What is chosen must stay in view, so choosing it stops the axis.
  function choose(changes) {
    const [first, last] = extent();
    const stop = paused() || offline ? {} : { first, last };
    go({ ...stop, ...Object.fromEntries(new URLSearchParams(changes)) });
  }

  // A report shows the nearest group that it holds, and says so.
  function showGroup(group, changes) {
    if (!offline) return choose({ ...changes, group });
    const held = frames.groupsOf(changes.space);
    const nearest = frames.nearestGroup(group, group, group, held.length ? held : frames.groups);
    choose({ ...changes, group: nearest, space: held.length ? changes.space : "" });
    if (!held.length) actions.say(`This report holds no graph of subspace ${changes.space}, so another is shown.`);
    else if (nearest !== group) actions.say(`This report holds no graph of group ${group}. The nearest, ${nearest}, is shown.`);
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
    const [id, first, last] = (offline && "graphs" in news && !focus.has("group") && frames.windows.find(([id]) => id === whole("window"))) || [];
    if (facts.group < first || facts.group > last) actions.say(`This report holds no graph of window ${id}. The nearest group is shown.`);
    root.dispatchEvent(new CustomEvent("frames", { detail: { panels: Object.keys(news), facts } }));
  }

  // Makes the controls, the axis and the selection agree with the focus.
  function reflect() {
    const tab = [...all("[data-tab]")].some((button) => button.dataset.tab === focus.get("tab")) ? focus.get("tab") : "variables";
    const queue = focus.get("queue") ?? (["kind", "show", "finding"].some((name) => focus.has(name)) ? "findings" : "incidents");
    const press = (button, on) => button.getAttribute("aria-pressed") !== `${on}` && button.setAttribute("aria-pressed", on);
    for (const pane of all("[data-pane]")) pane.toggleAttribute("hidden", pane.dataset.pane !== tab);
    for (const button of all("[data-tab]")) press(button, button.dataset.tab === tab);
    root.querySelector("[data-tab=incident]").hidden = whole("incident") === null;
    root.querySelector("[data-tab=fleet]").hidden = !facts.fleet;
    for (const list of all("[data-queue]")) list.toggleAttribute("hidden", list.dataset.queue !== queue);
    for (const button of all('[data-go^="queue="]')) press(button, button.dataset.go === `queue=${queue}`);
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
    board.set("ticker", { desired_num_ticks: Math.max(2, Math.min(8, Math.floor(axisWidth() / 130))) });
    board.set("cursor", { location: whole("group") === null ? null : whole("group") + 0.5 });
    const rows = new Set(RecordTable.unpackRows(focus.get("rows")));
    const nodes = models.get("graphs.nodes");
    const indices = rows.size ? nodes.data.row.flatMap((row, index) => (rows.has(row) ? [index] : [])) : [];
    nodes.selected.indices = indices;
    const ringed = indices.length > 12 ? [] : indices;
    const rings = Object.keys(models.get("graphs.rings").data).map((column) => [column, ringed.map((index) => nodes.data[column][index])]);
    board.setData("graphs.rings", Object.fromEntries(rings));
    const { id, left, right } = models.get("river.windows").data;
    const at = id.indexOf(whole("window"));
    board.setData("river.chosen", at < 0 ? { left: [], right: [] } : { left: [left[at]], right: [right[at]] });
    labelWindows(first, last + 1);
    board.set("variables.width", { end: facts.width ?? 1 });
    highlight();
  }

  // Each gets as much of its name as fits.
  function labelWindows(start, end) {
    const { id, left, right } = models.get("river.windows").data;
    const labels = { x: [], text: [] };
    for (const [at, number] of id.entries()) {
      const [from, to] = [Math.max(left[at], start), Math.min(right[at], end)];
      const letters = (((to - from) / (end - start)) * axisWidth() - 5) / 7;
      const text = ["Window ", ""].map((word) => word + number.toLocaleString("en-US")).find((name) => name.length <= letters);
      if (!text) continue;
      labels.x.push((from + to) / 2);
      labels.text.push(text);
    }
    board.setData("river.labels", labels);
  }

  function highlight() {
    const rows = new Set(RecordTable.unpackRows(focus.get("rows")));
    for (const field of ["finding", "incident", "key"]) {
      for (const item of all(`[data-${field}]`)) item.classList.toggle("chosen", item.dataset[field] === focus.get(field));
    }
    for (const line of all("[data-row]")) line.classList.toggle("chosen", rows.size < 13 && rows.has(Number(line.dataset.row)));
    if (offline) offerWhatIsHeld();
  }

  // In a report, a link to what it does not hold is plain text, and such a button or option is not there.
  function offerWhatIsHeld() {
    const held = (changes) => {
      if (!known.has(changes)) known.set(changes, frames.holds(changed(changes)));
      return known.get(changes);
    };
    for (const control of all("[data-go]:not([data-tab])")) {
      if (control.closest("[data-pane][hidden]")) continue;
      const offered = held(control.dataset.go);
      control.classList.toggle("unheld", !offered);
      if (control.nodeName === "A" && offered) control.href = `?${control.dataset.go}`;
      else control.removeAttribute("href");
    }
    for (const option of all("[data-fixed] option")) option.hidden = !held(`group=${facts.group}&space=${option.value}&finding=`);
    for (const option of all("datalist option")) option.disabled = !(`variable=${option.value}` in frames.panels.traces.stored);
    for (const button of all("[data-step]")) button.disabled = !frames.groups.some((group) => (group - facts.group) * button.dataset.step > 0);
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
    choose({ group: offline ? (held ?? facts.group) : wanted, rows: "", window: "", ...(offline && { space: "" }) });
  }

  root.addEventListener("click", (event) => {
    const control = event.target.closest("a[href], button");
    // After the first half of a double click, another entry may lie under the pointer.
    if (event.detail > 1 && acted) return event.preventDefault();
    acted = control?.dataset.request !== undefined;
    if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { go: changes, span, move: direction, step: steps } = control.dataset;
    if (changes !== undefined) {
      event.preventDefault();
      (/(^|&)group=\d/.test(changes) ? choose : go)(changes);
    } else if (span !== undefined) go({ ...SELECTION, ...tabled(), first: "", last: "", span: offline ? "" : span });
    else if (direction) move(Number(direction));
    else if (steps) step(Number(steps));
    else if (acted) actions.press(control);
    else if (control.id === "pause") paused() ? go({ ...SELECTION, ...tabled(), first: "", last: "" }) : choose({});
  });
  root.addEventListener("change", ({ target }) => {
    const { field } = target.dataset;
    if ("fixed" in target.dataset) choose({ space: target.value, group: facts.group });
    else if (field) go({ [field]: target.value });
    else if (target.list && [...target.list.options].some((option) => option.value === target.value)) {
      const charted = focus.get("tab") === "incident" || (focus.get("tab") === "fleet" && focus.has("key"));
      go(charted && !offline ? { variable: target.value } : { tab: "records", finding: "", variable: target.value });
      target.value = "";
    }
  });
  root.addEventListener("input", ({ target }) => {
    if (!target.dataset.typed) return;
    clearTimeout(typing);
    typing = setTimeout(() => go({ [target.dataset.typed]: target.value }, "replaceState"), 200);
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!("filter" in event.target.dataset)) return;
    go(RecordTable.filterOf(event.target, focus));
    event.target.elements.value.value = "";
  });
  addEventListener("resize", () => {
    widths = measured();
    go({}, "replaceState");
  });
  addEventListener("popstate", () => {
    focus = new URLSearchParams(location.search);
    go({}, "replaceState");
  });

  attachFigures(board, { extent, go, choose, showGroup, setRange, tabled, axisWidth, SELECTION, focus: () => focus });
  board.drawTable = (table, slot) => RecordTable.draw(table, focus, offline ? "" : api, slot === "picked");
  board.onFilled = highlight;
  for (const [name, value] of new URLSearchParams(frames.opening)) if (value) focus.set(name, value);
  go({}, "replaceState");
  if (focus.get("tab") === "incident") wanted = "incident"; // An alert's link, perhaps on a phone.
});
