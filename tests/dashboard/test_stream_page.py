"""The live page, in Chromium."""

import csv
import threading

import numpy as np
import pandas as pd
import pytest

from anabranch_dashboard.palette import cluster_colour
from anabranch_dashboard.stream.focus import read_focus
from testbed.browser import click_at, point_at, visit, wait_until_drawn
from testbed.offline import machine
from testbed.plant import plant, wide
from testbed.waiting import wait_for
from tests.dashboard.page import (
    MARK_STRIP,
    MARKUP,
    RIVER_MIDDLE,
    WINDOW_STRIP,
    axis_ends_at,
    data,
    drag,
    focus,
    model,
    open_tab,
    see,
)

TABS = ("Subspaces", "Records", "Clusters", "Outliers", "Variables")


def findings(service, stream="plant", **params):
    return service.http.get(f"/streams/{stream}/findings", params=params).json()["items"]


@pytest.fixture
def replay(client):
    """The stream "replay" has 80 groups, and gains five a second."""
    tables, done = plant(), threading.Event()
    for _ in range(80):
        client.send("replay", next(tables), wait=False)

    def keep_sending():
        for _ in range(1_500):
            if done.wait(0.2):
                return
            client.send("replay", next(tables), wait=False)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    yield
    done.set()
    sender.join()


def test_a_user_goes_from_home_through_all_four_levels_of_a_live_replay(browser, service, replay):
    with visit(browser, service.url) as page:
        page.locator("tr", has_text="replay").locator("polygon").first.wait_for(state="attached")
        page.get_by_role("link", name="replay", exact=True).click()
        page.wait_for_url("**/streams/replay")
        wait_until_drawn(page)
        page.get_by_role("button", name="All", exact=True).click()
        page.wait_for_function(f"{model('time')}.start === 0")
        end = page.wait_for_function(f"{model('time')}.end >= 80 && {model('time')}.end").json_value()
        page.wait_for_function(f"{model('time')}.end > {end}")
        window = service.http.get("/streams/replay/windows/1").json()
        assert window["change"]["began_group"] in data(page, "river.lines", "x")

        page.get_by_role("button", name="Pause").click()
        click_at(page, "river", 60, WINDOW_STRIP)
        see(page, "move together in window 1")
        page.locator("[data-slot=window]").get_by_text(window["change"]["sentence"]).wait_for()
        in_subspaces = [name for subspace in window["subspaces"] for name in subspace["variables"]]
        assert sorted(data(page, "variables.nodes", "variable")) == sorted(in_subspaces)
        assert any(tip.startswith("pressure") for tip in data(page, "moves.cells", "tip"))

        open_tab(page, "Subspaces")
        see(page, "Same clusters")
        assert page.locator("[data-slot=lanes] .lane").count() == len(window["subspaces"])
        second = window["subspaces"][1]["id"]
        click_at(page, "lanes", 60.5, 120)
        see(page, "The records of group 60")
        assert focus(page)["space"] == str(second)
        assert sorted(data(page, "graphs.nodes", "row")) == list(range(60_000, 61_000))
        assert data(page, "graphs.full", "x") != data(page, "graphs.subspace", "x")
        assert "star" in data(page, "graphs.nodes", "subspace_marker")

        paused_at = int(focus(page)["last"]) + 1
        wait_for(lambda: service.status("replay")["groups"] > paused_at + 3, "the replay to go on")
        axis_ends_at(page, paused_at)
        page.get_by_role("button", name="Go live").click()
        page.wait_for_function(f"{model('time')}.end > {paused_at + 3}")


def test_a_finding_leads_to_its_moment_traces_and_records_and_a_url_brings_them_back(browser, service):
    finding = findings(service, kind="outlier")[0]
    with visit(browser, f"{service.url}/streams/plant") as page:
        page.get_by_role("button", name="Findings").click()
        page.get_by_label("Kind of finding").select_option("outlier")
        page.locator(f"[data-finding='{finding['id']}'] a").click()
        for _ in ("clicked", "reloaded"):
            see(page, f"The records of group {finding['groups'][0]}")
            assert f"{finding['variables'][0]}: usual range" in data(page, "traces.areas", "tip")
            page.locator(f"[data-slot=picked] .chosen[data-row='{finding['rows'][0]}']").wait_for()
            page.wait_for_function(f"{model('graphs.rings')}.data.full_x.length")
            page.reload()
            wait_until_drawn(page)
        page.go_back()
        see(page, "move together in window 2")
        assert focus(page) == {"queue": "findings", "kind": "outlier"}
        page.goto(f"{service.url}/streams/plant")
        wait_until_drawn(page)
        axis_ends_at(page, 100)
        click_at(page, "river", data(page, "river.marks", "x")[0], MARK_STRIP)
        page.locator("[data-slot=finding] .sentence").wait_for()


