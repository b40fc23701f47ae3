"""The main clicks on a stream's page, each timed until all that it changes has been painted."""

from collections import defaultdict
from statistics import median

from benchmarks.dashboards import WATCH
from benchmarks.harness import Row
from testbed.browser import point_at, visit

TURNS = 5
TABS = {
    "variables": ["moves"],
    "subspaces": ["lanes"],
    "records": ["graphs", "picked"],
    "clusters": ["lineage", "profiles"],
    "outliers": ["outliers"],
    "search": ["search"],
}
"""The panels that each waits for. A frame that has not changed, such as the window's, is not sent again."""
LATE = "the Clusters tab, until its column of text has followed"
_RIVER, _WINDOWS = 150, 75
_PAINTED = """(panels) => {
    const times = panels.map((name) => painted.find((frame) => frame.panels.includes(name))?.at);
    return times.every(Boolean) && Math.max(...times) - clicked;
}"""
_SHOW = "(query) => { history.pushState(null, '', query); dispatchEvent(new Event('popstate')); }"


def click_rows(browser, service, name, label):
    status, delays = service.status(name), defaultdict(list)
    with visit(browser, f"{service.url}/streams/{name}?span=0&tab=incident") as page:
        page.evaluate(WATCH)
        for turn in range(TURNS):
            for case, panels in aimed(page, status["groups"], turn):
                page.wait_for_timeout(150)
                delays[case].append(click(page, panels))
                if "profiles" in panels and status["label_column"]:
                    delays[LATE].append(painted(page, ["commonest"]))
    for case, times in delays.items():
        goal = "" if case == LATE else "under 200 ms"
        yield Row(f"{label}: {case}", max(times), "ms", "the median", median(times), goal)


def click(page, panels):
    page.evaluate("painted.length = 0")
    page.mouse.down()
    page.mouse.up()
    return painted(page, panels)


def painted(page, panels):
    return page.wait_for_function(_PAINTED, arg=panels, polling=100).json_value()


def aimed(page, groups, turn):
    """Moves the pointer onto each thing in turn, and gives its name and the panels that a click changes."""

    def aim(selector, index=0):
        page.locator(selector).nth(index).hover()

    page.evaluate("painted.length = 0")
    page.evaluate(_SHOW, f"?first={turn + 1}&last={groups - 2 - turn}&tab=incident")
    page.wait_for_function("painted.some((frame) => frame.panels.includes('river'))")
    for tab, panels in TABS.items():
        aim(f"[data-tab={tab}]")
        yield f"the {tab.title()} tab", panels
    aim("[data-slot=search] [data-go^='skip=']", 1)
    yield "the next page of records", ["search"]
    aim("[data-slot=search] th button", 3 + turn % 2)
    yield "sorting the records", ["search"]
    aim(".legend a")
    yield "a cluster's records", ["search"]
    point_at(page, "river", int(groups * (0.12 + 0.17 * turn)) + 0.5, _RIVER)
    yield "a group's graphs", TABS["records"]
    if page.evaluate("Bokeh.documents[0].get_model_by_name('river.windows').data.id.length") > TURNS:
        point_at(page, "river", groups * (0.05, 0.12, 0.2, 0.5, 0.8)[turn], _WINDOWS)
        yield "a window", ["variables"]
    if page.locator("[data-tab=fleet]").is_visible():
        if turn:
            page.locator("[data-tab=fleet]").click()
        else:  # The heat map is of the whole history, and so is sent only once.
            aim("[data-tab=fleet]")
            yield "the Fleet tab", ["fleet"]
        aim("[data-slot=fleet] [data-key]", turn)
        yield "a key beside its peers", ["key"]
    aim("[data-incident] > a", turn % page.locator("[data-incident]").count())
    yield "an incident", ["river", "chart", "affected"]
