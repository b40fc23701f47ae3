// Planes through the grid, with the labels over one of the fields.
"use strict";

Volume.Slices = class {
  static SHADES = 64;

  constructor(data, choice) {
    Object.assign(this, { grid: data.grid, views: data.slices, choice });
    const [width, height] = this.grid.sizes;
    this.strides = [1, width, width * height];
    for (const name of ["under", "cover"]) Volume.element(name).oninput = () => this.paint();
    for (const view of this.views) {
      view.plane = view.positions.length >> 1;
      view.slider = Volume.element(`slice-${view.axis}`);
      if (view.slider) {
        view.slider.max = view.positions.length - 1;
        view.slider.oninput = () => {
          view.plane = view.slider.valueAsNumber;
          this.draw(view);
        };
      }
    }
  }

  update() {
    const { choice } = this;
    if ((choice.picked.size || choice.brush.nodes) && this.views.length > 1) this.followChoice();
    this.paint();
  }

  // The palette has a row of shades for each cluster, and a last one for what is not chosen.
  paint() {
    const { choice } = this;
    const [cover, shades] = [Volume.element("cover").valueAsNumber, Volume.Slices.SHADES];
    this.palette = new Uint32Array((choice.count + 1) * shades);
    for (let id = 0; id <= choice.count; id++) {
      const [colour, part] = choice.chosen[id] ? [choice.colour(id), cover] : [Volume.WHITE, 0.85 * cover];
      for (let shade = 0; shade < shades; shade++) {
        const grey = Array(3).fill((255 * shade) / (shades - 1));
        this.palette[shades * id + shade] = Volume.pixel(Volume.blend(grey, colour, part));
      }
    }
    this.views.forEach((view) => this.draw(view));
  }

  // A plane that would show little of the choice moves to where there is most of it.
  followChoice() {
    const { atoms, sizes } = this.grid;
    const brushed = this.choice.brush.nodes;
    const chosen = Uint8Array.from([...this.choice.of].map((id) => this.choice.chosen[id]).concat(0));
    const [xs, ys, zs] = sizes.map((size) => new Uint32Array(size));
    for (let z = 0, node = 0; z < sizes[2]; z++) {
      for (let y = 0; y < sizes[1]; y++) {
        for (let x = 0; x < sizes[0]; x++, node++) {
          if (!chosen[atoms[node]] || brushed?.[node] === 0) continue;
          xs[x]++;
          ys[y]++;
          zs[z]++;
        }
      }
    }
    for (const view of this.views) {
      const counts = [xs, ys, zs][view.axis];
      const most = counts.reduce((a, b) => Math.max(a, b));
      if (counts[view.plane] < most / 4) view.plane = counts.indexOf(most);
    }
  }

  draw(view) {
    const { atoms, values } = this.grid;
    const { rows, columns, plane } = view;
    const { of, count, brush } = this.choice;
    const [field, shades] = [values[Volume.element("under").selectedIndex], Volume.Slices.SHADES];
    const pixels = new Uint32Array(rows.length * columns.length);
    for (let row = 0, pixel = 0; row < rows.length; row++) {
      const start = plane * this.strides[view.axis] + rows[row];
      for (let column = 0; column < columns.length; column++, pixel++) {
        const node = start + columns[column];
        if (atoms[node] === of.length) continue;
        const id = brush.nodes?.[node] === 0 ? count : of[atoms[node]];
        pixels[pixel] = this.palette[shades * id + ((field[node] * shades) >> 8)];
      }
    }
    Volume.showImage(view.source, pixels, [rows.length, columns.length]);
    if (view.slider) {
      view.slider.value = plane;
      Volume.element(`plane-${view.axis}`).textContent =
        `${view.title} = ${Volume.number(view.positions[plane])}`;
    }
  }

  tap({ origin, x, y, modifiers }) {
    const view = this.views.find(({ figure }) => figure === origin);
    const image = view.source.data;
    const column = view.columns[Math.floor(((x - image.x[0]) / image.dw[0]) * view.columns.length)];
    const row = view.rows[Math.floor(((y - image.y[0]) / image.dh[0]) * view.rows.length)];
    const atom = this.grid.atoms[view.plane * this.strides[view.axis] + row + column];
    this.choice.pick(this.choice.of[atom] ?? null, modifiers.shift || modifiers.ctrl);
  }
};
