"""The page in Chromium, as an offline report and as a job of a running service."""

import shutil

import numpy as np
import pytest
import xarray as xr

from anabranch import volume
from anabranch_connectors.jobs.request import Task
from anabranch_dashboard.analyses.screen import write_report
from anabranch_service.jobs.commands.local import run_here
from testbed.browser import click_at, point_at, visit
from testbed.jobs import AT_FULL_PRIORITY, finished_job
from testbed.service import Service
from testbed.volume_page import choose, pictures, settled

SPACE = {"slice x", "slice y", "slice z", "surfaces", "rendering"}
VALUES = {"parallel", "scatter", "star"}
VIEWS = {"tree", "raw tree"} | SPACE | VALUES
ON_SCREEN = """() => {
    const {choice, grid} = Volume.slices;
    return Array.from(grid.atoms, (atom) => choice.stop.ids[choice.of[atom]]);
}"""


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
            assert changed(before, pictures(page)) == set(before) - {"sweep"} == VIEWS
            assert chosen_rows(page) == ["Segment 1"]

            for stop in "4", "0":  # the run's own, and one that only the page has
                page.locator("#volume-pruning").fill(stop)
                with page.expect_download() as download:
                    page.get_by_role("link", name="labels.nc").click()
                labels = xr.load_dataset(download.value.path(), engine="netcdf4")
                shown = page.evaluate(ON_SCREEN)
                assert labels["segment"].values.ravel().tolist() == shown
            assert max(shown) > 5


def test_the_tree_the_slices_and_the_table_all_choose(browser, four_clusters):
    with visit(browser, four_clusters, size=(1024, 768)) as page:
        page.select_option("#volume-labelling", index=1)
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
        assert (page.inner_text("#volume-after"), chosen_rows(page)) == ("4 modes", ["Segment 3"])
        page.locator("#volume-pruning").fill("12")
        assert page.inner_text("#volume-after") == "3 modes of 4"
        assert len(chosen_rows(page)) == 3
        assert page.inner_text("#volume-saved").endswith("run again with --persistence 0.9.")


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
        assert after(lambda: page.select_option("#volume-under", "f2")) == {"slice x", "slice y", "slice z"}
        assert after(drag) == {"surfaces", "rendering"}


def test_a_brushed_range_shows_in_space_and_a_star_axis_can_be_dragged(browser, four_clusters):
    def drag(figure, start, end):
        point_at(page, figure, *start)
        page.mouse.down()
        point_at(page, figure, *end)
        page.mouse.up()

    with visit(browser, four_clusters) as page:
        before = settled(page)
        drag("parallel", (-0.05, 0.5), (0.05, 1.05))
        page.get_by_role("button", name="Clear").wait_for()
        assert changed(before, settled(page)) == SPACE | VALUES
        f1 = volume.examples.four_clusters()["f1"].values.ravel()
        brushed = np.array(page.evaluate("[...Volume.brush.nodes]"), bool)
        assert np.array_equal(brushed, f1 > (f1.min() + f1.max()) / 2)
        page.get_by_role("button", name="Clear").click()

        places = page.evaluate("Volume.model('star points').data.x")
        x, y = page.evaluate("['x', 'y'].map((axis) => Volume.model('star axes').data[axis][0])")
        drag("star", (x, y), (x / 2, y / 2 + 0.2))
        assert page.evaluate("Volume.model('star points').data.x") != places


def test_a_result_of_format_1_opens_with_segments(browser, four_clusters, tmp_path):
    result = xr.load_dataset(four_clusters.with_name("result.nc"))
    placement = volume.read_result(result).placement
    result["node_bin"].values = placement.on_grid(placement.subbins.coarsened(placement.parts)[1], -1).values
    result["cluster"].attrs["volume_format"] = 1
    result.drop_dims(["sub_bin", "mode", "sweep", "preview_x"]).drop_vars("segment").to_netcdf(
        tmp_path / "result.nc"
    )
    shutil.copy(four_clusters.with_name("summary.json"), tmp_path)
    write_report(Task(analysis="volume", source="old.nc", options={"bins": 30}), tmp_path, dict)
    with visit(browser, tmp_path / "report.html") as page:
        assert np.mean(page.evaluate(ON_SCREEN) == result["segment"].values.ravel()) > 0.99


def test_one_field_on_a_plane_has_a_map_and_a_histogram(browser, tmp_path):
    noise = xr.Dataset({"f": (("y", "x"), np.random.default_rng(0).random((90, 120)))})
    with visit(browser, report(tmp_path, noise, bins=1024, depth=0, persistence=0)) as page:
        before = settled(page)
        choose(page, 0)
        assert (
            changed(before, pictures(page))
            == set(before) - {"sweep"}
            == {"tree", "raw tree", "slice z", "histogram"}
        )
        assert page.inner_text("#volume-table caption").startswith("The first 200 of")
        page.get_by_role("button", name="List all").click()
        assert page.locator("#volume-table tbody tr").count() == int(
            page.inner_text("#volume-after").split()[0]
        )


def test_a_tree_too_large_to_draw_shows_its_largest_modes(browser, tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, 70, 70))
    dataset = xr.Dataset({"a": (("y", "x"), noise[0]), "b": (("y", "x"), noise[1])})
    with visit(browser, report(tmp_path, dataset, bins=500, depth=0, persistence=0)) as page:
        page.locator("#volume-pruning").fill("0")
        assert page.inner_text("#volume-after").endswith(" drawn")
        page.select_option("#volume-labelling", index=1)
        parents = xr.load_dataset(tmp_path / "out" / "result.nc")["cluster_parent"].values
        rows = page.evaluate(
            "[...Volume.element('table').querySelectorAll('tbody tr')].map((row) => row.innerText)"
        )
        ids = [row.split()[1:3] for row in rows[:-1]]
        assert len(ids) > 1
        assert all(parents[int(cluster)] >= 0 for cluster, _ in ids)
        assert rows[-1].split()[:2] == ["Root", str(len(parents) - 1)]


def test_names_stay_text_and_a_constant_field_is_drawn(browser, tmp_path):
    name, ramp = "a<img src=x onerror=alert(1)>$$x$$", np.indices((4, 5, 6)).sum(axis=0)
    fields = {name: (("z", "y", "x"), ramp, {"units": "<b>"}), "flat": (("z", "y", "x"), ramp * 0)}
    with visit(browser, report(tmp_path, xr.Dataset(fields))) as page:
        assert page.locator("#volume-table th").all_inner_texts()[5:] == [f"{name} (<b>)", "flat"]
        assert page.locator("main img").count() == 0
