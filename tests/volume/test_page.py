"""The page in Chromium, as an offline report and as a job of a running service."""

import numpy as np
import pytest
import xarray as xr

from anabranch_service.jobs.commands.local import run_here
from testbed.browser import chromium, click_at, visit
from testbed.jobs import AT_FULL_PRIORITY, finished_job
from testbed.service import Service
from testbed.volume_page import choose, pictures, settled

VIEWS = {"tree", "raw tree", "slice x", "slice y", "slice z", "surfaces", "rendering", "parallel", "scatter"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def four_clusters(tmp_path_factory):
    out = tmp_path_factory.mktemp("four")
    run_here("volume", out, example="four-clusters")
    return out / "report.html"


def report(folder, dataset, **options):
    dataset.to_netcdf(folder / "input.nc")
    run_here("volume", folder / "out", [folder / "input.nc"], options=options)
    return folder / "out" / "report.html"


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def chosen_rows(page):
    return page.locator("#volume-table tr[aria-selected=true] td:first-child").all_inner_texts()


def test_choosing_a_cluster_of_a_job_changes_every_view_by_the_next_frame(browser, tmp_path):
    with Service(tmp_path, env=AT_FULL_PRIORITY) as service:
        job = finished_job(service, "volume", example="tornado")
        with visit(browser, f"{service.url}/jobs/{job}") as page:
            before = settled(page)
            choose(page, 1)
            assert changed(before, pictures(page)) == set(before) == VIEWS
            assert chosen_rows(page) == ["Mode 1"]


def test_the_tree_the_slices_and_the_table_all_choose(browser, four_clusters):
    with visit(browser, four_clusters, size=(1024, 768)) as page:
        before = settled(page)
        choose(page, 4)
        assert changed(before, pictures(page)) == VIEWS
        assert chosen_rows(page) == ["Mode 0", "Mode 1", "Split 4"]
        page.get_by_text("Mode 2").click(modifiers=["Shift"])
        assert chosen_rows(page) == ["Mode 0", "Mode 1", "Mode 2", "Split 4"]
        click_at(page, "slice y", 0.0, 0.68)
        page.wait_for_function("Volume.element('shown').textContent === 'Mode 3'")
        click_at(page, "tree", 1.1, 1.1)
        page.wait_for_function("Volume.element('shown').textContent === 'All modes'")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_slider_prunes_both_trees_offline_and_keeps_the_choice(browser, four_clusters):
    with visit(browser, four_clusters) as page:
        choose(page, 3)
        page.locator("#volume-pruning").fill("0")
        assert page.inner_text("#volume-before") == "39 modes"
        assert (page.inner_text("#volume-after"), chosen_rows(page)) == ("4 modes", ["Mode 3"])
        page.locator("#volume-pruning").fill("12")
        assert page.inner_text("#volume-after") == "3 modes of 4"
        assert len(chosen_rows(page)) == 5


def test_each_control_changes_its_own_views(browser, four_clusters):
    def after(action):
        before = settled(page)
        action()
        return changed(before, pictures(page))

    def drag():
        page.locator("#volume-surfaces").hover()
        page.mouse.down()
        page.locator("#volume-surfaces").hover(position={"x": 20, "y": 20})
        page.mouse.up()

    with visit(browser, four_clusters) as page:
        assert after(lambda: page.select_option("#volume-x", "f2")) == {"scatter"}
        assert after(lambda: page.locator("#volume-slice-2").fill("3")) == {"slice z"}
        assert after(drag) == {"surfaces", "rendering"}


def test_one_field_on_a_plane_has_a_map_and_a_histogram(browser, tmp_path):
    noise = xr.Dataset({"f": (("y", "x"), np.random.default_rng(0).random((90, 120)))})
    with visit(browser, report(tmp_path, noise, bins=1024, depth=0, persistence=0)) as page:
        before = settled(page)
        choose(page, 0)
        assert changed(before, pictures(page)) == set(before) == {"tree", "raw tree", "slice z", "histogram"}


def test_a_tree_too_large_to_draw_shows_its_largest_modes(browser, tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, 70, 70))
    dataset = xr.Dataset({"a": (("y", "x"), noise[0]), "b": (("y", "x"), noise[1])})
    with visit(browser, report(tmp_path, dataset, bins=500, depth=0, persistence=0)) as page:
        page.locator("#volume-pruning").fill("0")
        assert page.inner_text("#volume-after").endswith(" drawn")


def test_names_stay_text_and_a_constant_field_is_drawn(browser, tmp_path):
    name, ramp = "a<img src=x onerror=alert(1)>$$x$$", np.indices((4, 5, 6)).sum(axis=0)
    fields = {name: (("z", "y", "x"), ramp, {"units": "<b>"}), "flat": (("z", "y", "x"), ramp * 0)}
    with visit(browser, report(tmp_path, xr.Dataset(fields))) as page:
        assert page.locator("#volume-table th").all_inner_texts()[4:] == [f"{name} (<b>)", "flat"]
        assert page.locator("main img").count() == 0
