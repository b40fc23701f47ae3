"""Drives the ensemble's page, for its tests and its benchmark."""

from contextlib import contextmanager
from types import SimpleNamespace

_WATCH = """() => {
    const model = (name) => Bokeh.documents[0].get_model_by_name(name);
    const changes = ["marker", "members", "feathers", "tiles", "tile_paths"].map(
        (name) => new Promise((changed) => model(name).properties.data.change.connect(changed))
    );
    let pressed = 0;
    window.addEventListener("pointerup", (event) => (pressed = event.timeStamp), {once: true, capture: true});
    const frame = () => new Promise(requestAnimationFrame);
    window.redrawn = undefined;
    const note = () => (window.redrawn = performance.now() - pressed);
    Promise.all(changes).then(frame).then(frame).then(note);
}"""


@contextmanager
def redrawing(page):
    """Waits, on leaving, until every view of the node has new data and is painted.

    What it yields then holds the `milliseconds` from the click to that moment.
    """
    took = SimpleNamespace()
    page.evaluate(_WATCH)
    yield took
    took.milliseconds = page.wait_for_function("window.redrawn", polling=100).json_value()


def model(page, name, expression):
    """The value of a JavaScript expression in which `it` is the model of that name."""
    return page.evaluate(
        f"(name) => ((it) => {expression})(Bokeh.documents[0].get_model_by_name(name))", name
    )


def column(page, source, name):
    return model(page, source, f"Array.from(it.data.{name})")
