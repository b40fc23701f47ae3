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


def without_newer_fields(answer, before):
    if isinstance(answer, dict) and isinstance(before, dict):
        return {name: without_newer_fields(answer[name], before[name]) for name in answer if name in before}
    if isinstance(answer, list) and isinstance(before, list) and len(answer) == len(before):
        return list(map(without_newer_fields, answer, before))
    return answer


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_saved_folder_opens_whole_and_goes_on(version, tmp_path):
    unpack(version, tmp_path)
    with Service(tmp_path) as service:
        before = json.loads((tmp_path / "answers.json").read_text())
        assert without_newer_fields(saved.answers(service), before) == before
        assert saved.send(service, saved.first_records(), "first")["records"] == 1_400
        status = saved.send(service, saved.records()[saved.SAVED_RECORDS :].to_csv(index=False), "second")
        assert (status["records"], status["pending"], status["rejected"]) == (1_800, 0, 1)
        shifts = service.http.get("/streams/plant/findings", params={"kind": "shift"}).json()["items"]
        [shift] = [one for one in shifts if one["active"]]
        assert (shift["first_group"], shift["last_group"], shift["active"]) == (11, 17, True)
        incident = service.http.get(f"/streams/plant/incidents/{shift['incident']}").json()
        assert (incident["first_row"], incident["open"]) == (1_100, True)
        assert service.status("plant")["settings"]["alerts"]["cool_down"] == 0
    assert (tmp_path / "data" / "format").read_text() == f"{FORMAT}\n"


def test_a_folder_of_a_later_format_is_refused_untouched(tmp_path):
    unpack(FORMAT, tmp_path)
    (tmp_path / "data" / "format").write_text(f"{FORMAT + 1}\n")
    before = contents(tmp_path)
    refused = anabranch("serve", "--port", 0, "--data-dir", tmp_path / "data")
    assert refused.returncode == 2
    assert f"holds data in format {FORMAT + 1}" in refused.stderr
    assert contents(tmp_path) == before
