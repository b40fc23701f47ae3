"""The dashboard on a million groups

A million groups of 30 records and 4 variables go through the service, and the variables change partners
every 1,000 groups. Headless Chromium then opens the page with an empty cache, until the river and the
window under it are painted. Each figure is the median of five. Other work shared the machine, at a lower
priority while the page was timed.
"""

from statistics import median

import numpy as np

from benchmarks.dashboards import seconds_to_open, watched_service
from benchmarks.harness import Row
from testbed.plant import as_table

GROUPS, GROUP_SIZE, WINDOW = 1_000_000, 30, 1_000
VIEWS = {
    "the latest groups": "",
    "the whole history": "?span=0",
    "200 groups in the middle": f"?first={GROUPS // 2}&last={GROUPS // 2 + 199}",
}


def rows():
    with watched_service() as (service, client, browser):
        fill(client, "long", GROUPS)
        fill(client, "short", WINDOW)
        yield from openings(browser, service.url)


def fill(client, name, groups):
    random = np.random.default_rng(0)
    client.configure(name, group_size=GROUP_SIZE)
    for window in range(groups // WINDOW):
        values = np.repeat(random.normal(size=(WINDOW * GROUP_SIZE, 2)), 2, axis=1)
        values += 0.1 * random.normal(size=values.shape)
        status = client.send(name, as_table(values, "abcd" if window % 2 else "acbd").select([*"abcd"]))
    assert status["groups"] == groups


def openings(browser, url):
    def opening(path):
        return median(seconds_to_open(browser, f"{url}/streams/{path}") for _ in range(5))

    short = opening("short")
    for view, query in VIEWS.items():
        yield Row(
            f"Opening on {view}", opening(f"long{query}"), "s", "a stream of 1,000 groups", short, "under 2 s"
        )
