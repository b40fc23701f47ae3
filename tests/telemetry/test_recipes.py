"""The manual's recipes find what it says they do."""

import json
import shlex

import pytest

from anabranch_service.cli import main
from tests.support.manual import ROOT, shell_lines, write_telemetry

FOUND = {"fleet": "d4: ", "plant": "PT101 rose", "log": 'src "203.0.113.9"', "sources": "203.0.113.9: "}


@pytest.mark.parametrize("line", shell_lines(ROOT / "docs" / "telemetry.md"))
def test_a_recipe_names_its_fault(tmp_path, monkeypatch, line):
    write_telemetry(tmp_path)
    monkeypatch.chdir(tmp_path)
    _, *arguments = shlex.split(line)
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert not stopped.value.code
    incidents = json.loads((tmp_path / arguments[-1] / "incidents.json").read_text())
    assert [one for one in incidents if one["alert"] and FOUND[arguments[-1]] in one["sentence"]], incidents
