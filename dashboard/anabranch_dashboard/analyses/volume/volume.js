// Links the volume page's views: each is redrawn when the choice, the brush or the pruning changes.
"use strict";

Anabranch.ready.then(() => {
  const { data } = Volume.model("volume").args;
  const brush = (Volume.brush = new Volume.Brush(data, update));
  const choice = new Volume.Choice(data, brush, update);
  Volume.trees = new Volume.Trees(data, choice);
  Volume.slices = new Volume.Slices(data, choice);
  Volume.downloads = new Volume.Downloads(data, choice);
  const kinds = data.titles.length > 1 ? [Volume.Parallel, Volume.Scatter, Volume.Star] : [Volume.Histogram];
  if (data.slices.length > 1) kinds.push(Volume.Solids);
  const views = [brush, Volume.trees, Volume.slices, Volume.downloads];
  views.push(...kinds.map((Kind) => new Kind(data, choice)));

  function update() {
    Volume.element("persistence").textContent = choice.stop.persistence;
    views.forEach((view) => view.update());
  }

  Volume.element("labelling").onchange = () => choice.refresh();
  const slider = Object.assign(Volume.element("pruning"), { max: data.stops.length - 1, value: data.start });
  slider.oninput = () => choice.prune(slider.valueAsNumber);
  update();
});