def test_a_selection_shows_in_both_graphs_and_the_table_and_dragging_zooms(browser, service):
    with visit(browser, f"{service.url}/streams/plant?group=50") as page:
        see(page, "The records of group 50")
        drag(page, "graph-subspace", (5, 40), (165, 320))
        see(page, "selected records")
        selected = page.evaluate(f"{model('graphs.nodes')}.selected.indices")
        xs, rows = data(page, "graphs.nodes", "subspace_x"), data(page, "graphs.nodes", "row")
        assert len(selected) > 10
        assert all(xs[index] < 168 for index in selected)
        assert set(read_focus(focus(page)).selected) == {rows[index] for index in selected}

        drag(page, "river", (30.5, RIVER_MIDDLE), (55.5, RIVER_MIDDLE))
        axis_ends_at(page, 56)
        assert (focus(page)["first"], focus(page)["last"]) == ("30", "55")
        page.get_by_role("button", name="All", exact=True).click()
        axis_ends_at(page, 100)
        page.get_by_role("button", name="Counts").click()
        page.wait_for_function(f"{model('river.bands')}.data.tip.includes('Outlier share')")


def test_muting_and_accepting_change_the_queue_and_a_cluster_keeps_its_colour(browser, service, client):
    client.send("risen", machine(3_000))
    client.send("risen", machine(1_000, 3_000, rise=12))
    shift = next(finding for finding in findings(service, "risen", kind="shift") if finding["active"])
    with visit(browser, f"{service.url}/streams/risen?kind=shift") as page:
        entry = page.locator(f"[data-finding='{shift['id']}']")
        entry.get_by_role("button", name="Accept as normal").click()
        entry.get_by_text("Ongoing").wait_for(state="detached")
        entry.get_by_role("button", name="Mute").click()
        entry.wait_for(state="detached")
        page.get_by_label("Which findings").select_option("muted")
        entry.get_by_role("button", name="Unmute").click()
        see(page, "No finding is muted.")
        assert not next(found for found in findings(service, "risen") if found["id"] == shift["id"])["active"]

        page.goto(f"{service.url}/streams/plant?tab=clusters")
        wait_until_drawn(page)
        river, lineage = (
            dict(zip(data(page, source, "tip"), data(page, source, "colour"), strict=True))
            for source in ("river.bands", "lineage.bands")
        )
        assert lineage.items() <= river.items()
        swatch = page.locator(".profiles b").get_by_text("Cluster 1", exact=True).locator("i")
        assert river["Cluster 1"] in swatch.get_attribute("style")
        assert "Cluster 0 was born" in data(page, "lineage.marks", "tip")


def test_the_tables_of_clusters_and_outliers_can_be_of_a_subspace(browser, service):
    def ask(route):
        return service.http.get(f"/streams/plant/{route}", params={"space": space}).json()["items"]

    space = next(finding["space"] for finding in findings(service, kind="outlier") if finding["space"])
    with visit(browser, f"{service.url}/streams/plant?tab=outliers") as page:
        page.get_by_role("combobox", name="Space", exact=True).select_option(str(space))
        rows = (
            "[...document.querySelectorAll('[data-slot=outliers] [data-row]')].map((row) => row.dataset.row)"
        )
        page.wait_for_function(
            f"{rows}.join() === '{','.join(str(item['row']) for item in ask('outliers')[:25])}'"
        )
        assert f"&space={space}&" in page.get_by_role("link", name="CSV").get_attribute("href")

        open_tab(page, "Clusters")
        page.get_by_role("button", name="All", exact=True).click()
        largest = ask("clusters")[0]
        page.locator(".profiles").get_by_role("link", name=f"Row {largest['medoid']['row']:,}").wait_for()
        assert cluster_colour(largest["id"], space) in data(page, "lineage.bands", "colour")
        assert focus(page)["space"] == str(space)


