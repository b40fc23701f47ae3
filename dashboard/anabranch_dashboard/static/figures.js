// What the Bokeh figures call: the labels of the time axis, and what a click on a figure leads to.
"use strict";

Anabranch.tickLabel = () => ""; // until there are frames

// `page` has the functions of stream.js that read and change the focus.
function attachFigures({ facts, models }, page) {
  const { extent, go, choose, setRange, SELECTION } = page;
  const count = (value) => value.toLocaleString("en-US");
  const stamp = (date) => date.toISOString().replace("T", " ");
  const bucketAt = (x) => (facts.buckets ? facts.buckets.first.findLastIndex((first) => first <= x) : -1);

  function timeAt(x) {
    const index = bucketAt(x);
    if (index < 0) return null;
    const { first, last, start, end } = facts.buckets;
    if (start[index] === null || end[index] === null) return null;
    const along = Math.min(1, (x - first[index]) / (last[index] + 1 - first[index]));
    const date = new Date(1000 * (start[index] + along * (end[index] - start[index])));
    return Number.isNaN(date.getTime()) ? null : date;
  }

  // The focus of the shape nearest to x, if one is within reach. Of several, the last drawn is on top.
  function nearest(lefts, rights, focuses, x) {
    const [first, last] = extent();
    const distances = lefts.map((left, index) => (focuses[index] ? Math.max(left - x, x - rights[index], 0) : Infinity));
    const least = Math.min(...distances, (last + 1 - first) / 100);
    return focuses[distances.lastIndexOf(least)];
  }

  Object.assign(Anabranch, {
    tickLabel(tick) {
      const [first, last] = extent();
      // A label at either end would be cut off.
      if (Math.min(tick - first, last + 1 - tick) < (36 / page.axisWidth()) * (last + 1 - first)) return "";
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
      const focus = page.focus();
      if (figure === "river" && y < facts.strips.marks) {
        const { data } = models.get(y < facts.strips.incidents ? "river.incidents" : "river.marks");
        const found = nearest(data.left ?? data.x, data.right ?? data.x, data.go, x);
        if (found) return go(found);
      } else if (figure === "moves" || (figure === "river" && y < facts.strips.windows)) {
        const { left, id } = models.get("river.windows").data;
        const tab = focus.get("tab") === "subspaces" ? "subspaces" : "variables";
        return choose({ ...SELECTION, tab, window: id[Math.max(0, left.findLastIndex((start) => start <= x))] });
      } else if (figure === "lineage") {
        const cluster = facts.lineage.clusters[Math.floor(y / facts.lineage.height)];
        return cluster !== undefined && go({ tab: "search", cluster });
      }
      const space = figure === "lanes" ? (facts.lanes.spaces[Math.floor(y / facts.lanes.height)] ?? "") : page.tabled().space;
      const kept = figure === "traces" ? { finding: focus.get("finding") ?? "" } : { variable: "" };
      page.showGroup(Math.min(Math.floor(x), last), { ...SELECTION, ...kept, tab: "records", space });
    },

    tappedVariable(x, y) {
      const nodes = models.get("variables.nodes").data;
      const distances = nodes.x.map((at, i) => (Math.abs(nodes.y[i] - y) < 8 ? Math.abs(at - x) : Infinity));
      const least = distances.reduce((a, b) => Math.min(a, b), 50);
      const variable = nodes.variable[distances.indexOf(least)];
      if (variable) go({ tab: "records", finding: "", variable });
    },

    zoomed: (start, end) => setRange(Math.floor(start), Math.ceil(end) - 1),

    selected() {
      const nodes = models.get("graphs.nodes");
      choose({ group: facts.group, rows: RecordTable.packRows([...nodes.selected.indices].map((index) => nodes.data.row[index])) });
    },
  });
}
