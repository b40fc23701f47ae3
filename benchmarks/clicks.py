"""The main clicks on a stream's page, each timed until all that it changes has been painted."""

from functools import partial
from statistics import median

from benchmarks.dashboards import WATCH
from benchmarks.harness import Row
from testbed.browser import click_at, point_at, visit

TURNS = 5
TABS = {
    "variables": ["variables", "moves"],
    "subspaces": ["lanes"],
    "records": ["graphs", "picked"],
    "clusters": ["lineage", "profiles"],
    "outliers": ["outliers"],
    "search": ["search"],
}
_RIVER, _WINDOWS = 150, 75
_PAINTED = """(panels) => {
    const times = panels.map((name) => painted.find((frame) => frame.panels.includes(name))?.at);
    return times.every(Boolean) && Math.max(...times) - clicked;
}"""


def click_rows(browser, service, name, label):
    groups = service.http.get(f"/streams/{name}").json()["groups"]
    with visit(browser, f"{service.url}/streams/{name}?span=0") as page:
        page.evaluate(WATCH)
        delays = {}
        for turn in range(TURNS):
            for case, panels, click in clicks(page, groups, turn):
                page.wait_for_timeout(150)
                delays.setdefault(case, []).append(delay(page, panels, click))
    for case, times in delays.items():
        yield Row(f"{label}: {case}", max(times), "ms", "the median", median(times), "under 200 ms")


def delay(page, panels, click):
    page.evaluate("painted.length = 0")
    click()
    return page.wait_for_function(_PAINTED, arg=panels, polling=50).json_value()


def clicks(page, groups, turn):
    """Each turn has a range of its own, nearly the whole history, so that no frame has been built before."""

    def press(selector, index=0):
        return page.locator(selector).filter(visible=True).nth(index).click

    def tap(share, strip):
        point_at(page, "river", x := int(groups * share) + 0.5, strip)
        return partial(click_at, page, "river", x, strip)

    show(page, f"first={turn + 1}&last={groups - 2 - turn}&tab=incident")
    for tab, panels in TABS.items():
        # Window and group follow the range's end, and a frame that has not changed is not sent again.
        yield (
            f"the {tab.title()} tab",
            panels[-1:] if tab == "variables" else panels,
            press(f"[data-tab={tab}]"),
        )
    yield "the next page of records", ["search"], press("[data-slot=search] button:has-text('Next')")
    yield "sorting the records", ["search"], press("[data-slot=search] th button", 3 + turn % 2)
    yield "a cluster's records", ["search"], press(".legend a", 0)
    yield "a group's graphs", TABS["records"], tap(0.12 + 0.17 * turn, _RIVER)
    if len(page.evaluate("Bokeh.documents[0].get_model_by_name('river.windows').data.id")) > TURNS:
        yield "a window", ["variables"], tap((0.05, 0.12, 0.2, 0.5, 0.8)[turn], _WINDOWS)
    if page.locator("[data-tab=fleet]").is_visible():
        yield "the Fleet tab", ["key"] if turn else ["fleet"], press("[data-tab=fleet]")
        yield "a key beside its peers", ["key"], press("[data-slot=fleet] [data-key]", turn)
    incident = turn % page.locator("[data-incident]").count()
    yield "an incident", ["river", "chart", "affected"], press("[data-incident] > a", incident)


def show(page, query):
    """As Back does, which spares loading the page."""
    page.evaluate("painted.length = 0")
    page.evaluate(
        "(query) => { history.pushState(null, '', `?${query}`); dispatchEvent(new Event('popstate')); }",
        query,
    )
    page.wait_for_function("painted.some((frame) => frame.panels.includes('river'))")
