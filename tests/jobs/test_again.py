"""Running a job again, and what is kept or removed between runs."""

import json

import pytest

from anabranch_dashboard.analyses.bootstrap.errors import interval
from anabranch_service.hosting.memory import usable_memory
from anabranch_service.jobs.commands.local import run_here
from testbed.jobs import finished_job
from tests.jobs.conftest import vortex_file


def test_a_job_runs_again_on_an_upload_that_outlives_the_first(service, tmp_path):
    first = finished_job(service, "bootstrap", [vortex_file(tmp_path / "my wind.nc")], options={"count": 2})
    second = finished_job(service, "bootstrap", input_of=first, options={"count": 3})
    assert service.http.delete(f"/jobs/{first}").status_code == 204
    third = finished_job(service, "bootstrap", input_of=second, options={"count": 4})
    download = service.http.get(f"/jobs/{third}/result", params={"file": "summary.json"})
    assert (download.json()["count"], download.json()["input"]) == (4, "my wind.nc")
    assert 'filename="my_wind-bootstrap-summary.json"' in download.headers["content-disposition"]
    both = service.http.post("/jobs", json={"analysis": "bootstrap", "input_of": second, "example": "piv"})
    assert "one or the other" in both.json()["detail"]
    assert service.http.post("/jobs", json={"analysis": "bootstrap", "input_of": first}).status_code == 404


def test_a_job_on_an_allowed_file_runs_again(service):
    body = {"analysis": "bootstrap", "files": ["vortex.nc"], "options": {"count": 2}}
    again = finished_job(service, "bootstrap", input_of=service.http.post("/jobs", json=body).json()["id"])
    assert service.http.get(f"/jobs/{again}").json()["source"] == "vortex.nc"


@pytest.mark.parametrize("earlier", [{"analysis": "volume"}, {"analysis": "x", "exports": ["labels.vti"]}])
def test_a_reused_folder_loses_the_last_runs_files_and_no_others(tmp_path, earlier):
    (tmp_path / "summary.json").write_text(json.dumps(earlier))
    for name in ("labels.vti", "labels.parquet", "notes.txt"):
        (tmp_path / name).touch()
    run_here("bootstrap", tmp_path, example="vortices", index=["x=0:12", "y=0:12"], options={"count": 1})
    left = {path.name for path in tmp_path.iterdir()} - {"report.html", "result.nc", "summary.json"}
    assert left == {"labels.parquet", "notes.txt"}


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "5000000"}),
        ("0::/pod/app", {"pod/memory.max": "5000000", "pod/app/memory.max": "max"}),
        ("4:memory:/docker/abc\n3:cpu:/x", {"memory/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_a_containers_limit_bounds_the_memory(tmp_path, groups, files):
    assert usable_memory(tmp_path) > 5_000_000
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 5_000_000


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(3.14159, 0.01, "3.142 ± 0.020"), (-2.5e7, 1e5, "(-2.500 ± 0.020) e7"), (530.2, 6, "530 ± 12")],
)
def test_an_interval_has_two_digits(value, error, text):
    assert interval(value, error) == text
