// Keeps the labels that can be downloaded the same as those on the screen.
"use strict";

Volume.Downloads = class {
  constructor(data, choice) {
    Object.assign(this, { data, choice });
    for (const link of document.querySelectorAll('a[download][href*="file=labels."]')) {
      link.onclick = (event) => {
        if (choice.stop.saved) return;
        event.preventDefault();
        const suffix = new URL(link.href).searchParams.get("file").slice("labels".length);
        this.name = `${data.stem}-labels-persistence-${choice.stop.persistence}${suffix}`;
        Volume.element("saved").textContent = "Writing the labels…";
        data.labels.tags = [data.stops.indexOf(choice.stop), suffix, Date.now()];
      };
    }
  }

  update() {
    const { saved, options } = this.choice.stop;
    Volume.element("saved").textContent = saved
      ? "The labels files hold these ids."
      : this.data.labels
        ? "The labels buttons at the top now give these ids."
        : `The labels files hold other ids. For these, run again with ${options}.`;
  }

  save(source) {
    const href = URL.createObjectURL(new Blob([source.data.bytes]));
    Object.assign(document.createElement("a"), { href, download: this.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    this.update();
  }
};
