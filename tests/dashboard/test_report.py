"""report.html, opened from disk with no service."""

import json
from pathlib import Path

from markupsafe import escape

from anabranch_dashboard.stream import blank
from testbed.browser import click_at, visit
from testbed.plant import plant
from testbed.service import anabranch
from testbed.telemetry import fleet, sunlit
from tests.dashboard.page import (
    MARKUP,
    RIVER_MIDDLE,
    WINDOW_STRIP,
    axis_ends_at,
    data,
    drag,
    model,
    open_tab,
    see,
    total,
)

ENDS_SCRIPT = "</script><!--<script>"


def run(records, folder):
    records.to_csv(folder / "input.csv", index=False)
    result = anabranch("run", folder / "input.csv", "--out", folder)
    assert result.returncode == 0, result.stderr
    return folder / "report.html"


def test_a_report_has_all_four_levels_and_keeps_names_as_text(browser, tmp_path, kernels):
    records = next(plant(100)).to_pandas().round(3).rename(columns={"pressure": MARKUP, "flow": ENDS_SCRIPT})
    report = run(records, tmp_path)
    finding = json.loads((tmp_path / "findings.json").read_text())[0]
    with visit(browser, report) as page:
        axis_ends_at(page, 100)
        assert {MARKUP, ENDS_SCRIPT} <= set(data(page, "variables.nodes", "variable"))
        click_at(page, "river", 60, WINDOW_STRIP)
        see(page, "move together in window 1")
        open_tab(page, "Subspaces")
        see(page, "in each subspace of window 1")
        see(page, "Same clusters")
        click_at(page, "river", 99.5, RIVER_MIDDLE)
        see(page, "The records of group 99")
        assert len(data(page, "graphs.nodes", "row")) >= 500
        drag(page, "graph-full", (3, 3), (200, 327))
        selected = page.wait_for_function(f"{model('graphs.nodes')}.selected.indices.length").json_value()
        total(page, "picked", selected)

        page.get_by_role("button", name="Findings").click()
        page.locator("[data-finding] a").first.click()
        page.locator("[data-slot=finding]").get_by_text(finding["sentence"]).wait_for()
        assert f"{finding['variables'][0]}: usual range" in data(page, "traces.areas", "tip")
        assert page.locator("[data-problem]").filter(visible=True).count() == 0
        for tab, text in (("Clusters", "What sets its medoid apart"), ("Outliers", "To blame")):
            open_tab(page, tab)
            see(page, text)
        assert page.locator("img").count() == 0
        assert page.get_by_role("button", name="Mute").count() == 0
        assert_no_dead_end(page)


def assert_no_dead_end(page):
    followed, dead = page.evaluate(Path(__file__).with_name("crawl.js").read_text())
    assert not dead
    assert followed > 100


def test_whatever_the_report_of_a_fleet_offers_works(browser, tmp_path, kernels):
    values = sunlit(1_000, 30)
    values[700:740, 4, 0] *= 0.3
    with visit(browser, run(fleet(values, seconds=900).to_pandas(), tmp_path)) as page:
        open_tab(page, "Fleet")
        page.locator("[data-key=d4]").click()
        see(page, "d4 beside its peers")
        open_tab(page, "Search")
        page.locator("[data-slot=search]").get_by_role("link", name="d7", exact=True).click()
        total(page, "search", 1)
        assert_no_dead_end(page)


def test_the_blank_page_is_cached_and_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr(blank, "cache_folder", lambda: tmp_path / "anabranch")
    first = blank.report_page(MARKUP, "[1]")
    assert MARKUP not in first
    assert f"<h1>{escape(MARKUP)}</h1>" in first
    # Models get new ids each time that they are made, so an equal page came from the cache.
    assert blank.report_page(MARKUP, "[1]") == first
    (cache,) = (tmp_path / "anabranch").iterdir()
    cache.write_bytes(cache.read_bytes()[:-1_000])
    again = blank.report_page(MARKUP, "[1]")
    assert again != first
    assert again.endswith("</html>")
    monkeypatch.setattr(blank, "cache_folder", lambda: cache / "anabranch")
    assert 'id="frames">[2]<' in blank.report_page("a", "[2]")


def test_a_report_of_one_constant_variable_opens_on_every_view(browser, tmp_path, kernels):
    report = run(next(plant()).to_pandas()[["leak_rate"]][:40], tmp_path)
    with visit(browser, report) as page:
        for tab, text in (
            ("Subspaces", "no subspace"),
            ("Records", "to compare with"),
            ("Outliers", "No record"),
        ):
            open_tab(page, tab)
            see(page, text)
