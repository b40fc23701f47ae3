import re

import numpy as np
import xarray as xr

from anabranch import bootstrap
from anabranch.bootstrap.examples import forecast, piv
from anabranch_dashboard import notebook
from anabranch_service.jobs.commands.local import run_here
from testbed.browser import click_at, point_at, visit, wait_until_drawn
from testbed.jobs import ENDLESS, finished_job, job_when, submit
from testbed.waiting import wait_for
from tests.jobs.conftest import vortex_file

HOSTILE = "<img src=x onerror=alert(1)> $$x$$.nc"
MODEL = "Bokeh.documents[0].get_model_by_name"


def image(page, name):
    values, shape = page.evaluate(
        f"""(name) => {{
            const renderer = {MODEL}(name).renderers.find((r) => r.glyph.type == "Image");
            const image = renderer.data_source.data.image[0];
            return [Array.from(image), image.shape];
        }}""",
        name,
    )
    return np.array(values, float).reshape(shape)


def lines(page, name):
    """A map's streamlines, each as (2, points), without their arrow heads."""
    page.wait_for_function(f"(name) => {MODEL}(name + ' lines').data.xs.length", arg=name)
    data = page.evaluate(f"(name) => ({{...{MODEL}(name + ' lines').data}})", name)
    return [np.array(line) for line in zip(data["xs"], data["ys"], strict=True) if len(line[0]) > 3]


def click_a_realization(page, result, time=0):
    """Clicks the dot that stands most alone, and checks that the maps then show that realization."""
    xy = result.mds.to_numpy()
    room = np.sort(np.linalg.norm(xy[:, None] - xy, axis=2), axis=1)[:, 1]
    room[result.attrs["farthest"]] = 0
    member = int(room.argmax())
    frame = result.isel(member=member, time=time, missing_dims="ignore")
    lines(page, "harmonic")  # They are drawn once the maps above have found their height.
    before = image(page, "difference")
    click_at(page, "mds", *map(float, xy[member]))
    wait_for(lambda: not np.array_equal(image(page, "difference"), before, equal_nan=True), "the click")
    assert page.evaluate(f"{MODEL}('realization').title.text").split(",")[0] == f"Realization {member}"
    difference = np.hypot(frame.u - frame.field_u, frame.v - frame.field_v)
    step = float(difference.max()) / 127
    np.testing.assert_allclose(image(page, "difference"), difference, atol=step)
    np.testing.assert_allclose(image(page, "realization"), np.hypot(frame.u, frame.v), atol=step)


def test_the_form_refuses_a_mistake_then_uploads_a_file_and_shows_its_result(browser, service, tmp_path):
    with visit(browser, f"{service.url}/jobs", size=(1024, 768), allowed=["422"]) as page:
        form = page.locator("form[data-analysis=bootstrap]")
        form.get_by_role("radio", name="Upload").check()
        form.get_by_label("Files", exact=True).set_input_files(
            vortex_file(tmp_path / HOSTILE, level=[850, 500])
        )
        for summary in form.locator("summary").all():
            summary.click()
        form.locator("[name=select]").fill("level=500")
        form.locator("[data-option=count]").fill("-1")
        form.get_by_role("button", name="Run the bootstrap analysis").click()
        form.get_by_text("count is '-1'").wait_for()

        form.locator("[data-option=count]").fill("6")
        form.get_by_role("button", name="Run the bootstrap analysis").click()
        page.locator(".heading").get_by_text("6 realizations differ").wait_for(timeout=240_000)
        wait_until_drawn(page)
        assert page.locator("h1").inner_text() == f"Bootstrap analysis of {HOSTILE}"
        assert page.get_by_role("cell", name="level=500").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        # The field turns anticlockwise about the origin, so its streamlines are circles that run that way.
        for x, y in lines(page, "field"):
            assert np.ptp(np.hypot(x, y)) < 0.03
            assert (x[:-1] * y[1:] > y[:-1] * x[1:]).all()

        # Dragging one map moves the others, whose lines are then traced for what is in view.
        point_at(page, "field", 0.8, 0)
        page.mouse.down()
        point_at(page, "field", -0.8, 0, steps=4)
        page.mouse.up()
        wait_for(lambda: all(x.min() > -0.5 for x, _ in lines(page, "divergence_free")), "new lines")

        with page.expect_download() as download:
            page.get_by_role("link", name="result.nc").click()
        assert xr.load_dataset(download.value.path(), engine="netcdf4").sizes["member"] == 6

        page.goto(service.url)
        page.get_by_role("link", name=f"Bootstrap analysis of {HOSTILE}").wait_for()


