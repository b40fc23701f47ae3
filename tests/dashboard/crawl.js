// Uses every link, button, menu and shape in a figure of a report once, from the view in which it was first seen.
// Gives how many it used, and those that led to a placeholder, to an excuse or to an empty view.
async () => {
  const seen = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
  const toast = document.getElementById("toast");
  const show = (query) => {
    history.replaceState(null, "", location.pathname + query);
    dispatchEvent(new Event("popstate"));
  };

  // Bokeh takes new data in a chain of promises, which a user's next click cannot overtake.
  async function settled() {
    for (let turn = 0; turn < 200; turn++) await null;
  }

  function offers() {
    const found = new Map();
    for (const control of seen("#stream :is(a[href], button):not(:disabled, [popovertarget], form *, #toast *)")) {
      const { go, step, move, span } = control.dataset;
      // Sorting and filtering are done in the page, by the same code for every value of a column.
      const local = /^(sort=-?.*|where=.*%3D|cluster=|skip=)/.exec(go)?.[1].replace(/=-|.*%0A|^where=/g, "");
      const kind = local ? `${control.closest("[data-slot]").dataset.slot} ${local}` : go?.replace(/&rows=\d+/, "&rows=");
      found.set(kind ?? `${step} ${move} ${span} ${step && document.querySelector("[data-slot=graphs] h2").textContent}`, () => control.click());
    }
    for (const menu of seen("#stream select[data-field]")) {
      for (const { value } of [...menu.options].filter((option) => !option.hidden)) {
        const group = "fixed" in menu.dataset ? document.querySelector("[data-slot=graphs] h2").textContent : "";
        found.set(`${menu.dataset.field}: ${value} ${group}`, () => {
          menu.value = value;
          menu.dispatchEvent(new Event("change", { bubbles: true }));
        });
      }
    }
    for (const [name, tap] of taps()) found.set(name, tap);
    return found;
  }

  function* taps() {
    const data = (name) => Bokeh.documents[0].get_model_by_name(name).data;
    const { start, end } = Bokeh.documents[0].get_model_by_name("time");
    const tap = (figure, x, y, name) => (x >= start && x <= end ? [[`${figure} ${name}`, () => Anabranch.tapped(figure, x, y)]] : []);
    const [incidents, marks, windows, nodes] = ["river.incidents", "river.marks", "river.windows", "variables.nodes"].map(data);
    for (const [at, left] of incidents.left.entries()) yield* tap("river", left, 9, `incident ${at}`);
    for (const [at, x] of marks.x.entries()) yield* tap("river", x, 57, `mark ${at}`);
    for (const [at, left] of windows.left.entries()) yield* [...tap("river", left, 75, `window ${at}`), ...tap("river", left, 150, `group ${left}`)];
    for (const [figure, height] of [["lanes", 72], ["lineage", 20]]) {
      for (const [at, label] of seen(`[data-slot=${figure}] > *`).entries()) yield* tap(figure, end - 0.5, (at + 0.5) * height, label.innerText.split("\n")[0]);
    }
    if (!seen("[data-figure=variables]").length) return;
    for (const [at, name] of nodes.variable.entries()) yield [`variable ${name}`, () => Anabranch.tappedVariable(nodes.x[at], nodes.y[at])];
  }

  const used = new Set();
  const dead = [];
  const todo = [["", null]];
  for (const [query, name] of todo) {
    show(query);
    await settled();
    toast.hidden = true;
    if (name) (offers().get(name) ?? (() => dead.push(`${name} from ${query}: Back does not bring it back`)))();
    await settled();
    const excuse = seen("[data-problem]")[0]?.dataset.problem ?? (!toast.hidden && /leaves that out/.exec(toast.innerText)?.[0]);
    const broken = seen("option:disabled, a[href]:not([data-go])").length || !seen("[data-pane] :is(h2, h3)").length;
    if (excuse || broken) dead.push(`${name} from ${query}: ${excuse || "nothing is shown"}`);
    for (const offer of offers().keys()) {
      if (!used.has(offer)) todo.push([location.search, offer]);
      used.add(offer);
    }
  }
  return [used.size, dead];
}
