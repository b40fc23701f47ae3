import numpy as np
import pytest
import xarray as xr

from anabranch import ensemble
from anabranch_service.jobs.commands.local import run_here
from testbed.browser import click_at, visit, wait_until_drawn
from testbed.ensemble_page import column, model, redrawing
from testbed.jobs import AT_FULL_PRIORITY, finished_job, job_when
from testbed.service import Service
from testbed.waiting import wait_for
from tests.ensemble.flows import cartesian


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), env=AT_FULL_PRIORITY) as running:
        yield running


@pytest.fixture(scope="module")
def page(service, browser):
    job = finished_job(service, "ensemble", example="double-gyre", options={"stride": 4})
    with visit(browser, f"{service.url}/jobs/{job}") as opened:
        yield opened


def chosen(page, *names):
    return [column(page, "marker", name)[0] for name in names]


def set_knob(page, label, value):
    with redrawing(page):
        page.get_by_label(label).fill(str(value))
        page.get_by_label(label).press("Enter")


def test_a_click_on_the_map_updates_every_view(page):
    with redrawing(page):
        click_at(page, "map", 0.5, 0.7)
    paths = ensemble.pathlines(ensemble.double_gyre(), [0.5, 0.7], duration=15).values[0]
    assert chosen(page, "x", "y") == pytest.approx([0.5, 0.7])
    np.testing.assert_allclose(
        model(page, "members", "it.data.xs.map((xs) => [...xs])"), paths[..., 0], atol=1e-4
    )
    patterns = column(page, "members", "pattern")
    assert sum(column(page, "feathers", "count")) == len(patterns) - patterns.count("none")
    assert column(page, "tiles", "lu")[12] == pytest.approx(
        ensemble.local_uncertainty(paths[None], 0.15)[0], abs=1e-4
    )
    page.get_by_text("x 0.5, y 0.7").wait_for()


def test_a_click_in_the_classification_chooses_that_seed(page):
    x, y, lu, nu = (np.array(column(page, "seeds", name)) for name in ("x", "y", "lu", "nu"))
    odd = (nu - lu).argmax()
    with redrawing(page):
        click_at(page, "classification", lu[odd], nu[odd])
    assert chosen(page, "x", "y") == pytest.approx([x[odd], y[odd]])


def test_brushing_the_projection_picks_out_those_paths(page):
    with redrawing(page):
        click_at(page, "map", 1.1, 0.1)
    page.evaluate(
        "Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name('projection')).el.scrollIntoView()"
    )
    box = model(page, "projection", "Bokeh.index.find_one(it).el.getBoundingClientRect().toJSON()")
    page.mouse.move(box["left"] + 4, box["bottom"] - 4)
    page.mouse.down()
    page.mouse.move(box["left"] + box["width"] / 2, box["top"] + 4, steps=3)
    page.mouse.up()
    page.wait_for_function("Bokeh.documents[0].get_model_by_name('members').selected.indices.length")
    picked = np.isin(range(20), model(page, "pathlines", "[...it.renderers[0].data_source.selected.indices]"))
    x = np.array(column(page, "members", "x"))
    assert x[picked].max() < x[~picked].min()
    page.get_by_text(f"of 20 members: {', '.join(map(str, np.flatnonzero(picked)))}").wait_for()


def test_the_panel_sets_delta_eps_and_minpts(page):
    set_knob(page, "Eps", 0.5)
    set_knob(page, "Delta", 50)
    assert column(page, "feathers", "count") == [20]
    set_knob(page, "MinPts", 21)
    assert set(column(page, "members", "pattern")) == {"none"}
    set_knob(page, "MinPts", 1)
    set_knob(page, "Delta", 0.001)
    assert len(set(column(page, "members", "pattern"))) == 20


def test_an_emptied_box_goes_back_to_its_first_value_and_clicks_still_work(page):
    set_knob(page, "Eps", "")
    with redrawing(page):
        click_at(page, "map", 0.7, 0.5)
    assert chosen(page, "x", "y") == pytest.approx([0.7, 0.5])
    assert float(page.get_by_label("Eps").input_value()) > 0


