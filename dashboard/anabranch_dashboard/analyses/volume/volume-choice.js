// What the volume page's views share: the pruning stop, the chosen clusters, and their colours.
"use strict";

const Volume = {
  element: (name) => document.getElementById(`volume-${name}`),
  model: (name) => Bokeh.documents[0].get_model_by_name(name),
  css: (rgb) => `rgb(${rgb.map(Math.round).join(",")})`,
  blend: (from, to, part) => from.map((value, channel) => value + (to[channel] - value) * part),
  pixel: ([red, green, blue]) => ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0,
  number(value) {
    const plain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e9);
    return plain ? value.toLocaleString("en", { maximumSignificantDigits: 4 }) : value.toExponential(2);
  },
  percent: (share) => `${+(100 * share).toPrecision(share < 0.01 ? 2 : 3)}%`,
  WHITE: [255, 255, 255],
  FADED: [222, 226, 231],

  showImage(source, pixels, shape, placement = {}) {
    const NDArray = source.data.image[0].constructor;
    source.data = { ...source.data, ...placement, image: [new NDArray(pixels.buffer, shape)] };
  },
};

Volume.Choice = class {
  constructor({ stops, start, finest_of_atom }, brush, changed) {
    Object.assign(this, { stops, stop: stops[start], finest_of_atom, brush, changed, picked: new Set() });
    this.settle();
  }

  get segmented() {
    return Volume.element("labelling").selectedIndex === 0;
  }

  get count() {
    return this.stop.after.parents.length;
  }

  isMode(cluster) {
    return cluster < this.stop.after.modes;
  }

  colour(cluster) {
    return Array.from(this.stop.colours.slice(3 * cluster, 3 * cluster + 3));
  }

  // With the id that the labels have, which is another where the tree is too large to be drawn whole.
  name(cluster) {
    const id = this.stop.ids[cluster];
    if (id < this.stop.named_modes) return `${this.segmented ? "Segment" : "Mode"} ${id}`;
    return `${cluster === this.count - 1 ? "Root" : "Split"} ${id}`;
  }

  // `cluster` is null for none. With `add`, it joins or leaves the choice.
  pick(cluster, add = false) {
    if (!add) this.picked.clear();
    if (cluster !== null && !this.picked.delete(cluster)) this.picked.add(cluster);
    this.refresh();
  }

  // Moves to another stop, and chooses there the clusters that hold what was picked.
  prune(index) {
    const [before, next] = [this.stop.of_finest, this.stops[index]];
    const size = (cluster) => next.after.shares[cluster];
    const heirs = [...this.picked].map((cluster) =>
      next.of_finest
        .filter((_, finest) => before[finest] === cluster)
        .reduce((a, b) => (size(b) > size(a) ? b : a)),
    );
    this.stop = next;
    this.picked = new Set(heirs);
    this.refresh();
  }

  refresh() {
    this.settle();
    this.changed();
  }

  // Finds each atom's label, and marks the picked clusters and their descendants; with none picked, all.
  settle() {
    const { segments, of_finest } = this.stop;
    this.of = this.segmented ? segments.of_atom : Uint16Array.from(this.finest_of_atom, (id) => of_finest[id]);
    const parents = this.stop.after.parents;
    this.chosen = Uint8Array.from(parents, (_, cluster) => {
      while (cluster >= 0 && !this.picked.has(cluster)) cluster = parents[cluster];
      return cluster >= 0 || this.picked.size === 0;
    });
  }
};
