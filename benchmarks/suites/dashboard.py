"""The dashboard

Headless Chromium at 1440 x 900, with no GPU, shares the two cores with the service and the sender. Groups
hold 1,000 records. A group's delay runs from before it is posted until the river that holds it is painted, at
five groups a second. A click's runs from the release of the button until all that it changes is painted. It
is the slowest of five, each in a range not seen before that holds nearly the whole history: of KDD99 (494,021
records), and of a made-up fleet of 24 keys (120,000 records). The 20 tabs speak the page's protocol and draw
nothing, which leaves out the browsers' own CPU; the stream is fed as fast as it will go, before, with and
after them (medians of twelve turns). The last rows open the Records tab, with its river and two graphs, on
the heaviest shapes of the `interfaces` suite. Their floor is a file with three Bokeh figures of 1,000 points,
plus the library's layout of the two graphs. Each is the better of two.
"""

import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from statistics import median

import numpy as np
from bokeh.embed import file_html
from bokeh.layouts import column
from bokeh.plotting import figure
from bokeh.resources import INLINE
from websockets.exceptions import ConnectionClosed

from anabranch_connectors.queries.streams import stream_view
from benchmarks.clicks import click_rows
from benchmarks.dashboards import GRAPHS, WATCH, seconds_to_open, watched_service
from benchmarks.floors import GOAL, graph_of, shapes
from benchmarks.harness import Row, best_seconds
from testbed.browser import visit
from testbed.data import KDD99, data_folder
from testbed.plant import plant, wide
from testbed.service import anabranch
from testbed.tabs import Tab
from testbed.telemetry import fleet, sunlit

TABS = 20


def rows():
    with watched_service() as (service, client, browser):
        yield from delays(service, client, browser)
        yield from main_clicks(service, client, browser)
        yield from cost_of_tabs(service, client)
        yield from beside_floors(service, client, browser)


def main_clicks(service, client, browser):
    if (path := data_folder() / KDD99).exists():
        anabranch("feed", path, "--format", "kdd99", "--stream", "kdd99", "--url", service.url, "--wait")
        yield from click_rows(browser, service, "kdd99", "KDD99")
    values = sunlit(5_000, 24)
    for key in range(5):
        values[(onset := 990 + 768 * key) : onset + 20, key, 0] *= 0.3
    client.send("fleet", fleet(values, seconds=900), flush=True)
    yield from click_rows(browser, service, "fleet", "A fleet")


def beside_floors(service, client, browser):
    def opened(url, shown):
        return min(seconds_to_open(browser, url, shown) for _ in range(2))

    plots = [figure(height=300) for _ in range(3)]
    for plot in plots:
        plot.scatter(*np.random.default_rng(0).normal(size=(2, 1_000)))
    (bare := service.data_dir.parent / "bare.html").write_text(file_html(column(plots), INLINE))
    painted = opened(bare.as_uri(), "Bokeh.index.roots.length")
    for number, shape in enumerate(shapes()):
        if shape.values.shape[1] >= 1_000 or shape.group_size > 1_000:
            client.send(f"s{number}", shape.table, group_size=shape.group_size)
            group = stream_view(service.store, f"s{number}").group(0)
            floor = painted + sum(best_seconds(partial(graph_of, group, space)) for space in group.spaces[:2])
            seconds = opened(f"{service.url}/streams/s{number}?tab=records", GRAPHS)
            yield Row(f"Opening the graphs: {shape.name}", seconds, "s", "its floor", floor, GOAL)


def delays(service, client, browser):
    for name, source, label in (("plant", plant, "12 variables"), ("wide", wide, "200 variables")):
        for table, _ in zip(source(20), range(10 if name == "plant" else 4), strict=False):
            client.send(name, table)
        url = f"{service.url}/streams/{name}"
        opened = median(seconds_to_open(browser, url) for _ in range(3))
        yield Row(f"Opening the page, {label}", opened, "s", goal="under 2 s")
        with visit(browser, url) as page:
            page.evaluate(WATCH)
            arrivals = group_delays(page, client, name, source())
            yield Row(f"A group reaches the screen, p95, {label}", p95(arrivals), "ms", goal="under 500 ms")


def p95(values):
    return float(np.percentile(values, 95))


def group_delays(page, client, name, tables, groups=40):
    first, sent = client.status(name)["groups"], []
    for table, _ in zip(tables, range(groups), strict=False):
        sent.append(time.time())
        client.send(name, table, wait=False)
        time.sleep(max(0, sent[-1] + 0.2 - time.time()))
    page.wait_for_function(f"painted.some((frame) => frame.last >= {first + groups - 1})")
    painted = [frame for frame in page.evaluate("painted") if "river" in frame["panels"]]
    return [
        min(frame["at"] for frame in painted if frame["last"] >= first + index) - 1e3 * at
        for index, at in enumerate(sent)
    ]


def cost_of_tabs(service, client, turns=6):
    table, web = next(plant(120)), service.children()["web"]
    top_rate(client, "fast", table)
    alone = [top_rate(client, "fast", table) for _ in range(turns)]
    with ExitStack() as stack:
        tabs = [stack.enter_context(Tab(service.url, "fast")) for _ in range(TABS)]
        for tab in tabs:
            threading.Thread(target=follow, args=[tab]).start()
        watched = [top_rate(client, "fast", table) for _ in range(2 * turns)]
        assert all(tab.seen >= 2 * turns for tab in tabs), "the tabs were sent no frames"
        busy = cpu_share(web, client, "fast")
    # Closed tabs are freed within two seconds, and that work must not fall into the next turn.
    time.sleep(4)
    alone += [top_rate(client, "fast", table) for _ in range(turns)]
    rate, reference = median(watched), median(alone)
    yield Row(f"The stream's rate with {TABS} tabs", rate, "records/s", "no tab", reference, "at least 0.9")
    case, reference = (
        f"The web process with {TABS} tabs, at ten groups a second",
        cpu_share(web, client, "fast"),
    )
    yield Row(case, busy, "% of a core", "no tab", reference)


def follow(tab):
    with suppress(ConnectionClosed):
        while True:
            tab.skip()


def top_rate(client, name, table, sends=10):
    start = time.perf_counter()
    for index in range(sends):
        client.send(name, table, wait=index == sends - 1)
    return sends * len(table) / (time.perf_counter() - start)


def cpu_share(process, client, name, groups=30):
    process.cpu_percent()
    for table, _ in zip(plant(), range(groups), strict=False):
        client.send(name, table, wait=False)
        time.sleep(0.1)
    return process.cpu_percent()