def test_the_caption_gives_lu_at_the_delta_that_is_set(page):
    set_knob(page, "Delta", 0.4)
    paths = ensemble.pathlines(ensemble.double_gyre(), chosen(page, "x", "y"), duration=15).values
    page.get_by_text(f"LU {ensemble.local_uncertainty(paths, 0.4)[0]:.3g} at delta 0.4").wait_for()


def test_the_buttons_change_the_map(page):
    for label, name in ("NU", "nu"), ("CU", "cu"), ("Exits", "exits"), ("Regions", "region"):
        page.get_by_role("button", name=label, exact=True).click()
        drawn = model(page, "map", "[...it.renderers.find((r) => r.glyph.image).data_source.data.image[0]]")
        assert drawn == model(page, "layers", f"[...it.data.{name}[0]]")
    assert {0, 3} <= set(drawn) <= {0, 1, 2, 3}


def test_paths_are_traced_outside_the_web_process_by_a_reader_that_is_replaced_if_it_dies(service, page):
    web = service.children()["web"]
    assert not [part for part in web.memory_maps() if "llvmlite" in part.path]
    for server in web.children():
        for reader in server.children():
            reader.kill()
            wait_for(lambda reader=reader: not reader.is_running(), "the reader to end")
    with redrawing(page):
        click_at(page, "map", 1.5, 0.3)
    assert chosen(page, "x", "y") == pytest.approx([1.5, 0.3])


def test_a_bootstrap_job_becomes_an_ensemble_in_one_click(service, browser):
    source = finished_job(service, "bootstrap", example="forecast", options={"count": 4}, index=["time=0:3"])
    with visit(browser, f"{service.url}/jobs/{source}") as page:
        page.get_by_role("button", name="ensemble").click()
        page.wait_for_url(lambda url: source not in url)
        job = job_when(service, page.url.rsplit("/", 1)[1], lambda job: job["state"] == "done")
        page.get_by_text("Shuttlecock").wait_for()
        wait_until_drawn(page)
        assert job["analysis"] == "ensemble"
        assert len(column(page, "members", "member")) == 4
        page.get_by_text("longitude", exact=False).first.wait_for()


def test_a_3d_result_shows_any_level_and_seeds_with_no_data(service, browser, tmp_path):
    axes = {"time": np.array([0, 2.0]), "z": np.arange(3.0), "y": np.arange(6.0), "x": np.arange(9.0)}
    field = cartesian(
        lambda member, _, z, y, x: (np.where(x < 3, np.nan, 0.1 * member * (1 + z)), 0, 0), 3, **axes
    )
    field.assign_coords(member=["<img src=x onerror=alert(1)>", "b", "c"]).to_netcdf(tmp_path / "layers.nc")
    job = finished_job(service, "ensemble", [tmp_path / "layers.nc"])
    with visit(browser, f"{service.url}/jobs/{job}") as page:
        with redrawing(page):
            click_at(page, "map", 4, 2)
        on_top = chosen(page, "lu")
        with redrawing(page):
            page.get_by_label("Level").select_option("0")
        assert chosen(page, "lu") < on_top
        with redrawing(page):
            click_at(page, "map", 0, 2)
        page.get_by_text("no member has data here").wait_for()


def test_the_report_shows_its_seeds_with_no_server(browser, tmp_path):
    run_here(
        "ensemble", tmp_path, example="double-gyre", options={"stride": 8, "release": "0.31,0.4; 1.5,0.77"}
    )
    with visit(browser, tmp_path / "report.html") as page, xr.open_dataset(tmp_path / "result.nc") as result:
        assert chosen(page, "lu") == [result.lu.max()]
        x, y = (column(page, "spots", name)[3] for name in "xy")
        with redrawing(page):
            click_at(page, "map", x, y)
        assert chosen(page, "lu") == [result.lu.sel(x=x, y=y)]
        assert model(page, "members", "it.data.xs[0][0]") == pytest.approx(x, abs=1e-6)
        page.get_by_label("Release").select_option(index=1)
        assert column(page, "released", "end_x") == pytest.approx(result.path_x[1, :, -1].values)
