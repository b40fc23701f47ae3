"""What the dashboard's suites share: a service, a browser and clocks in the page."""

import tempfile
from contextlib import contextmanager

from anabranch_connectors.client import Client
from testbed.browser import chromium
from testbed.service import Service

# Notes the time of each click, and when each frame had been painted.
WATCH = """() => {
    window.painted = [];
    addEventListener("pointerup", () => (window.clicked = Date.now()), true);
    document.getElementById("stream").addEventListener("frames", async ({ detail: { panels, facts } }) => {
        const entry = { panels, last: facts.extent?.[1], group: facts.group };
        await new Promise((resolve) => setTimeout(resolve)); // Bokeh has now asked for its paints
        await Promise.all(Bokeh.index.roots.map((view) => view.ready));
        requestAnimationFrame(() => setTimeout(() => painted.push({ ...entry, at: Date.now() })));
    });
}"""


@contextmanager
def watched_service(*options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder, *options) as service,
        Client(service.url) as client,
        chromium() as browser,
    ):
        yield service, client, browser


RIVER = 'document.querySelector(".legend li") && document.querySelector("[data-slot=window] h2")'
GRAPHS = 'document.querySelector("[data-slot=graphs] h2")'


def seconds_to_open(browser, url, shown=RIVER):
    """From the request, with an empty cache, until what `shown` looks for is there and all is painted."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(url)
        page.wait_for_function(
            f"{shown} && Bokeh.index.roots.every((view) => view.has_finished())", timeout=120_000
        )
        return (
            page.evaluate("new Promise((done) => requestAnimationFrame(() => done(performance.now())))") / 1e3
        )
