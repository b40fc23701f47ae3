"""A data folder saved by each released format opens whole."""

import json
import tarfile

import pytest

from anabranch_connectors.store.versions import FORMAT
from testbed.needs import program
from testbed.service import Service, anabranch
from tests.formats import saved


def unpack(version, folder):
    program("redis-server")
    with tarfile.open(saved.HERE / f"format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_saved_folder_opens_whole_and_goes_on(version, tmp_path):
    unpack(version, tmp_path)
    with Service(tmp_path) as service:
        assert saved.answers(service) == json.loads((tmp_path / "answers.json").read_text())
        assert saved.send(service, saved.first_records(), "first")["records"] == 1_400
        status = saved.send(service, saved.records()[saved.SAVED_RECORDS :].to_csv(index=False), "second")
        assert (status["records"], status["pending"], status["rejected"]) == (1_800, 0, 1)
        shift = service.http.get("/streams/plant/findings", params={"kind": "shift"}).json()["items"][0]
        assert (shift["first_group"], shift["last_group"], shift["active"]) == (11, 17, True)


def test_a_folder_of_a_later_format_is_refused_untouched(tmp_path):
    unpack(FORMAT, tmp_path)
    (tmp_path / "data" / "format").write_text(f"{FORMAT + 1}\n")
    before = contents(tmp_path)
    refused = anabranch("serve", "--port", 0, "--data-dir", tmp_path / "data")
    assert refused.returncode == 2
    assert f"holds data in format {FORMAT + 1}" in refused.stderr
    assert contents(tmp_path) == before