def test_the_page_follows_time_and_clicks_and_passes_the_ensemble_on(browser, service, tmp_path):
    job = finished_job(service, "bootstrap", example="forecast", region="-50,-25,40,60", options={"count": 6})
    (tmp_path / "result.nc").write_bytes(service.http.get(f"/jobs/{job}/result").content)
    result = xr.load_dataset(tmp_path / "result.nc")
    with visit(browser, f"{service.url}/jobs/{job}") as page:
        page.get_by_label("Time").select_option(index=3)
        frame = result.isel(time=3)
        wait_for(lambda: np.allclose(image(page, "velocity_rmse"), frame.velocity_rmse), "the later time")
        for part in ("field", "curl_free", "divergence_free", "harmonic"):
            np.testing.assert_allclose(
                image(page, part), np.hypot(frame[f"{part}_u"], frame[f"{part}_v"]), rtol=1e-5
            )
        click_a_realization(page, result, time=3)

        page.get_by_role("button", name="Run the ensemble analysis on this").click()
        page.get_by_role("heading", name=f"Ensemble analysis of the result of job {job}").wait_for()
        fed = re.search("/jobs/(.+)", page.url)[1]
    job_when(service, fed, lambda job: job["state"] == "done")
    assert service.http.get(f"/jobs/{fed}/result", params={"file": "summary.json"}).json()["members"] == 6


def test_a_job_is_watched_cancelled_and_deleted_from_its_page(browser, service):
    job = submit(service, "bootstrap", **ENDLESS)
    with visit(browser, f"{service.url}/jobs/{job}") as page:
        page.get_by_text(re.compile(r"\d%, about .* left")).wait_for(timeout=240_000)
        page.get_by_role("button", name="Cancel").click()
        page.get_by_text("This job was cancelled").wait_for()
        wait_until_drawn(page)
        page.get_by_role("button", name="Delete").click()
        page.wait_for_url(f"{service.url}/jobs")
    assert service.http.get(f"{service.url}/jobs/{job}").status_code == 404


def test_the_report_shows_a_clicked_realization_offline_and_no_line_crosses_a_mask(browser, tmp_path):
    # This result holds no realizations, so the report's are drawn again from the seed.
    run_here("bootstrap", tmp_path, example="piv", options={"count": 8, "realizations": False})
    with visit(browser, tmp_path / "report.html") as page:
        click_a_realization(page, bootstrap.analyze(piv(), count=8, block=9))
        assert min(np.hypot(*line).min() for line in lines(page, "realization")) > 5.5


def test_the_form_is_kept_and_a_finished_job_is_edited_and_run_again(browser, service, tmp_path):
    with visit(browser, f"{service.url}/jobs", allowed=["422"]) as page:
        form = page.locator("form[data-analysis=bootstrap]")
        run = form.get_by_role("button", name="Run the bootstrap analysis")
        form.get_by_role("radio", name="Upload").check()
        wind = vortex_file(tmp_path / "wind.nc", level=[850, 500])
        form.get_by_label("Files", exact=True).set_input_files(wind)
        form.get_by_text("Options").first.click()
        form.locator("[data-option=count]").fill("3")
        form.locator("[data-option=realizations]").select_option("no")
        form.locator("[data-option=fit]").select_option("yes")
        page.reload()  # as after a restart of the service
        run.click()
        form.get_by_text("The “Fit” box matches the spread of a reference ensemble.").wait_for()
        form.locator("[data-option=fit]").select_option("")
        run.click()
        page.locator(".heading").get_by_text("3 realizations differ").wait_for(timeout=240_000)
        assert "level=VALUE in the “Select” box" in page.locator(".notice.info").inner_text()
        assert page.get_by_role("button", name="Run the ensemble analysis").count() == 0
        first = page.url

        page.go_back()
        assert form.locator("[data-option=count]").input_value() == "3"
        assert form.get_by_text("wind.nc. Nothing is uploaded again.").is_visible()

        page.goto(first)
        page.get_by_role("link", name="Edit and run again").click()
        assert form.locator("[data-option=count]").input_value() == "3"
        form.locator("[data-option=realizations]").select_option("yes")
        run.click()
        page.get_by_role("button", name="Run the ensemble analysis").wait_for(timeout=240_000)
        assert page.locator("h1").inner_text() == "Bootstrap analysis of wind.nc"


def test_a_notebook_shows_errors_and_vortices_over_coastlines(browser, tmp_path):
    report = notebook.run("bootstrap", forecast(), count=2, index=["time=0"], circulation="-50,-20,40,60")
    (tmp_path / "cell.html").write_text(report._repr_html_(), "utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "cell.html").as_uri())
    frame = page.frames[1]
    wait_until_drawn(frame)
    np.testing.assert_array_equal(image(frame, "curl_error"), report.result.curl_error)
    assert frame.evaluate(f"{MODEL}('vortices').data.x") == [v["x"] for v in report.summary["vortices"]]
    assert frame.get_by_role("cell", name="Your box").count() == 1
    coast = f"{MODEL}('curl').renderers.find((line) => line.name == 'coastlines').data_source.data"
    x, y = np.array(frame.evaluate(f"[Array.from({coast}.x), Array.from({coast}.y)]"))
    assert np.nanmin(np.hypot(x + 9, y - 37.02)) < 0.3  # Cape St Vincent
    page.close()
