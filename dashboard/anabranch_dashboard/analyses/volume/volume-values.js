// The attribute space: parallel and star coordinates and the continuous scatterplot, or one field's histogram.
"use strict";

// About `most` of the chosen points. Each cluster gets them by the square root of its share, so that small
// ones show beside large ones.
Volume.samples = ({ shares, atoms }, choice, most) => {
  const { of, brush } = choice;
  const share = (at) => (brush.points?.[at] === 0 ? 0 : shares[at]);
  const totals = new Float64Array(choice.count);
  for (let at = 0; at < shares.length; at++) totals[of[atoms[at]]] += share(at);
  const claims = totals.map((total, id) => choice.chosen[id] * Math.sqrt(total) * (choice.isMode(id) ? 1 : 0.4));
  const budget = most / claims.reduce((a, b) => a + b);
  const rates = claims.map((claim, id) => claim && (claim * budget) / totals[id]);
  const due = new Float64Array(choice.count).fill(0.5);
  const samples = [];
  for (let at = 0; at < shares.length; at++) {
    const id = of[atoms[at]];
    for (due[id] += share(at) * rates[id]; due[id] >= 1; due[id]--)
      samples.push({ at, id, peers: claims[id] * budget });
  }
  return samples.sort((a, b) => choice.isMode(a.id) - choice.isMode(b.id) || a.id - b.id);
};

Volume.Star = class {
  static POINTS = 1500;

  constructor(data, choice) {
    Object.assign(this, { points: data.points, choice, axes: Volume.model("star axes") });
    for (const signal of [this.axes.change, this.axes.properties.data.change]) signal.connect(() => this.project());
  }

  update() {
    const { stop } = this.choice;
    this.samples = Volume.samples(this.points, this.choice, Volume.Star.POINTS);
    if (stop === this.stop) return this.project();
    this.stop = stop;
    this.axes.data = { ...this.axes.data, x: stop.star.map(([x]) => x), y: stop.star.map(([, y]) => y) };
  }

  project() {
    const { bins, fields } = this.points;
    const along = (axes) =>
      this.samples.map(({ at }) => fields.reduce((sum, field, k) => sum + (axes[k] * (field[at] + 0.5)) / bins, 0));
    Volume.model("star points").data = {
      x: along(this.axes.data.x),
      y: along(this.axes.data.y),
      colour: this.samples.map(({ id }) => Volume.css(this.choice.colour(id))),
    };
  }
};

Volume.Parallel = class {
  static LINES = 900;

  constructor(data, choice) {
    Object.assign(this, { points: data.points, choice });
  }

  update() {
    const { choice } = this;
    const { bins, fields } = this.points;
    const lines = Volume.samples(this.points, choice, Volume.Parallel.LINES * Math.min(1, 6 / fields.length));
    const axes = fields.map((_, axis) => axis);
    Volume.model("parallel lines").data = {
      xs: lines.map(() => axes),
      ys: lines.map(({ at }, line) => fields.map((field) => (field[at] + ((line * 0.618) % 1)) / bins)),
      colour: lines.map(({ id }) => Volume.css(choice.colour(id))),
      alpha: lines.map(({ peers }) => Math.min(0.6, Math.max(0.1, 3 / Math.sqrt(peers)))),
    };
  }
};

