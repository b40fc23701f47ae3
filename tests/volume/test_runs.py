"""The analysis from files to files."""

import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from anabranch import InputError, volume
from anabranch_connectors.fields import open_fields
from anabranch_service.jobs.commands.local import run_here
from testbed.needs import real_data
from testbed.service import anabranch
from tests.volume.naive import as_dict


@pytest.fixture
def coast(tmp_path):
    """A plane where runoff is 0 at sea and 5 on land, and temperature is smooth over both."""
    y, x = np.indices((12, 20))
    fields = {
        "runoff": 5.0 * (x > 9),
        "temperature": x + 0.1 * y,
        "land": (x > 9) * 1,
        "area": 1.0 + 2 * (y > 5),
    }
    xr.Dataset({name: (("y", "x"), values) for name, values in fields.items()}).to_netcdf(
        tmp_path / "coast.nc"
    )
    return tmp_path / "coast.nc"


def run(out, files, **request):
    summary = run_here("volume", out, files, **request)
    return summary, volume.read_result(xr.load_dataset(out / "result.nc"))


def test_the_command_writes_what_the_library_finds(tmp_path):
    fields = volume.examples.four_clusters(30)
    fields.assign(unused=fields["f1"] * 2).isel(y=slice(None, None, -1)).to_netcdf(tmp_path / "in.nc")
    options = ["--fields", "f1,f2", "--bins", 20, "--depth", 3, "--out", tmp_path / "out"]
    finished = anabranch("volume", tmp_path / "in.nc", *options)
    assert finished.returncode == 0, finished.stderr

    expected = volume.cluster(fields, bins=20, depth=3)
    result, labels = (xr.load_dataset(tmp_path / "out" / f"{n}.nc").sortby("y") for n in ("result", "labels"))
    assert result["cluster"].equals(expected.labels)
    assert result["density"].equals(expected.density)
    assert labels["cluster"].equals(expected.labels)
    assert labels["segment"].equals(expected.segments)
    assert volume.read_result(result).stability == pytest.approx(result["mode_stability"].values)
    assert volume.read_result(result).pruned(0.9).labels.equals(expected.pruned(0.9).labels)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["modes"], summary["bins"], summary["depth"]) == (len(expected.modes), 20, 3)
    assert summary["clusters"][-1]["mean"]["f2"] == pytest.approx(float(fields["f2"].mean()), abs=0.03)


def test_fields_too_large_to_hold_give_the_same_result(tmp_path, coast, monkeypatch):
    _, held = run(tmp_path / "held", [coast])
    monkeypatch.setattr("anabranch.volume.analysis.HELD_BYTES", 0)
    _, streamed = run(tmp_path / "streamed", [coast])
    assert as_dict(streamed.histogram) == as_dict(held.histogram)
    assert streamed.labels.equals(held.labels)


@pytest.mark.parametrize(
    "options", [{"materials": "land", "sharp": ["runoff"]}, {"jumps": ["runoff=1"], "weights": "area"}]
)
def test_a_sharp_field_is_not_interpolated_across_the_coast_but_a_smooth_one_is(tmp_path, coast, options):
    _, tree = run(tmp_path / "out", [coast], fields="runoff,temperature", options={"bins": 80, **options})
    assert np.flatnonzero(tree.histogram.marginal("runoff")).tolist() == [0, 79]
    assert tree.histogram.marginal("temperature").all()


def test_materials_and_weights_are_not_clustered(tmp_path, coast):
    options = {"materials": "land", "weights": "area", "ranges": ["temperature=-5..30.5"], "depth": 0}
    summary, tree = run(tmp_path / "out", [coast], options=options)
    assert tree.histogram.names == ("runoff", "temperature")
    assert (summary["fields"]["temperature"]["low"], summary["fields"]["temperature"]["high"]) == (-5, 30.5)
    assert tree.histogram.counts.sum() == pytest.approx(120 + 120 / 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jumps": ["runoff"]}, "FIELD=SIZE"),
        ({"ranges": ["runoff=1"]}, r"FIELD=LOW\.\.HIGH"),
        ({"jumps": ["rain=1"]}, 'names "rain"'),
        ({"materials": "sea"}, 'no gridded variable "sea"'),
        ({"weights": "size"}, 'no gridded variable "size"'),
        ({"bins": 5000}, "1024"),
    ],
)
def test_wrong_options_are_named(tmp_path, coast, options, message):
    with pytest.raises(InputError, match=message):
        run_here("volume", tmp_path / "out", [coast], options=options)


