import html
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, bootstrap
from anabranch.ensemble import double_gyre
from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.folders import stamped
from anabranch_connectors.jobs.limits import Limits
from anabranch_connectors.jobs.request import JobRequest, drafted
from anabranch_service.jobs.routes.sandbox import Sandbox
from testbed.jobs import finished_job, job_when, submit
from tests.jobs.conftest import vortex_file

SMALL = {"count": 3, "seed": 5}


@pytest.fixture(scope="module")
def job(service):
    request = {"analysis": "bootstrap", "files": ["vortex.nc"], "options": SMALL}
    response = service.http.post("/jobs", json=request)
    assert (response.status_code, response.headers["location"]) == (
        202,
        f"/api/v1/jobs/{response.json()['id']}",
    )
    return job_when(service, response.json()["id"], lambda job: job["state"] == "done")


def result_of(service, job_id, tmp_path):
    (tmp_path / job_id).write_bytes(service.http.get(f"/jobs/{job_id}/result").raise_for_status().content)
    return xr.load_dataset(tmp_path / job_id, engine="netcdf4")


def folders(service):
    return set((service.data_dir / "jobs").glob("*"))


def refusal(service, status=422, **arguments):
    before = folders(service)
    response = service.http.post("/jobs", **arguments)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert folders(service) == before
    assert str(service.data_dir) not in response.text
    return response.json()["detail"]


def test_a_job_gives_the_library_result_with_units_coordinates_and_settings(service, job, allowed, tmp_path):
    result = result_of(service, job["id"], tmp_path)
    expected = bootstrap.analyze(xr.load_dataset(allowed / "vortex.nc"), **SMALL)
    xr.testing.assert_equal(result, expected)
    assert (result.u.units, result.x.units) == ("m/s", "m")
    assert json.loads(result.attrs["settings"]) == job["options"]
    assert job["options"].items() >= (SMALL | {"rate": 0.9}).items()
    summary = service.http.get(f"/jobs/{job['id']}/result", params={"file": "summary.json"}).json()
    assert summary["headline"] == job["headline"]
    assert (job["files"], job["progress"], job["attempts"]) == (
        ["report.html", "result.nc", "summary.json"],
        1,
        1,
    )


def test_only_a_jobs_own_files_can_be_downloaded(service, job):
    for name in ("../attempt-1/result.nc", str(service.log), "", "absent.nc"):
        assert service.http.get(f"/jobs/{job['id']}/result", params={"file": name}).status_code == 404


def test_an_upload_stays_in_its_jobs_folder_and_goes_with_the_job(service, job, allowed, tmp_path):
    upload = {"files": ("../../escaped.nc", (allowed / "vortex.nc").read_bytes())}
    fields = {"analysis": "bootstrap", "options": json.dumps(SMALL)}
    job_id = service.http.post("/jobs", data=fields, files=upload).json()["id"]
    assert job_when(service, job_id, lambda job: job["state"] == "done")["source"] == "escaped.nc"
    assert list(service.data_dir.parent.rglob("escaped.nc")) == [
        service.data_dir / "jobs" / job_id / "input/escaped.nc"
    ]
    xr.testing.assert_equal(result_of(service, job_id, tmp_path), result_of(service, job["id"], tmp_path))

    assert service.http.delete(f"/jobs/{job_id}").status_code == 204
    assert service.http.get(f"/jobs/{job_id}").status_code == 404
    assert not (service.data_dir / "jobs" / job_id).exists()


def test_a_result_is_an_input_even_if_its_job_is_deleted(service, allowed, tmp_path):
    first = finished_job(service, "bootstrap", [allowed / "vortex.nc"], options=SMALL)
    member = result_of(service, first, tmp_path).u.isel(member=2)
    second = submit(service, "bootstrap", job=first, index=["member=2"], options=SMALL)
    service.http.delete(f"/jobs/{first}").raise_for_status()
    job_when(service, second, lambda job: job["state"] == "done")
    np.testing.assert_array_equal(result_of(service, second, tmp_path).field_u, member)


