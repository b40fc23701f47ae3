"""The dashboard's memory over 30 minutes

One tab of headless Chromium follows the synthetic plant at two groups a second. In each minute it goes
through all five views, clicks the river, and goes live again. Memory is read at the same point of each
minute, after a garbage collection, and each figure is the median of five minutes. The first five minutes
are left out, while the river fills and code is compiled. Other work shared the machine.
"""

import time
from statistics import median

import psutil

from benchmarks.dashboards import watched_service
from benchmarks.harness import Row
from testbed.browser import visit
from testbed.plant import plant

MINUTES = 30
VIEWS = ("Subspaces", "Records", "Clusters", "Outliers", "click", "Variables")
UNITS = {"JavaScript heap": "MB", "DOM nodes": "", "The tab's process": "MB", "The web process": "MB"}


def rows():
    samples = list(follow(MINUTES))
    for name, unit in UNITS.items():
        early, late = (median(sample[name] for sample in part) for part in (samples[5:10], samples[-5:]))
        yield Row(f"{name}, minutes 26 to 30", late, unit, "minutes 6 to 10", early, "flat")


def follow(minutes, seconds_a_view=10):
    tables = plant()
    with watched_service() as (service, client, browser):
        client.send("plant", next(plant(240)))
        with visit(browser, f"{service.url}/streams/plant") as page:
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable")
            for _ in range(minutes):
                for view in VIEWS:
                    until = time.monotonic() + seconds_a_view
                    show(page, view)
                    while time.monotonic() < until:
                        client.send("plant", next(tables), wait=False)
                        page.wait_for_timeout(50 * seconds_a_view)
                assert page.locator("#connection").is_hidden()
                yield memory(browser, tools, service)
            newest = client.status("plant")["groups"]
            page.wait_for_function(f"Bokeh.documents[0].get_model_by_name('time').end >= {newest}")


def show(page, view):
    # Not through locators, whose handles would keep the page's old elements alive.
    if view == "click":
        page.mouse.click(1000, 300)
    else:
        page.evaluate("document.querySelector('#pause.primary')?.click()")
        page.evaluate(f"document.querySelector('[data-tab={view.lower()}]').click()")


def memory(browser, tools, service):
    tools.send("HeapProfiler.collectGarbage")
    metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
    system = browser.new_browser_cdp_session()
    renderers = [
        p["id"] for p in system.send("SystemInfo.getProcessInfo")["processInfo"] if p["type"] == "renderer"
    ]
    system.detach()
    figures = (
        metrics["JSHeapUsedSize"] / 1e6,
        metrics["Nodes"],
        max(psutil.Process(pid).memory_info().rss for pid in renderers) / 1e6,
        service.children()["web"].memory_info().rss / 1e6,
    )
    return dict(zip(UNITS, figures, strict=True))
