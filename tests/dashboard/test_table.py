"""The table of records, and the ways that lead to it."""

import pandas as pd
import pytest

from anabranch_connectors.client import Client
from testbed.browser import click_at, visit
from testbed.offline import plant
from tests.dashboard.page import data, drag, focus, go, model, open_tab, rows, see, texts, total


@pytest.fixture(scope="module")
def records(service):
    with Client(service.url) as client:
        client.send("pumps", plant(80), group_size=200)
        return client.records("pumps")


def shows(page, slot, expected):
    lines = f"[...document.querySelectorAll('[data-slot={slot}] [data-row]')].map((line) => line.dataset.row)"
    page.wait_for_function(f"{lines}.join() === '{','.join(map(str, expected['row']))}'")


def test_it_is_paged_sorted_searched_filtered_and_exported_as_it_is_filtered(browser, service, records):
    with visit(browser, f"{service.url}/streams/pumps?tab=search") as page:
        table = page.locator("[data-slot=search]")
        total(page, "search", 16_000)
        table.get_by_role("button", name="Next").click()
        shows(page, "search", records[25:50])

        table.get_by_role("button", name="flow", exact=True).click()
        ranked = records.sort_values("flow", ascending=False)
        shows(page, "search", ranked[:25])

        table.get_by_label("Search the text").press_sequentially("SLO")
        slow = ranked[ranked["state"] == "slow"]
        shows(page, "search", slow[:25])
        assert table.get_by_label("Search the text").evaluate("(box) => box === document.activeElement")

        cluster = slow["cluster"].iloc[0]
        table.get_by_role("link", name=f"Cluster {cluster}", exact=True).first.click()
        wanted = slow[slow["cluster"] == cluster]
        total(page, "search", len(wanted))
        with page.expect_download() as download:
            table.get_by_role("link", name="CSV").click()
        assert pd.read_csv(download.value.path())["row"].tolist() == wanted["row"].tolist()

        table.get_by_label("Variable names").fill("let")
        table.get_by_role("button", name="noise", exact=True).wait_for(state="detached")
        assert texts(page, "[data-slot=search] th")[-3:] == ["state", "inlet", "outlet"]

        open_tab(page, "Search")
        table.get_by_label("Filter by").select_option("state")
        table.get_by_label("Value").fill("fast")
        page.keyboard.press("Enter")
        total(page, "search", (records["state"] == "fast").sum())
        table.get_by_role("button", name="state is fast").click()
        total(page, "search", 16_000)

        page.get_by_label("Find a variable").fill("humidity")
        page.keyboard.press("Enter")
        assert "humidity: usual range" in data(page, "traces.areas", "tip")


def test_a_cluster_a_lineage_band_and_an_outlier_count_lead_to_their_records(browser, service, records):
    sizes = records["cluster"].value_counts()
    with visit(browser, f"{service.url}/streams/pumps") as page:
        page.locator(".legend a").first.click()
        total(page, "search", sizes.iloc[0])

        open_tab(page, "Clusters")
        second = int(texts(page, "[data-slot=lineage] a")[1].split()[1])
        click_at(page, "lineage", 10, 30)
        total(page, "search", sizes[second])

        go(page, "window=0")
        page.locator("[data-slot=window]", has_text="in window 0").get_by_role("link", name="outlier").click()
        total(page, "outliers", len(records.query("window == 0 and cluster == -1")))
        page.locator(".masthead").get_by_role("link").last.click()
        total(page, "outliers", sizes[-1])
        shows(page, "outliers", records.query("cluster == -1").sort_values("outlier_score")[::-1][:25])


def test_a_selection_of_hundreds_is_counted_listed_and_linked_whole(browser, service):
    with visit(browser, f"{service.url}/streams/plant?group=50") as page:
        see(page, "The records of group 50")
        drag(page, "graph-full", (3, 3), (200, 327))
        selected = page.wait_for_function(f"{model('graphs.nodes')}.selected.indices.length").json_value()
        assert selected > 150
        for _ in ("dragged", "reloaded"):
            see(page, f"{selected} selected records")
            total(page, "picked", selected)
            drawn = data(page, "graphs.nodes", "row")
            chosen = {drawn[at] for at in page.evaluate(f"{model('graphs.nodes')}.selected.indices")}
            assert len(chosen) == selected
            assert set(rows(page, "picked")) < chosen
            page.reload()


def test_records_are_of_the_chosen_window_and_an_absent_subspace_is_named(browser, service, records):
    first = service.http.get("/streams/pumps/windows/0").json()
    later = service.http.get("/streams/pumps/windows/1").json()["subspaces"]
    (absent, *_) = {each["id"] for each in later} - {each["id"] for each in first["subspaces"]}
    with visit(browser, f"{service.url}/streams/pumps?tab=variables&group=60") as page:
        see(page, "move together in window 1")
        page.locator("[data-slot=window]").get_by_role("button", name="Previous").click()
        open_tab(page, "Records")
        see(page, f"The records of group {first['last_group']}")
        assert focus(page)["window"] == "0"
        go(page, f"tab=records&group=3&space={absent}")
        see(page, f"Subspace {absent} did not exist in group 3, so another is shown.")
