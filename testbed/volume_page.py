"""Looks at the volume page in a browser, for the tests and the benchmark."""

from testbed.browser import click_at
from testbed.waiting import wait_for

_PICTURES = """async () => {
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    const figures = [...Bokeh.index.all_views()].filter((view) => view.model.type === "Figure");
    const canvases = [
        ...figures.map((view) => [view.model.name, view.canvas_view.primary.canvas]),
        ...[...document.querySelectorAll("canvas.solid")].map((canvas) => [canvas.id.slice(7), canvas]),
    ];
    return Object.fromEntries(canvases.map(([name, canvas]) => [name, canvas.toDataURL()]));
}"""

_TIME_NEXT_CLICK = """() => {
    window.clickTook = new Promise((report) => addEventListener("pointerup", (click) => {
        const before = document.querySelector("#volume-table table");
        const look = () => before.isConnected
            ? requestAnimationFrame(look)
            : requestAnimationFrame(() => setTimeout(() => report(performance.now() - click.timeStamp)));
        look();
    }, {once: true, capture: true}));
}"""


def pictures(page):
    """The pixels of every view, by name, two frames from now."""
    return page.evaluate(_PICTURES)


def settled(page):
    """The same, once the layout has come to rest."""
    return wait_for(lambda: (first := pictures(page)) == pictures(page) and first, "the views to settle")


def choose(page, cluster):
    """Clicks a cluster in the tree, and returns the milliseconds until the frame that shows it."""
    x, y = page.evaluate("id => ['x', 'y'].map((axis) => Volume.model('tree nodes').data[axis][id])", cluster)
    page.evaluate(_TIME_NEXT_CLICK)
    click_at(page, "tree", x, y)
    return page.evaluate("window.clickTook")
