// The two 3D views, surfaces and volume rendering, which turn together.
"use strict";

Volume.Solids = class {
  static HOME = { turn: -0.95, tilt: 0.45 };

  constructor(data, choice) {
    Object.assign(this, { grid: data.grid, choice }, Volume.Solids.HOME);
    this.canvases = ["surfaces", "rendering"].map(Volume.element);
    this.sizes = this.grid.sizes.map((size) => size + 2 * Volume.rays.MARGIN);
    this.spacing = this.grid.extents.map((extent, axis) => extent / this.grid.sizes[axis]);
    this.survey(choice.of.length);
    for (const canvas of this.canvases) {
      canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
      canvas.onpointermove = (event) => {
        if (!canvas.hasPointerCapture(event.pointerId)) return;
        this.turn -= event.movementX / 110;
        this.tilt = Math.max(-1.57, Math.min(1.57, this.tilt + event.movementY / 110));
        this.redraw();
      };
      canvas.ondblclick = () => Object.assign(this, Volume.Solids.HOME).redraw();
    }
    for (const name of ["opacity", "zoom"]) Volume.element(name).oninput = () => this.redraw();
    Volume.element("cut").oninput = () => {
      cancelAnimationFrame(this.cutting);
      this.cutting = requestAnimationFrame(() => {
        this.build();
        this.redraw();
      });
    };
    new ResizeObserver(() => this.canvases[0].clientWidth !== this.width && this.redraw()).observe(
      this.canvases[0],
    );
  }

  // For each atom: its highest density, and its share of the grid's outer faces.
  survey(count) {
    const {
      atoms,
      levels,
      sizes: [width, height, depth],
    } = this.grid;
    const [tops, faces] = [new Uint8Array(count + 1), new Float64Array(count + 1)];
    for (let z = 0, node = 0; z < depth; z++) {
      for (let y = 0; y < height; y++) {
        const outer = z % (depth - 1) === 0 || y % (height - 1) === 0;
        for (let x = 0; x < width; x++, node++) {
          if (levels[node] > tops[atoms[node]]) tops[atoms[node]] = levels[node];
          if (outer || x === 0 || x === width - 1) faces[atoms[node]]++;
        }
      }
    }
    const total = faces.reduce((a, b) => a + b);
    Object.assign(this, { tops, faces: faces.map((nodes) => nodes / total) });
  }

  // With nothing picked, these show the modes, less one that surrounds the others and would hide them.
  update() {
    const { choice } = this;
    const of = choice.of,
      modes = choice.stop.after.modes;
    const [tops, faces] = [new Uint8Array(choice.count), new Float64Array(choice.count)];
    of.forEach((id, atom) => {
      tops[id] = Math.max(tops[id], this.tops[atom]);
      faces[id] += this.faces[atom];
    });
    const backdrop =
      choice.picked.size || choice.brush.nodes || modes === 1
        ? -1
        : faces.findIndex((share, id) => id < modes && share > 0.6);
    const names = [...choice.picked].map((id) => choice.name(id)).join(", ");
    Volume.element("shown").textContent =
      names ||
      `All ${choice.segmented ? "segments" : "modes"}` +
        (backdrop < 0 ? "" : ` but ${choice.stop.ids[backdrop]}, which surrounds them`);
    this.looks = Array.from(of, (id) => {
      const shown = choice.chosen[id] && id !== backdrop,
        strong = choice.isMode(id) || choice.picked.size > 0;
      const weight = !shown ? 0 : choice.isMode(id) ? 1 : strong ? 0.3 : 0.08;
      return { colour: Volume.pixel(choice.colour(id)), solid: shown && strong, weight, top: tops[id] };
    });
    const first = !this.block;
    this.build();
    if (first) this.draw(1);
    else this.sketch();
  }

  // Fills the block that the rays cross, from how each atom is to look.
  build() {
    const {
      looks,
      sizes,
      grid: {
        atoms,
        levels,
        octaves,
        sizes: [width, height, depth],
      },
    } = this;
    const { MARGIN, blur } = Volume.rays;
    const row = sizes[0],
      plane = row * sizes[1],
      length = plane * sizes[2];
    const column = (Type, key) => Type.from([...looks.map((look) => look[key]), 0]);
    const [colours, solids] = [column(Int32Array, "colour"), column(Uint8Array, "solid")];
    const [weights, tops] = [column(Float32Array, "weight"), column(Uint8Array, "top")];
    const fading = Float32Array.from(
      { length: 256 },
      (_, below) => 40 + 215 * 2 ** ((-below * octaves) / 255),
    );
    const [solid, cloud] = [new Int32Array(length), new Int32Array(length)];
    const [shape, alphas] = [new Uint8Array(length), new Uint8Array(length)];
    const [low, high] = [
      [width, height, depth],
      [0, 0, 0],
    ];
    const cut = Math.round(Volume.element("cut").valueAsNumber * (height - 1));
    const brushed = this.choice.brush.nodes;
    let mass = 0;
    for (let z = 0; z < depth; z++) {
      for (let y = cut; y < height; y++) {
        let first = -1,
          last = -1,
          node = (z * height + y) * width;
        for (
          let x = 0, at = MARGIN + (y + MARGIN) * row + (z + MARGIN) * plane;
          x < width;
          x++, node++, at++
        ) {
          const atom = atoms[node];
          if (!weights[atom] || brushed?.[node] === 0) continue;
          if (solids[atom]) {
            solid[at] = colours[atom];
            shape[at] = 255;
          }
          cloud[at] = colours[atom];
          mass += alphas[at] = weights[atom] * fading[tops[atom] - levels[node]];
          if (first < 0) first = x;
          last = x;
        }
        if (first < 0) continue;
        [first, y, z].forEach((value, axis) => (low[axis] = Math.min(low[axis], value)));
        [last, y, z].forEach((value, axis) => (high[axis] = Math.max(high[axis], value)));
      }
    }
    const blurred = blur(shape, sizes),
      haze = blur(alphas, sizes);
    for (let at = plane; at < length - plane; at++) {
      // Part of the sharp shape stays in, so that a single node still has a surface.
      shape[at] = 0.4 * shape[at] + 0.6 * blurred[at];
      if (!alphas[at]) continue;
      const east = haze[at - 1] - haze[at + 1],
        north = haze[at - row] - haze[at + row],
        up = haze[at - plane] - haze[at + plane];
      const facing =
        (0.3 * east - 0.5 * north + 0.8 * up) / Math.sqrt(east * east + north * north + up * up + 400);
      const lit = ((0.8 + 0.2 * facing) * alphas[at]) / 255,
        colour = cloud[at];
      cloud[at] =
        (alphas[at] << 24) |
        ((((colour >> 16) & 255) * lit) << 16) |
        ((((colour >> 8) & 255) * lit) << 8) |
        ((colour & 255) * lit);
    }
    this.block = { sizes, spacing: this.spacing, shape, smooth: blur(blurred, sizes), solid, cloud, haze };
    this.bounds = mass && { low: low.map((at) => at + MARGIN - 1), high: high.map((at) => at + MARGIN + 1) };
    // About how far a ray goes through the cloud, so that a small choice is as visible as a large one.
    this.thickness = Math.cbrt((mass / 255) * this.spacing[0] * this.spacing[1] * this.spacing[2]);
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.rest);
    this.frame = requestAnimationFrame(() => this.sketch());
  }

  // Coarse at once, and sharp when the user rests.
  sketch() {
    clearTimeout(this.rest);
    this.draw(0.5);
    this.rest = setTimeout(() => this.draw(1), 200);
  }

  draw(detail) {
    const [width, height] = [(this.width = this.canvases[0].clientWidth), this.canvases[0].clientHeight];
    const [cosTurn, sinTurn, cosTilt, sinTilt] = [this.turn, this.tilt].flatMap((a) => [
      Math.cos(a),
      Math.sin(a),
    ]);
    const eye = [cosTurn * cosTilt, sinTurn * cosTilt, sinTilt];
    const right = [-sinTurn, cosTurn, 0],
      down = [cosTurn * sinTilt, sinTurn * sinTilt, -cosTilt];
    const zoom = 2 ** Volume.element("zoom").valueAsNumber;
    const [x, y, z] = this.grid.extents,
      across = Math.hypot(x, y);
    const scale = zoom * Math.min((width - 30) / across, (height - 16) / Math.hypot(0.75 * across, z));
    const inNodes = (vector, length) => vector.map((part, axis) => (part * length) / this.spacing[axis]);
    const stride = 0.6 / Math.hypot(...inNodes(eye, 1));
    const corner = right.map((_, axis) => -(right[axis] * width + down[axis] * height) / 2);
    const light = eye.map((_, axis) => 0.8 * eye[axis] - 0.3 * right[axis] - 0.52 * down[axis]);
    const opacity = (4.5 * 2 ** Volume.element("opacity").valueAsNumber * stride) / this.thickness;
    const project = (point) =>
      [right, down].map(
        (way, side) =>
          [width, height][side] / 2 + scale * point.reduce((sum, part, axis) => sum + part * way[axis], 0),
      );

    this.canvases.forEach((canvas, cloudy) => {
      // A cloud is soft, so it takes fewer rays and longer steps.
      const [sharpness, reach] = cloudy ? [0.7 * detail, 1.5] : [detail * Math.min(devicePixelRatio, 1.5), 1];
      const image = new ImageData(Math.ceil(width * sharpness) || 1, Math.ceil(height * sharpness) || 1);
      const camera = {
        origin: inNodes(corner, 1 / scale).map((part, axis) => part + (this.sizes[axis] - 1) / 2),
        right: inNodes(right, width / image.width / scale),
        down: inNodes(down, height / image.height / scale),
        step: inNodes(eye, -stride * reach),
        light,
      };
      const { rays } = Volume;
      const trace = cloudy
        ? rays.cloud(this.block, camera, opacity * reach)
        : rays.surface(this.block, camera);
      if (this.bounds) rays.cast(image, camera, this.bounds, trace);
      const layer = new OffscreenCanvas(image.width, image.height);
      layer.getContext("2d").putImageData(image, 0, 0);
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      const pen = canvas.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      this.outline(pen, project);
      pen.drawImage(layer, 0, 0, width, height);
    });
  }

  // The box's edges, with each axis's name beside its outermost edge.
  outline(pen, project) {
    const { extents } = this.grid;
    const [centreX, centreY] = project([0, 0, 0]);
    Object.assign(pen, {
      strokeStyle: "#c3cad3",
      fillStyle: "#5f6d7c",
      font: "12px sans-serif",
      textAlign: "center",
      textBaseline: "middle",
    });
    for (let axis = 0; axis < 3; axis++) {
      const middles = [0, 1, 2, 3].map((edge) => {
        const point = (along) => {
          const signs = [edge & 1 ? 1 : -1, edge & 2 ? 1 : -1].toSpliced(axis, 0, along);
          return project(signs.map((sign, index) => (sign * extents[index]) / 2));
        };
        pen.stroke(new Path2D(`M${point(-1)}L${point(1)}`));
        return point(0);
      });
      const [x, y] = middles.reduce((a, b) => ((axis < 2 ? b[1] > a[1] : b[0] < a[0]) ? b : a));
      const away = 1 + 11 / Math.hypot(x - centreX, y - centreY);
      pen.fillText("xyz"[axis], centreX + (x - centreX) * away, centreY + (y - centreY) * away);
    }
  }
};
