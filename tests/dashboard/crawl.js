// Uses every link, button and menu of a report once, from the view in which it was first seen.
// Gives how many it used, and those that led to a placeholder, to an excuse or to an empty view.
async () => {
  const seen = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
  const toast = document.getElementById("toast");
  const show = (query) => {
    history.replaceState(null, "", location.pathname + query);
    dispatchEvent(new Event("popstate"));
  };

  function offers() {
    const found = new Map();
    for (const control of seen("#stream :is(a[href], button):not(:disabled, [popovertarget], form *, #toast *)")) {
      const { go, step, move, span } = control.dataset;
      // Sorting and filtering are done in the page, by the same code for every column and value.
      const local = /^(sort|where|cluster|skip)=/.exec(go)?.[1];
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
    return found;
  }

  const used = new Set();
  const dead = [];
  const todo = [["", null]];
  for (const [query, name] of todo) {
    show(query);
    toast.hidden = true;
    if (name) offers().get(name)();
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
