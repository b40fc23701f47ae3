import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from anabranch.registry import ANALYSES, load_analysis
from anabranch_connectors.jobs.request import Choice
from anabranch_service.cli import main
from anabranch_service.jobs.commands import analyses
from tests.jobs.conftest import vortex_file

OUTPUTS = ["report.html", "result.nc", "summary.json"]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `anabranch` in this process, in an empty folder. Gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, "".join(capsys.readouterr())

    return run


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def settings(folder):
    return json.loads((folder / "summary.json").read_text())["settings"]


def test_an_analysis_runs_here_with_flags_and_their_environment_twins(command, tmp_path, monkeypatch):
    vortex_file("levels.nc", level=[850, 500])
    monkeypatch.setenv("ANABRANCH_SEED", "7")
    monkeypatch.setenv("ANABRANCH_COUNT", "9")
    choice = ["--select", "level=500", "--region", "-0.5,1,-1,1"]
    status, printed = command(
        "bootstrap", "levels.nc", "--out", "a/b", "--count", 4, "--no-realizations", *choice
    )
    assert status == 0
    assert printed.startswith("4 realizations differ")
    assert names(tmp_path / "a/b") == OUTPUTS
    expected = {"count": 4, "seed": 7, "realizations": False, "select": ["level=500"]}
    assert settings(tmp_path / "a/b").items() >= expected.items()
    assert xr.load_dataset("a/b/result.nc").field_u.shape == (24, 18)


def test_one_member_is_tested_against_its_whole_ensemble(command, tmp_path):
    ensemble = xr.load_dataset(vortex_file("same.nc", realization=range(4)))
    (ensemble + 0.01 * ensemble.realization).to_netcdf("all.nc")
    arguments = ["all.nc", "--index", "realization=1", "--reference", "all.nc", "--fit", "--count", 20]
    assert command("bootstrap", *arguments, "--out", "out")[0] == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["coverage"]["members"] == 3
    assert summary["spread"] == pytest.approx(summary["coverage"]["reference_spread"], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--out", "out"], "There is no input"),
        (["--example", "piv"], "Add --out DIR"),
        (["absent.nc", "--out", "out"], "absent.nc cannot be read: No such file"),
        (
            ["--example", "piv", "--out", "out", "--count", "many"],
            "count is 'many', but it should be a valid integer",
        ),
        (["--example", "piv", "--out", "out", "--rate", "nan"], "finite"),
        (["--example", "piv", "--out", "out", "--index", "time"], "It takes DIM=N"),
        (["--example", "piv", "--out", "out", "--detach"], "Add --url"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(command, tmp_path, arguments, words):
    status, printed = command("bootstrap", *arguments)
    assert (status, printed.count("\n"), names(tmp_path)) == (2, 1, [])
    assert words in printed


def test_a_result_never_replaces_its_own_input(command, tmp_path):
    content = vortex_file(tmp_path / "result.nc").read_bytes()
    status, printed = command("bootstrap", "result.nc", "--out", ".")
    assert (status, (tmp_path / "result.nc").read_bytes()) == (2, content)
    assert "is an input" in printed


def test_a_run_that_fails_leaves_the_last_result(command, tmp_path):
    (xr.load_dataset(vortex_file("good.nc")) * np.nan).to_netcdf("empty.nc")
    (tmp_path / "out").mkdir()
    for name in OUTPUTS:
        (tmp_path / "out" / name).write_text("earlier")
    assert command("bootstrap", "empty.nc", "--out", "out")[0] == 2
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"] * 3


def test_with_a_url_a_zarr_store_is_uploaded_and_gives_the_local_result(command, service, tmp_path):
    pytest.importorskip("zarr")
    xr.load_dataset(vortex_file("a.nc")).to_zarr("a.zarr", consolidated=False)
    assert command("bootstrap", "a.nc", "--count", 3, "--out", "here")[0] == 0
    status, printed = command("bootstrap", "a.zarr", "--count", 3, "--out", "there", "--url", service.url)
    assert (status, names(tmp_path / "there")) == (0, OUTPUTS), printed
    assert f"{service.url}/jobs/" in printed
    xr.testing.assert_equal(xr.load_dataset("here/result.nc"), xr.load_dataset("there/result.nc"))


def test_jobs_are_listed_fetched_cancelled_and_deleted(command, service, tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_URL", service.url)
    small = command("bootstrap", "vortex.nc", "--on-server", "--count", 2, "--detach")[1].strip()
    assert command("jobs", "fetch", small, "--out", "out")[0] == 0
    assert settings(tmp_path / "out")["count"] == 2

    long = ["--example", "vortices", "--count", 10**6, "--no-realizations", "--detach"]
    endless = command("bootstrap", *long)[1].strip()
    assert "Cancel it first" in command("jobs", "delete", endless)[1]
    assert command("jobs", "cancel", endless) == (0, f"Job {endless} is cancelled.\n")
    assert command("jobs", "fetch", endless, "--out", "out") == (2, f"Error: Job {endless} was cancelled.\n")
    rows = [line.split() for line in command("jobs", "--limit", 2)[1].splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [(endless, "cancelled"), (small, "done")]

    monkeypatch.delenv("ANABRANCH_URL")
    assert command("jobs", "--url", service.url, "delete", endless)[0] == 0
    assert json.loads(command("jobs", "--json", "--url", service.url)[1])[0]["id"] == small


@pytest.mark.parametrize("name", ANALYSES)
def test_every_declared_option_is_a_flag_with_a_twin(command, name, monkeypatch):
    printed = command(name, "--help")[1]
    declared = load_analysis(name).options.model_fields
    assert all(field.description and not field.is_required() for field in declared.values())
    for option in [*declared, *Choice.model_fields]:
        assert f"--{option.replace('_', '-')}" in printed

    received = {}
    monkeypatch.setattr(
        analyses, "_run", lambda analysis, options, **choice: received.update(options, **choice)
    )
    for option in [*declared, *Choice.model_fields]:
        monkeypatch.setenv(f"ANABRANCH_{option.upper()}", "1")
    assert command(name)[0] == 0
    assert received.keys() == {*declared, *Choice.model_fields}


def test_listing_the_analyses_loads_no_heavy_library_and_declaring_them_no_compiler():
    script = """
import sys
from anabranch_service.cli import main
from anabranch.registry import ANALYSES, load_analysis
try:
    main(["--help"])
except SystemExit:
    assert not {"numba", "xarray", "bokeh"} & set(sys.modules)
for name in ANALYSES:
    load_analysis(name)
assert not {"numba", "bokeh"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(name in done.stdout for name in ANALYSES)