def test_names_and_values_stay_text_in_the_page_its_tooltips_and_its_exports(browser, service, client):
    random = np.random.default_rng(0)
    values = random.normal(size=(6_000, 1)) + 0.2 * random.normal(size=(6_000, 3))
    values[5_500, 0] = 500
    records = pd.DataFrame(values, columns=[MARKUP, "$$x$$ @tip &amp;", '"><script>alert(2)</script>'])
    client.send("hostile", records.assign(**{"<b>note</b>": "=1+1", "text": MARKUP}))
    with visit(browser, f"{service.url}/streams/hostile") as page:
        page.locator("[data-slot=moves]").get_by_title(MARKUP).wait_for()
        node = data(page, "variables.nodes", "variable").index(MARKUP)
        where = [data(page, "variables.nodes", axis)[node] for axis in "xy"]
        point_at(page, "variables", *where)
        page.locator(".bk-tooltip-content").get_by_text(MARKUP).wait_for()
        click_at(page, "variables", *where)
        page.locator("[data-slot=traces]").get_by_title(MARKUP).wait_for()
        page.locator("[data-slot=picked]").get_by_text(MARKUP).first.wait_for()
        for tab, slot in (("Subspaces", "lanes"), ("Clusters", "profiles"), ("Outliers", "outliers")):
            open_tab(page, tab)
            page.locator(f"[data-slot={slot}]").get_by_text(MARKUP).first.wait_for()
            if tab != "Subspaces":
                with page.expect_download() as download:
                    page.get_by_role("link", name="CSV").click()
                cells = [
                    cell for row in csv.reader(download.value.path().read_text().splitlines()) for cell in row
                ]
                assert "'=1+1" in cells
                assert not any(cell.startswith("=") for cell in cells)
        assert page.locator("img").count() == 0
    assert "<img" not in service.http.get(f"{service.url}/streams/{MARKUP}").text


def test_200_variables_fit_a_small_screen_and_big_groups_keep_their_outliers(browser, service, client):
    records = next(wide(12)).to_pandas()
    records.iloc[9_001:9_004, [3, 50, 120]] += 1e4 * np.eye(3)
    client.send("wide", records, group_size=3_000)
    with visit(browser, f"{service.url}/streams/wide", (1024, 768)) as page:
        assert len(data(page, "variables.nodes", "x")) == 200
        for tab, text in zip(
            TABS, ("page 1 of 7", "Thinned to", "Row ", "To blame", "moved most"), strict=True
        ):
            open_tab(page, tab)
            see(page, text)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        drawn = data(page, "graphs.nodes", "row")
        assert len(drawn) < 1_500
        assert {9_001, 9_002, 9_003} <= set(drawn)


def test_a_slow_stream_shows_its_records_before_its_first_group(browser, service, client):
    client.send("slow", [{"flow": 3.25, "site": "north"}])
    with visit(browser, f"{service.url}/streams/slow") as page:
        see(page, "Collecting 1 of")
        client.send("slow", [{"flow": 7.75, "site": "south"}])
        see(page, "Collecting 2 of")
        see(page, "7.75")
        client.delete("slow")
        page.locator(".masthead[data-problem*=slow]").wait_for()


def test_the_axis_shows_record_time_and_can_span_a_minute_of_it(browser, service, client):
    records = next(plant(10)).to_pandas()
    client.send("timed", records.assign(time=pd.date_range("2024-03-01", periods=10_000, freq="25ms")))
    with visit(browser, f"{service.url}/streams/timed") as page:
        see(page, "Record time, UTC")
        assert page.evaluate("Anabranch.tickLabel(4)") == "00:01:40\ngroup 4"
        page.get_by_role("button", name="1 min").click()
        page.wait_for_function(f"{model('time')}.start === 7")


def test_a_quick_second_click_and_a_slow_click_both_count(browser, service):
    with visit(browser, f"{service.url}/streams/plant", (1440, 1400)) as page:
        axis_ends_at(page, 100)
        page.mouse.click(680, 360)
        page.mouse.click(1280, 360)
        page.wait_for_url(lambda url: "group=8" in url)
        page.mouse.click(680, 360, delay=500)
        page.wait_for_url(lambda url: "group=1" in url)


def test_pointing_at_a_river_between_its_new_data_and_their_paint_finds_the_band(browser, service):
    with visit(browser, f"{service.url}/streams/plant") as page:
        bands = len(data(page, "river.bands", "tip"))
        wait_until_drawn(page)
        found = page.evaluate(
            f"""async () => {{
                const source = {model("river.bands")};
                const view = [...Bokeh.index.all_views()].find((view) => view.model.data_source === source);
                const twice = Object.entries(source.data).map(([name, list]) => [name, list.concat(list)]);
                source.data = Object.fromEntries(twice);
                for (let turn = 0; turn < 100; turn++) await null;
                return [...view.hit_test({{ type: "point", sx: 300, sy: {RIVER_MIDDLE} }}).indices];
            }}"""
        )
        assert sorted(found) == [min(found), min(found) + bands]
