// The two radial trees, and the table of clusters.
"use strict";

Volume.Trees = class {
  mostRows = 200;

  constructor(data, choice) {
    Object.assign(this, { data, choice });
  }

  update() {
    this.draw("tree", "after", 1);
    this.draw("raw tree", "before", 0.6);
    this.list();
  }

  tap({ x, y, modifiers }) {
    const nodes = Volume.model("tree nodes").data;
    const pixelsPerUnit = Volume.model("tree").inner_width / (2 * Volume.model("tree").x_range.end);
    const gaps = nodes.x.map((_, at) => Math.hypot(nodes.x[at] - x, nodes.y[at] - y) * pixelsPerUnit);
    const nearest = gaps.indexOf(Math.min(...gaps));
    const hit = gaps[nearest] < nodes.size[nearest] / 2 + 6;
    this.choice.pick(hit ? nearest : null, modifiers.shift || modifiers.ctrl);
  }

  // A cluster from before upsampling takes the colour of the cluster that its peak now lies in.
  draw(name, side, scale) {
    const { choice } = this;
    const { modes, all_modes, parents, angles, radii, shares, persistences, owners } = choice.stop[side];
    const ids = Array.from(parents, (_, id) => id);
    const shown = side === "after" && choice.segmented ? this.segmentShares() : shares;
    const labelled = side === "after" && modes <= 30;
    const least = labelled ? 17 : scale * Math.max(3, Math.min(12, 500 / modes));
    const chosen = (id) => choice.chosen[owners[id]];
    const fill = (id) =>
      chosen(id) ? choice.colour(owners[id]) : Volume.blend(choice.colour(owners[id]), Volume.WHITE, 0.65);
    const point = (angle, radius) => [radius * Math.cos(angle), radius * Math.sin(angle)];
    const ring = Math.min(...radii.filter((radius) => radius > 0), 1);
    const splitSize = Math.min(least, Math.max(4, scale * 125 * ring));
    const sizes = ids.map((id) => (id < modes ? least + scale * 17 * Math.sqrt(shown[id]) : splitSize));
    const paths = ids.slice(0, -1).map((id) => {
      // An edge does its turning early, near its parent's ring, and so keeps clear of the others.
      const parent = parents[id],
        [inner, outer] = [radii[parent], radii[id]];
      const turn = inner ? angles[parent] - angles[id] : 0,
        steps = 2 + Math.ceil(Math.abs(turn) * 14);
      const bend = Array.from({ length: steps + 1 }, (_, step) =>
        point(angles[id] + turn * (1 - step / steps) ** 2, inner + ring * (step / steps) ** 1.5),
      );
      return [...bend, point(angles[id], outer)];
    });
    Volume.model(`${name} edges`).data = {
      xs: paths.map((path) => path.map(([x]) => x)),
      ys: paths.map((path) => path.map(([, y]) => y)),
      colour: paths.map((_, id) => (chosen(id) ? "#8795a4" : "#cdd4dc")),
      width: paths.map(() => (modes > 60 ? 0.6 : 1.3)),
    };
    const picked = (id) => side === "after" && choice.picked.has(id);
    const dark = ([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue < 150;
    Volume.model(`${name} nodes`).data = {
      x: ids.map((id) => point(angles[id], radii[id])[0]),
      y: ids.map((id) => point(angles[id], radii[id])[1]),
      size: sizes,
      fill: ids.map((id) => Volume.css(fill(id))),
      line: ids.map((id) =>
        picked(id) ? "#1c2733" : !chosen(id) ? "#c3cad3" : sizes[id] > 7 ? "white" : null,
      ),
      label: ids.map((id) => (labelled && sizes[id] >= 16 ? String(choice.stop.ids[id]) : "")),
      ink: ids.map((id) => (dark(fill(id)) ? "white" : "#1c2733")),
      about: ids.map((id) =>
        side === "after"
          ? `${choice.name(id)}: ${Volume.percent(shown[id])} of the volume, persistence ${persistences[id].toFixed(2)}`
          : `${Volume.percent(shares[id])} of the nodes, now in ${choice.name(owners[id]).toLowerCase()}`,
      ),
    };
    const whole = (count) => count.toLocaleString("en"),
      unpruned = choice.stops[0][side].all_modes;
    const aside =
      modes < all_modes ? `, ${whole(modes)} drawn` : all_modes < unpruned ? ` of ${whole(unpruned)}` : "";
    Volume.element(side).textContent = `${whole(all_modes)} mode${all_modes > 1 ? "s" : ""}${aside}`;
  }

  // Each cluster's with all the segments under it.
  segmentShares() {
    const { segments, after } = this.choice.stop;
    const totals = new Float64Array(segments.shares.length);
    segments.shares.forEach((share, id) => {
      for (; share && id >= 0; id = after.parents[id]) totals[id] += share;
    });
    return totals;
  }

  list() {
    const { choice, data } = this;
    const { stop, segmented } = choice;
    const { persistences, parents } = stop.after;
    const { shares, means } = segmented ? stop.segments : { shares: stop.after.shares, means: stop.means };
    const listed = Array.from(parents, (_, id) => id).filter((id) => !segmented || choice.isMode(id) || shares[id]);
    const table = document.createElement("table");
    const head = table.createTHead().insertRow();
    const titles = [segmented ? "Segment" : "Cluster", "Under", "Share", "Persistence", "Stability", ...data.titles];
    titles.forEach((title, column) => {
      head.append(
        Object.assign(document.createElement("th"), {
          textContent: title,
          className: column ? "number" : "",
        }),
      );
    });
    const body = table.createTBody();
    for (const id of listed.slice(0, this.mostRows)) {
      const row = Object.assign(body.insertRow(), { tabIndex: 0 });
      row.ariaSelected = choice.picked.size > 0 && choice.chosen[id] > 0;
      row.onclick = (event) => choice.pick(id, event.shiftKey || event.ctrlKey || event.metaKey);
      row.onkeydown = (event) => event.key === "Enter" && row.onclick(event);
      const swatch = document.createElement("i");
      swatch.style.background = Volume.css(choice.colour(id));
      row.insertCell().append(swatch, choice.name(id));
      for (const text of [
        parents[id] < 0 ? "" : stop.ids[parents[id]],
        Volume.percent(shares[id]),
        persistences[id].toFixed(2),
        stop.stability?.[stop.ids[id]]?.toFixed(2) ?? "",
        ...data.titles.map((_, field) => Volume.number(means[id * data.titles.length + field])),
      ]) {
        Object.assign(row.insertCell(), { textContent: text, className: "number" });
      }
    }
    if (listed.length > this.mostRows) {
      const more = Object.assign(document.createElement("button"), { textContent: "List all" });
      more.onclick = () => Object.assign(this, { mostRows: Infinity }).list();
      table.createCaption().append(`The first ${this.mostRows} of ${listed.length.toLocaleString("en")}. `, more);
    }
    const holder = Volume.element("table");
    const focused = holder.contains(document.activeElement) && document.activeElement.rowIndex;
    holder.replaceChildren(table);
    if (focused) table.rows[focused]?.focus({ preventScroll: true });
  }
};
