"""One pass through each part. `make test-lowest` runs it with the lowest versions that are allowed."""

import importlib

import numpy as np
import pyarrow.csv
import pytest

from anabranch_service.processing.kernels import load_kernels
from testbed.jobs import AT_FULL_PRIORITY, finished_job
from testbed.offline import plant
from testbed.service import Service, anabranch

pytestmark = pytest.mark.timeout(1_200)  # The kernels may have to be compiled.


@pytest.mark.parametrize(
    "module",
    ["anabranch_service.processing.kafka_loop", "anabranch_service.relay", "anabranch_connectors.fields"],
)
def test_what_the_embedded_service_leaves_out_imports(module):
    assert importlib.import_module(module).__doc__


def test_the_adapters_label_records():
    from anabranch.river import NNGStream as ForRiver
    from anabranch.sklearn import NNGStream as ForScikitLearn

    values = np.random.default_rng(0).normal(size=(300, 3))
    assert len(ForScikitLearn().fit_predict(values)) == 300
    model = ForRiver()
    for row in values:
        model.learn_one(dict(zip("xyz", row, strict=True)))
    assert isinstance(model.predict_one({"x": 0.0, "y": 0.0, "z": 0.0}), int)


def test_a_file_is_run_and_fed_its_page_is_served_and_a_job_is_done(tmp_path):
    load_kernels()
    pyarrow.csv.write_csv(plant(5), path := tmp_path / "plant.csv")
    ran = anabranch("run", path, "--out", tmp_path / "out")
    assert (ran.returncode, (tmp_path / "out" / "incidents.json").exists()) == (0, True), ran.stderr
    with Service(tmp_path, env=AT_FULL_PRIORITY) as service:
        fed = anabranch("feed", path, "--stream", "plant", "--url", service.url, "--wait")
        assert "holds 1,000 records" in fed.stdout, fed.stderr
        job = finished_job(service, "bootstrap", example="vortices", options={"count": 50})
        for page in ("streams/plant", f"jobs/{job}", "openapi.json", "metrics", "readyz"):
            assert service.http.get(f"{service.url}/{page}").status_code == 200, page
    assert "Traceback" not in service.log.read_text()
