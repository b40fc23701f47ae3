import json

import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, ensemble
from anabranch_service.jobs.commands.local import run_here
from testbed.needs import real_data
from testbed.service import anabranch
from tests.ensemble.flows import drifting


def test_the_command_writes_the_librarys_result(tmp_path):
    drifting().to_netcdf(tmp_path / "in.nc")
    done = anabranch(
        "ensemble",
        tmp_path / "in.nc",
        "--out",
        tmp_path / "out",
        "--duration",
        4,
        "--seed-region",
        "0,10,0,5",
    )
    assert done.returncode == 0, done.stderr
    expected = ensemble.analyze(drifting(), duration=4, seed_region=[0, 10, 0, 5])
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "out/result.nc"), expected)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["seeds"], summary["output_interval"], sum(summary["regions"].values())) == (66, 0.04, 66)


def test_a_file_with_one_member_points_to_bootstrap(tmp_path):
    drifting(members=1).to_netcdf(tmp_path / "in.nc")
    done = anabranch("ensemble", tmp_path / "in.nc", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "anabranch bootstrap" in " ".join(done.stderr.split())


def test_a_still_ensemble_gets_a_report(tmp_path):
    (drifting() * 0).to_netcdf(tmp_path / "in.nc")
    assert run_here("ensemble", tmp_path / "out", [tmp_path / "in.nc"])["max_lu"] == 0
    assert "Shuttlecock" in (tmp_path / "out/report.html").read_text()


def test_gefs_runs_as_it_is_and_masks_its_short_paths(tmp_path):
    summary = run_here("ensemble", tmp_path, [real_data("ensemble/sf_example_forecast.nc")])
    result = xr.load_dataset(tmp_path / "result.nc")
    assert (summary["members"], summary["duration"], summary["time_units"]) == (21, 15, "hours")
    assert result.lu.min() > 0
    np.testing.assert_array_equal(result.lu.isnull(), result.survival < 0.5)


def test_meps_runs_as_it_is_without_its_missing_member(tmp_path):
    summary = run_here("ensemble", tmp_path, [real_data("ensemble/testdata_vertical_ensemble_in.nc")])
    assert (summary["members"], summary["delta"], summary["length_units"]) == (2, 1500, "m")
    assert 0 < summary["mean_lu"] < 1
    assert any("left out" in note for note in summary["notes"])


@pytest.mark.parametrize("names", [["data_uv.grib"], ["Ustorm.cdf", "Vstorm.cdf"]])
def test_real_files_with_one_member_point_to_bootstrap(tmp_path, names):
    with pytest.raises(InputError, match="anabranch bootstrap"):
        run_here("ensemble", tmp_path, [real_data(f"ensemble/{name}") for name in names])