def test_a_cancel_leaves_a_finished_job_alone(service, job):
    assert service.http.post(f"/jobs/{job['id']}/cancel").json() == job


def test_the_list_comes_in_pages_from_the_newest(service, job):
    newest = finished_job(service, "bootstrap", example="piv", options=SMALL)
    whole = service.http.get("/jobs").json()
    first = service.http.get("/jobs", params={"limit": 1}).json()
    rest = service.http.get("/jobs", params={"cursor": first["next"]}).json()
    assert (first["items"][0]["id"], first["items"][0]["options"]["block"]) == (newest, 9)
    assert (first["items"] + rest["items"], rest["next"]) == (whole["items"], None)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"analysis": "fourier"}, 'No analysis is named "fourier". Choose one of bootstrap'),
        ({"example": "nope"}, 'No example is named "nope". Choose one of vortices'),
        ({"example": None}, "There is no input"),
        ({"files": ["vortex.nc"]}, "both files and an example"),
        ({"example": None, "files": ["../service0/serve.log"]}, "is not in an allowed folder"),
        ({"example": None, "files": ["a\0b"]}, "files is"),
        ({"reference": ["../service0/serve.log"]}, "is not in an allowed folder"),
        ({"analysis": "volume", "reference": ["vortex.nc"]}, "takes no reference"),
        ({"options": {"count": 0}}, "count is 0, but it should be greater than or equal to 1."),
        ({"options": {"cuont": 5}}, "Nothing is named 'cuont': choose from count"),
        ({"options": {"count": json.loads("[" * 300 + "]" * 300)}}, "an option takes a plain value"),
        ({"options": {"block": 8}}, "a block needs a centre"),
        ({"select": ["level=500"]}, '--select names "level"'),
        ({"region": "1,2,3"}, "--region is"),
        ({"path": "a.nc"}, "Nothing is named 'path'"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(service, change, words):
    assert words in refusal(service, json={"analysis": "bootstrap", "example": "vortices"} | change)


def test_a_request_that_cannot_fit_is_refused_with_the_estimate_and_what_to_lower(service):
    options = {"count": 1_000_000, "smoothing": 32, "realizations": False}
    detail = refusal(service, json={"analysis": "bootstrap", "example": "forecast", "options": options})
    assert detail.startswith("This would take about ")
    assert " h, but the limit is 60 min. Lower count" in detail


def test_jobs_that_fill_their_share_of_the_disk_stop_new_ones_until_they_are_deleted(service, job):
    request = {"analysis": "bootstrap", "files": ["vortex.nc"], "options": SMALL}
    large = finished_job(service, "bootstrap", example="piv", options=SMALL)
    with (service.data_dir / "jobs" / large / "grown").open("wb") as file:
        file.truncate(10**9)
    assert "their limit is 1.0 GB (--job-disk)" in refusal(service, json=request)
    assert service.http.get(f"/jobs/{job['id']}/result").status_code == 200
    service.http.delete(f"/jobs/{large}").raise_for_status()
    job_when(
        service, service.http.post("/jobs", json=request).json()["id"], lambda job: job["state"] == "done"
    )


def test_a_report_keeps_its_paths_when_the_input_has_gone(service, allowed):
    double_gyre(9, members=3, interval=1).to_netcdf(allowed / "gyre.nc")
    job = service.http.post("/jobs", json={"analysis": "ensemble", "files": ["gyre.nc"]}).json()["id"]
    job_when(service, job, lambda job: job["state"] == "done")
    (allowed / "gyre.nc").unlink()
    report = service.http.get(f"/jobs/{job}/result?file=report.html").raise_for_status().text
    assert "map_xs" in report
    assert "cannot be traced again" not in report


def test_the_report_is_drawn_once_when_it_is_first_asked_for(service, job):
    assert not list((service.data_dir / "jobs" / job["id"]).rglob("report.html"))
    with ThreadPoolExecutor(2) as senders:
        first, second = senders.map(service.http.get, [f"/jobs/{job['id']}/result?file=report.html"] * 2)
    assert job["headline"] in html.unescape(first.text)
    assert first.content == second.content


@pytest.mark.parametrize(
    "body", [b"", b"[1]", b"{", b'{"analysis": "\xff"}', b'{"options": ' + b"[" * 100_000]
)
def test_a_body_that_is_no_json_object_is_refused(service, body):
    assert "not a JSON object" in refusal(service, content=body)


def test_wrong_uploads_are_refused(service, allowed):
    good = (allowed / "vortex.nc").read_bytes()

    def detail(*files, status=422, key="files"):
        return refusal(service, status, data={"analysis": "bootstrap"}, files=[(key, file) for file in files])

    assert "cut.nc" in detail(("cut.nc", good[:600]))
    assert "empty.nc" in detail(("empty.nc", b""))
    assert "Two uploads are named" in detail(("a.nc", good), ("b/a.nc", good))
    assert "not a file's name" in detail(("..", good))
    assert "not a file's name" in detail(("a.zarr/../../b.nc", good))
    assert 'uploads go in "files"' in detail(("a.nc", good), key="data")
    assert "--max-upload" in detail(("big.nc", bytes(2_100_000)), status=413)


def test_an_upload_cannot_bring_in_another_file(service, tmp_path):
    secret = tmp_path / "secret.raw"
    np.arange(24 * 24 * 2, dtype="f4").tofile(secret)
    pickled = io.BytesIO()
    np.save(pickled, np.array([{"path": str(secret)}]), allow_pickle=True)
    pieces = f"""<VTKFile type="PImageData"><PImageData WholeExtent="0 23 0 23 0 0">
        <Piece Extent="0 23 0 23 0 0" Source="{secret}"/></PImageData></VTKFile>"""
    for name, content in (("a.npy", pickled.getvalue()), ("a.pvti", pieces), ("a.vti", pieces)):
        assert name in refusal(service, data={"analysis": "bootstrap"}, files={"files": (name, content)})


def test_a_link_in_an_allowed_folder_does_not_lead_out(service, allowed, tmp_path):
    (allowed / "link.nc").symlink_to(vortex_file(tmp_path / "private.nc"))
    assert "not in an allowed folder" in refusal(
        service, json={"analysis": "bootstrap", "files": ["link.nc"]}
    )


def test_the_api_describes_every_option_of_every_analysis(service):
    listed = {item["name"]: item for item in service.http.get("/analyses").json()["items"]}
    route = service.http.get(f"{service.url}/openapi.json").json()["paths"]["/api/v1/jobs"]["post"]
    variants = {v["title"]: v for v in route["requestBody"]["content"]["application/json"]["schema"]["oneOf"]}
    for name in ANALYSES:
        declared = load_analysis(name).options.model_fields.keys()
        assert listed[name]["options"]["properties"].keys() == declared
        assert variants[name]["properties"]["options"]["properties"].keys() == declared


def test_a_reader_that_crashes_costs_only_its_own_request(service, allowed):
    # A pipe that nobody writes to holds the reader until it is killed.
    os.mkfifo(allowed / "stuck.nc")
    with ThreadPoolExecutor(1) as sender:
        answer = sender.submit(refusal, service, json={"analysis": "bootstrap", "files": ["stuck.nc"]})
        with (allowed / "stuck.nc").open("wb"):  # This returns once the reader has opened it too.
            for server in service.children()["web"].children():
                for reader in server.children():
                    reader.kill()
            answer.result()
        assert answer.result() == "The reader crashed on stuck.nc, which is probably damaged."
    assert service.http.get("/jobs").status_code == 200


def test_a_small_file_that_unpacks_past_the_memory_limit_is_refused(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", u=np.zeros((2, 2)), x=np.zeros((10_000, 10_000), "f4"))
    draft = drafted(JobRequest(analysis="bootstrap"), [stamped(tmp_path / "a.npz")], [])
    with pytest.raises(InputError, match=r"takes more than the limit of 50\.0 MB of memory"):
        Sandbox(Limits(memory=5 * 10**7)).inspect(draft, tmp_path)
