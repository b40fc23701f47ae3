"""Real files give one result through `run`, `feed` and HTTP."""

import json

import pandas as pd
import pytest

from testbed.needs import real_data
from tests.support.records import plant

FILES = {
    "kdd99/kddcup.data_10_percent.gz": ("41", 494_021, 1000),
    "streams/d00_te.dat": (None, 960, 60),
    "streams/d01_te.dat": (None, 960, 60),
    "streams/d06_te.dat": (None, 960, 60),
    "streams/skab-valve1-0.csv": ("anomaly", 1_147, 60),
    "streams/elecNormNew.arff": ("class", 45_312, 1000),
    "streams/weather.csv": ("target", 18_159, 1000),
}


def essence(windows, findings):
    """All but times, which are those of arrival in a stream that has none of its own."""
    timeless = ("start_time", "end_time", "muted")
    return [
        [{key: value for key, value in item.items() if key not in timeless} for item in items]
        for items in (windows, findings)
    ]


def written(out):
    return essence(*(json.loads((out / f"{name}.json").read_text()) for name in ("windows", "findings")))


def served(client, stream):
    return essence(*(list(client.api.items(f"/streams/{stream}/{name}")) for name in ("windows", "findings")))


def post(service, stream, body, **params):
    params = {name: value for name, value in params.items() if value is not None}
    return service.http.post(f"/streams/{stream}/records", content=body, params=params).raise_for_status()


@pytest.mark.parametrize("file", FILES)
def test_a_real_file_needs_no_option_and_gives_one_result(
    file, command, feed, client, service, name, tmp_path
):
    path, (label, records, group_size) = real_data(file), FILES[file]
    options = ["--label", label] if label else []
    command("run", path, "--out", tmp_path, *options)
    feed(path, *options)
    post(service, f"{name}-http", path.read_bytes(), label=label, group_size=group_size, end=True)

    summary, labels = (
        json.loads((tmp_path / "summary.json").read_text()),
        pd.read_parquet(tmp_path / "labels.parquet"),
    )
    assert (summary["records"], summary["rejected"]) == (records, 0)
    for stream in (name, f"{name}-http"):
        status = service.settled(stream)
        assert (status["records"], status["groups"]) == (records, summary["groups"])
        assert served(client, stream) == written(tmp_path)
        last = client.group(stream, status["groups"] - 1)
        assert last.cluster.tolist() == labels.cluster[-len(last) :].tolist()


def test_variables_that_come_and_go_open_the_same_windows_at_any_body_size(
    command, client, service, name, tmp_path
):
    frame = plant(900).drop(columns=["time", "state"])  # text that keeps changing would make it a log
    parts = [frame[:330].drop(columns="count"), frame[330:610], frame[610:].drop(columns="flow")]
    lines = "".join(part.to_json(orient="records", lines=True) for part in parts).splitlines(keepends=True)
    (tmp_path / "plant.jsonl").write_text("".join(lines))
    command("run", tmp_path / "plant.jsonl", "--out", tmp_path, "--group-size", 100)
    for start in range(0, 900, 37):
        post(service, name, "".join(lines[start : start + 37]), group_size=100)
    service.settled(name)

    windows, _ = written(tmp_path)
    changes = [
        (window["first_group"], window["change"]["added"], window["change"]["removed"])
        for window in windows[1:]
    ]
    assert changes == [(3, ["count"], []), (7, [], ["flow"])]
    assert served(client, name) == written(tmp_path)


@pytest.mark.parametrize(("file", "moved"), [("d01_te.dat", {"0", "43"}), ("d06_te.dat", {"0", "43"})])
def test_a_plant_fault_is_named_from_its_start_to_the_end(file, moved, command, tmp_path):
    """Both faults start at row 160 and last. Both act on the A feed: its flow is column 0, its valve 43."""
    baseline = real_data("streams/d00_te.dat")
    command(
        "run", real_data(f"streams/{file}"), "--out", tmp_path, "--baseline", baseline, "--group-size", 160
    )
    shifts = [item for item in written(tmp_path)[1] if item["kind"] == "shift"]
    assert min(item["first_group"] for item in shifts) == 1
    lasting = [
        item for item in shifts if (item["first_group"], item["last_group"]) == (1, 5) and item["active"]
    ]
    assert moved <= {variable for item in lasting for variable in item["variables"]}