Volume.Scatter = class {
  static DECADES = 4.5;

  constructor(data, choice) {
    Object.assign(this, { points: data.points, ranges: data.ranges, choice });
    this.choosers = ["x", "y"].map(Volume.element);
    this.choosers.forEach((chooser, axis) => {
      chooser.selectedIndex = axis;
      chooser.onchange = () => {
        this.frame();
        this.update();
      };
    });
    this.frame();
  }

  frame() {
    const plot = Volume.model("scatter");
    const [x, y] = this.choosers.map((chooser) => Volume.span(this.ranges[chooser.selectedIndex]));
    for (const [range, [low, high]] of [
      [plot.x_range, x],
      [plot.y_range, y],
    ]) {
      const [start, end] = [low - 0.02 * (high - low), high + 0.02 * (high - low)];
      range.setv({ start, end, reset_start: start, reset_end: end });
    }
    this.placement = { x: [x[0]], y: [y[0]], dw: [x[1] - x[0]], dh: [y[1] - y[0]] };
  }

  // A pixel mixes the colours of the chosen clusters in it. Where there are none, the rest shows in grey.
  update() {
    const { choice } = this;
    const { bins, fields, shares, atoms } = this.points;
    const [across, up] = this.choosers.map((chooser) => fields[chooser.selectedIndex]);
    const { colours } = choice.stop;
    const modes = choice.stop.after.modes;
    // For each pixel: red, green, blue and their weight, then the chosen share and the whole share.
    const sums = new Float32Array(bins * bins * 6);
    for (let at = 0; at < shares.length; at++) {
      const id = choice.of[atoms[at]],
        share = shares[at],
        place = 6 * (up[at] * bins + across[at]);
      sums[place + 5] += share;
      if (!choice.chosen[id] || choice.brush.points?.[at] === 0) continue;
      // Along the other fields, splits lie before and behind a mode, and would wash out its colour.
      const weight = id < modes ? 8 * share : share;
      for (let channel = 0; channel < 3; channel++)
        sums[place + channel] += weight * colours[3 * id + channel];
      sums[place + 3] += weight;
      sums[place + 4] += share;
    }
    // The scale tops out below the very densest pixels: a uniform background would leave the rest pale.
    const filled = sums.filter((sum, place) => place % 6 === 5 && sum > 0).sort();
    const top = filled[Math.floor(0.995 * (filled.length - 1))];
    const decades = Math.max(1, Math.min(Volume.Scatter.DECADES, Math.log10(top / filled[0])));
    const strength = (share) => Math.min(1, Math.max(0, 1 + Math.log10(share / top) / decades));
    const pixels = new Uint32Array(bins * bins);
    for (let pixel = 0, place = 0; pixel < pixels.length; pixel++, place += 6) {
      const chosen = sums[place + 4],
        all = sums[place + 5];
      if (chosen > 0) {
        const level = strength(chosen),
          mean = [0, 1, 2].map((channel) => sums[place + channel] / sums[place + 3]);
        const tinted = Volume.blend(Volume.WHITE, mean, Math.min(1, 0.3 + 1.4 * level));
        pixels[pixel] = Volume.pixel(
          Volume.blend(tinted, [20, 30, 45], 1.1 * Math.max(0, level - 0.35) ** 1.3),
        );
      } else if (all > 0) {
        pixels[pixel] = Volume.pixel(Volume.blend([243, 245, 247], [205, 210, 217], strength(all)));
      }
    }
    Volume.showImage(Volume.model("scatter image"), pixels, [bins, bins], this.placement);
  }
};

Volume.Histogram = class {
  constructor(data, choice) {
    Object.assign(this, { points: data.points, bins: data.bins, range: Volume.span(data.ranges[0]), choice });
  }

  update() {
    const {
      choice,
      range: [low, high],
    } = this;
    const {
      bins,
      fields: [field],
      shares,
      atoms,
    } = this.points;
    const edge = (step) => Array.from(field, (bin) => low + ((bin + step) / bins) * (high - low));
    // The points are finer than the bins, and the dots beside them are shares of whole bins.
    const heights = Array.from(shares, (share) => (share * bins) / this.bins);
    const floor = Math.min(...heights) / 2;
    Volume.model("histogram bars").data = {
      left: edge(0),
      right: edge(1),
      bottom: Array.from(shares, () => floor),
      top: heights,
      colour: Array.from(atoms, (atom, at) => {
        const id = choice.of[atom];
        return Volume.css(choice.chosen[id] && choice.brush.points?.[at] !== 0 ? choice.colour(id) : Volume.FADED);
      }),
    };
  }
};

// A constant field's range has no width to draw.
Volume.span = ([low, high]) => [low, high > low ? high : low + (Math.abs(low) || 1)];
