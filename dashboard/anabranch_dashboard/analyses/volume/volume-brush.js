// Ranges of the fields' values, dragged out in the attribute space. Every view keeps to them.
"use strict";

Volume.Brush = class {
  // A span is two parts of a field's range, from 0 to 1.
  constructor(data, changed) {
    Object.assign(this, { data, changed, spans: new Map(), nodes: null, points: null });
    Volume.element("clear").onclick = () => this.set([], true);
  }

  // A drag in the parallel coordinates takes the axes that it crosses, or else the nearest.
  drag({ origin, geometry: { x0, x1, y0, y1 }, final }) {
    if (!final) return;
    const { ranges } = this.data;
    const [xs, ys] = [[x0, x1], [y0, y1]].map((ends) => ends.sort((a, b) => a - b));
    if (origin.name === "parallel") {
      const crossed = ranges.map((_, field) => field).filter((field) => xs[0] <= field && field <= xs[1]);
      const nearest = Math.max(0, Math.min(ranges.length - 1, Math.round((x0 + x1) / 2)));
      return this.set((crossed.length ? crossed : [nearest]).map((field) => [field, ys]));
    }
    const fields = ranges.length > 1 ? ["x", "y"].map((axis) => Volume.element(axis).selectedIndex) : [0];
    this.set(
      fields.map((field, axis) => {
        const [low, high] = Volume.span(ranges[field]);
        return [field, [xs, ys][axis].map((value) => (value - low) / (high - low))];
      }),
    );
  }

  set(spans, afresh = false) {
    if (afresh) this.spans.clear();
    for (const [field, span] of spans) this.spans.set(field, span.map((end) => Math.max(0, Math.min(1, end))));
    const { grid, points } = this.data;
    this.nodes = this.within(grid.values, 256);
    this.points = this.within(points.fields, points.bins);
    this.changed();
  }

  // Marks the places where every field lies in its span, or gives null if nothing is brushed.
  within(fields, steps) {
    if (!this.spans.size) return null;
    const inside = new Uint8Array(fields[0].length).fill(1);
    for (const [field, [low, high]] of this.spans) {
      const [values, least, most] = [fields[field], low * steps - 0.5, high * steps - 0.5];
      for (let at = 0; at < inside.length; at++) if (values[at] < least || values[at] > most) inside[at] = 0;
    }
    return inside;
  }

  update() {
    const { titles, ranges, points } = this.data;
    const spans = [...this.spans];
    const words = spans.map(([field, span]) => {
      const [low, high] = Volume.span(ranges[field]);
      return `${titles[field]} ${span.map((end) => Volume.number(low + end * (high - low))).join(" to ")}`;
    });
    const share = this.points && points.shares.reduce((sum, each, at) => sum + each * this.points[at], 0);
    Volume.element("brushed").textContent = spans.length
      ? `${words.join("; ")}: ${Volume.percent(share)} of the volume.`
      : "Drag in a plot of the values to brush a range.";
    Volume.element("clear").hidden = !spans.length;
    if (titles.length === 1) return;
    Volume.model("parallel spans").data = {
      x: spans.map(([field]) => field),
      bottom: spans.map(([, span]) => span[0]),
      top: spans.map(([, span]) => span[1]),
    };
  }
};
