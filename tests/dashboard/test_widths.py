"""Long names, on a phone and on a large screen."""

from itertools import pairwise

import pytest

from anabranch_connectors.client import Client
from testbed.browser import visit, wait_until_drawn
from testbed.offline import plant
from tests.dashboard.page import go, model, see, texts

NAME = "a-stream-with-a-very-long-name-" + "x" * 54
VIEWS = {
    "tab=incident&incident=0": "Its records",
    "tab=subspaces": "Same clusters",
    "tab=clusters": "Commonest text",
    "tab=outliers": "To blame",
    "tab=variables": "How the variables moved",
}


@pytest.fixture(scope="module")
def stream(service):
    table = plant(50)
    names = [f"plant.north.line_{n}.compressor.bearing.temperature.celsius" for n in range(8)]
    with Client(service.url) as client:
        client.send(NAME, table.rename_columns([*names, "state", "time"]), group_size=200)
    return f"{service.url}/streams/{NAME}"


@pytest.mark.parametrize("width", [390, 1280])
def test_every_view_fits(browser, service, stream, width):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    with visit(browser, service.url, (width, 800)) as page:
        assert fits()
        assert page.locator(".streams").evaluate(
            "(table) => table.offsetWidth <= table.parentNode.clientWidth"
        )
        page.goto(stream)
        wait_until_drawn(page)
        for query, text in VIEWS.items():
            go(page, query)
            see(page, text)
            assert fits(), query
        labels = page.locator("[data-slot=moves] a")
        assert len(set(texts(page, "[data-slot=moves] a"))) == 8
        assert labels.evaluate_all("(all) => all.every((one) => one.scrollWidth <= one.clientWidth)")
        for tab in page.locator("[data-tab]").filter(visible=True).all():
            box = tab.bounding_box()
            assert box["x"] + box["width"] <= width

        ticks = page.evaluate(
            f"""() => {{
                const {{ frame }} = Bokeh.index.find_one({model("river")});
                const {{ major }} = {model("ticker")}.get_ticks(0, 50, frame.x_range, 0);
                return major.filter(Anabranch.tickLabel).map((tick) => frame.x_scale.compute(tick));
            }}"""
        )
        assert ticks
        assert all(right - left > 66 for left, right in pairwise(ticks))
        go(page, "tab=records")
        see(page, "The records of group")
        assert all(graph.bounding_box()["width"] > 330 for graph in page.locator(".pair .model").all())