def test_a_spike_that_empties_the_bins_is_pointed_out(tmp_path):
    field = np.random.default_rng(0).random((30, 30))
    field[4, 4] = -9999
    xr.Dataset({"f": (("y", "x"), field)}).to_netcdf(tmp_path / "in.nc")
    assert "--ranges f=LOW..HIGH" in run(tmp_path / "out", [tmp_path / "in.nc"])[0]["notes"][0]


def test_labels_of_nifti_files_lie_on_their_voxels(tmp_path):
    values = volume.examples.four_clusters(20).isel(x=slice(2, None), z=slice(1, None))
    affine = np.array([[-2.0, 0, 0, 30], [0, 1, 0, -5], [0, 0, 3, 7], [0, 0, 0, 1]])
    for name, field in values.items():
        nibabel.save(nibabel.Nifti1Image(field.values, affine), tmp_path / f"{name}.nii")
    run(tmp_path / "out", [tmp_path / "f1.nii", tmp_path / "f2.nii"])
    labels = nibabel.load(tmp_path / "out" / "labels.nii.gz")
    assert np.array_equal(labels.affine, affine)
    assert np.array_equal(labels.dataobj, volume.cluster(values).segments)


def test_labels_of_a_vtk_image_are_a_vtk_image(tmp_path):
    field = volume.examples.radial(12)["f"].values[:, 1:, 2:]
    (tmp_path / "in.vti").write_text(
        '<VTKFile type="ImageData"><ImageData WholeExtent="0 9 0 10 0 11" Origin="1 2 3" Spacing="1 2 0.5">'
        '<Piece Extent="0 9 0 10 0 11"><PointData><DataArray type="Float64" Name="f" format="ascii">'
        f"{' '.join(map(str, field.ravel()))}</DataArray></PointData></Piece></ImageData></VTKFile>"
    )
    run(tmp_path / "out", [tmp_path / "in.vti"])
    with open_fields([tmp_path / "out" / "labels.vti"]) as labels:
        assert np.array_equal(labels["cluster"], volume.cluster(field).labels)
        assert np.array_equal(labels["segment"], volume.cluster(field).segments)
        assert labels["y"].values[:2].tolist() == [2, 4]


def test_the_web_process_can_declare_and_draw_it_without_numba():
    modules = "anabranch.volume.analysis, anabranch_dashboard.analyses.volume"
    code = f"import sys, {modules}; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_no_arctic_water_mass_is_made_by_the_coast_or_the_sea_floor(tmp_path):
    path = real_data("volumes/Arctic20_1to5Feb_2016.nc")
    summary, tree = run(tmp_path, [path], fields="temperature,salinity")
    water = xr.load_dataset(path)[["temperature", "salinity"]].isel(time=0)
    labels, land = tree.labels.values, water["salinity"].isnull().values
    assert np.array_equal(labels == -1, land)
    assert summary["fields"]["salinity"]["low"] > 33
    assert len(tree.modes) == 5

    shore = ndimage.binary_dilation(land, np.ones((3, 3, 3)))
    open_water = volume.cluster(water, bins=summary["bins"], skip_breaks=True)
    for mode in tree.modes:
        assert shore[labels == mode.id].mean() < 0.3
        assert (open_water.labels.values[labels == mode.id] < len(open_water.modes)).mean() > 0.6


def test_the_brain_parts_into_background_grey_matter_and_white_matter(tmp_path):
    summary, tree = run(tmp_path, [real_data(f"volumes/avg152{name}.nii") for name in ("T1", "T2", "PD")])
    background, grey, white = (cluster["mean"] for cluster in summary["clusters"][:3])
    assert tree.labels[0, 0, 0] == 0
    assert background["avg152T1"] < 0.1 < grey["avg152T1"] < white["avg152T1"]
    assert white["avg152T2"] < grey["avg152T2"]
    assert tree.modes[1].parent == tree.modes[2].parent


def test_the_modes_of_out5d_are_regions_of_its_image():
    columns = np.loadtxt(real_data("volumes/out5d.okc"), skiprows=11).T
    tree = volume.cluster(dict(enumerate(columns.reshape(5, 128, 128))))
    assert 5 <= len(tree.modes) <= 15
    for mode in tree.modes[:5]:
        inside = tree.labels == mode.id
        assert (inside[1:] & inside[:-1]).sum() / inside.sum() > 5 * inside.mean()
