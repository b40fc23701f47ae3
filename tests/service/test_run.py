import json
import subprocess
import sys

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from anabranch_connectors.queries.streams import stream_view
from anabranch_service.cli import main
from anabranch_service.offline.running import OUTPUTS
from testbed.needs import real_data
from testbed.offline import SIZE, VARIABLES, Offline, batch, plant
from testbed.service import anabranch

TABLE = plant(60).slice(0, 60 * SIZE - 190)


def run(*arguments):
    """In this process, which is quicker. Returns the exit status."""
    with pytest.raises(SystemExit) as stopped:
        main(["run", *map(str, arguments)])
    return stopped.value.code


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pyarrow.csv.write_csv(TABLE, folder / "plant.csv")
    options = {"ANABRANCH_GROUP_SIZE": SIZE, "ANABRANCH_LABEL": "state"}
    done = anabranch("run", folder / "plant.csv", "--out", folder / "out", "--time", "time", env=options)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("11,810 records in 60 groups")
    return folder / "out"


def test_it_writes_five_outputs_and_nothing_else(out):
    assert sorted(path.name for path in out.iterdir()) == sorted(OUTPUTS)
    summary = read(out, "summary")
    assert (summary["records"], summary["rejected"], summary["groups"]) == (len(TABLE), 0, 60)
    assert (summary["variables"], "state" in summary["left_out"]) == (list(VARIABLES), True)
    assert summary["scores"]["purity"] > 0.95
    windows, findings = read(out, "windows"), read(out, "findings")
    assert [window["open"] for window in windows] == [False] * (summary["windows"] - 1) + [True]
    assert sum(window["records"] for window in windows) == len(TABLE)
    assert windows[0]["start_time"] == TABLE["time"][0].as_py()
    scores = [finding["score"] for finding in findings]
    assert scores == sorted(scores, reverse=True)
    assert {"outlier", "new_cluster", "window"} <= {finding["kind"] for finding in findings}


def test_labels_join_back_to_the_input(out, tmp_path):
    offline = Offline(tmp_path)
    offline.add(batch(TABLE))
    offline.pipeline.close_group()
    view = offline.commit()
    expected = [
        {
            "row": int(group.rows[index]),
            "group": group.index,
            "window": group.window,
            "cluster": int(group.spaces[0].labels[index]),
            "outlier_score": float(group.spaces[0].scores[index]),
            "surprise": float(group.surprise[index]),
            "outlier_subspaces": [space.id for space in group.spaces[1:] if space.labels[index] == -1],
        }
        for group in map(view.group, range(60))
        for index in range(len(group.rows))
    ]
    assert pq.read_table(out / "labels.parquet").to_pylist() == expected
    assert (expected[1_163]["cluster"], len(expected[1_163]["outlier_subspaces"])) == (-1, 1)


def test_a_torn_line_nan_and_infinity_are_counted_and_named(tmp_path, capsys):
    lines = [f"{index % 7},{index % 5},{index % 3}" for index in range(100)]
    lines[10], lines[20], lines[30] = "1,2", "nan,1,1", "1,inf,1"
    (tmp_path / "bad.csv").write_text("a,b,c\n" + "\n".join(lines))
    assert run(tmp_path / "bad.csv", "--out", tmp_path) == 0
    summary = read(tmp_path, "summary")
    assert (summary["records"], summary["rejected"], summary["gaps"]) == (99, 1, 2)
    assert summary["rejected_records"][0]["text"] == "1,2"
    assert pq.read_table(tmp_path / "labels.parquet")["row"].to_pylist() == [
        row for row in range(100) if row != 10
    ]
    assert "line 12" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        ("", [], "no records"),
        ("name,colour\nann,red\nbob,blue\n", [], "num"),
        (None, [], "input.csv"),
        ("a,b\n1,2\n", ["--label", "kind"], "kind"),
        ("a,b\n1,2\n", ["--group-size", "3"], "between 30 and"),
        ("a,b\n1,2\n", ["--method", "paper"], "both threshold"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_earlier_results(tmp_path, capsys, content, arguments, words):
    if content is not None:
        (tmp_path / "input.csv").write_text(content)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.json").write_text("earlier")
    assert run(tmp_path / "input.csv", "--out", tmp_path / "out", *arguments) == 2
    (message,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Error: ")]
    assert words in message
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_an_output_folder_that_cannot_be_made_is_named(tmp_path, capsys):
    (tmp_path / "one.csv").write_text("a,b\n1,2\n")
    assert run(tmp_path / "one.csv", "--out", tmp_path / "one.csv") == 2
    assert "cannot be written to" in capsys.readouterr().err


def test_a_single_record_is_labelled(tmp_path):
    (tmp_path / "one.csv").write_text("a,b\n1,2\n")
    assert run(tmp_path / "one.csv", "--out", tmp_path) == 0
    assert pq.read_table(tmp_path / "labels.parquet")["cluster"].to_pylist() == [-1]


def test_help_needs_no_heavy_library():
    script = (
        "import sys, contextlib\nfrom anabranch_service.cli import main\n"
        "for command in ([], ['run'], ['serve'], ['windows']):\n"
        "    with contextlib.suppress(SystemExit): main([*command, '--help'])\n"
        "sys.exit(', '.join({'numba', 'pyarrow', 'fastapi', 'bokeh'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_kdd99_gives_the_same_windows_through_the_service(service, tmp_path):
    path = real_data("kdd99/kddcup.data_10_percent.gz")
    assert run(path, "--format", "kdd99", "--out", tmp_path) == 0
    fed = anabranch("feed", path, "--format", "kdd99", "--stream", "kdd99", "--url", service.url, "--wait")
    assert fed.returncode == 0, fed.stderr
    served = service.http.get("/streams/kdd99/windows?limit=1000").json()["items"]
    assert [window | {"start_time": None, "end_time": None} for window in served] == read(tmp_path, "windows")
    view = stream_view(service.store, "kdd99")
    assert all([record.row for record in view.samples(each)] == each.rows for each in view.findings(10**6))
    assert service.status("kdd99")["scores"] == read(tmp_path, "summary")["scores"]
