"""Which shape a stream is given, and what shaping makes of its records. pandas is the naive twin."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from anabranch import InputError
from anabranch_connectors.config.reading import ReadOptions
from anabranch_service.processing.shaping import shaper
from testbed.offline import Offline
from testbed.telemetry import START, batch_of, connections, fleet, long_form, read, read_file, steady


def stored(view):
    groups = [view.group(index) for index in range(view.status().groups)]
    frames = [
        pd.DataFrame(group.values, columns=group.variables).assign(
            time=group.times, row=group.rows, **group.text.to_pydict()
        )
        for group in groups
    ]
    return pd.concat(frames, ignore_index=True)


def machine(ticks=400, names=("a", "b", "c")):
    return fleet(steady(ticks, 1, len(names)) * 100.0 ** np.arange(len(names)), names).drop_columns("device")


def jittered(table):
    times = table["time"].to_numpy() + np.random.default_rng(0).uniform(0, 2, len(table))
    return table.set_column(0, "time", pa.array(times)).sort_by("time")


def two_columns():
    table = fleet(steady(100, 6)).drop_columns("device")
    return table.append_column("rack", pa.array(list("aaabbb") * 100)).append_column(
        "slot", pa.array(list("xyz") * 200)
    )


def renamed(table, **names):
    return table.rename_columns(names)


SHAPES = {
    "a wide table": (machine, ""),
    "a log": (lambda: connections(500), ""),
    "a fleet": (lambda: renamed(fleet(steady(100, 5)), device="who"), "fleet of 5 (--by who)"),
    "two keys": (lambda: fleet(steady(100, 2)), "fleet of 2 (--by device)"),
    "a tick longer than the first trials": (lambda: fleet(steady(4, 700)), "fleet of 700"),
    "clocks of their own": (lambda: jittered(fleet(steady(100, 5))), "fleet of 5"),
    "one device after another": (lambda: fleet(steady(100, 5)).sort_by("device"), "fleet of 5"),
    "two columns": (two_columns, "--by rack --by slot"),
    "one variable": (lambda: fleet(steady(100, 5, 1), ["value"]), "fleet of 5"),
    "long": (lambda: long_form(machine()), "--long tag,value"),
    "long, with times of its own": (lambda: jittered(long_form(machine())), "--long tag,value"),
    "long, in other words": (lambda: long_form(machine(), "Messstelle", "x"), "--long Messstelle,x"),
    "a long fleet": (
        lambda: long_form(fleet(steady(100, 5)), "metric"),
        "--long metric,value), as a fleet of 5",
    ),
    "no plain fleet": (lambda: renamed(connections(500), state="host"), "pass --by host"),
}


@pytest.mark.parametrize("case", SHAPES)
def test_a_plain_shape_is_taken_and_told(tmp_path, case):
    make, words = SHAPES[case]
    status = read(tmp_path, make()).status()
    assert words in status.shape.sentence if words else status.shape.sentence == ""
    assert not words or status.notices[0] == status.shape.sentence
    assert status.incidents == status.rejected == 0


@pytest.mark.parametrize("arrange", [lambda table: table, jittered, lambda table: table.sort_by("tag")])
def test_a_long_table_becomes_its_wide_form(tmp_path, arrange):
    wide = machine()
    found = stored(read(tmp_path, arrange(long_form(wide)), sizes=(100,)))
    assert found[list("abc")].equals(wide.to_pandas()[list("abc")])
    assert found.row.tolist() == list(range(2, 1_200, 3))


def test_records_that_each_hold_some_variables_are_joined(tmp_path):
    wide = machine().to_pandas()
    parts = pd.concat([wide[["time", "a", "b"]], wide[["time", "c"]]]).sort_values("time", kind="stable")
    assert stored(read(tmp_path, pa.Table.from_pandas(parts, preserve_index=False)))[list(wide)].equals(wide)


def test_a_long_table_has_the_incidents_of_its_wide_form(tmp_path):
    values = steady(1_500, 1, 3)
    values[1_000:1_200, 0, 1] += 9
    wide = fleet(values, "abc").drop_columns("device")
    (one,), (other,) = (
        read(tmp_path / name, table).incidents() for name, table in (("w", wide), ("l", long_form(wide)))
    )
    assert (one.sentence, one.start_time, one.score) == (other.sentence, other.start_time, other.score)
    assert (one.first_row, other.first_row, one.variables) == (1_000, 3_002, ["b"])


def test_late_values_are_taken_or_dropped_and_counted(tmp_path):
    frame = long_form(machine()).to_pandas()
    order = list(range(len(frame)))
    order.insert(303, order.pop(301))  # "b" comes just before its next value
    order.insert(610, order.pop(601))  # and long after it
    view = read(tmp_path, pa.Table.from_pandas(frame.iloc[order], preserve_index=False))
    assert (view.status().shape.late, view.status().shape.dropped, view.status().records) == (1, 1, 400)
    assert stored(view).b[[100, 101, 200]].tolist() == frame.value[[298, 304, 598]].tolist()


def test_one_time_far_ahead_stops_nothing(tmp_path):
    frame = long_form(machine()).to_pandas()
    frame.loc[600, "time"] += 1e9
    found = stored(read(tmp_path, pa.Table.from_pandas(frame)))
    assert found.a[-190:].tolist() == frame.value[::3][-190:].tolist()


def test_a_slow_sensor_holds_its_value_until_it_is_stale(tmp_path):
    frame = machine(3_000).to_pandas()
    frame.loc[(frame.index % 50 > 0) | (frame.index > 2_000), "c"] = np.nan
    view = read(tmp_path, pa.Table.from_pandas(frame).cast(machine().schema))
    assert stored(view).c[4:].equals(frame.c.ffill(limit=500)[4:])
    assert view.group(11).window == 0


def test_a_counter_becomes_its_rate_through_a_reset(tmp_path):
    steps = np.random.default_rng(0).poisson(600, (1_200, 3, 1)).astype(float)
    steps[1_000:, 1] *= 3
    counts = steps.cumsum(axis=0)
    counts[700:, 0] -= counts[699, 0]
    view = read(tmp_path, fleet(counts, ["sent"]))
    expected = steps / 60
    expected[0] = expected[700, 0] = np.nan
    assert np.array_equal(stored(view).sent, expected.ravel(), equal_nan=True)
    (incident,) = view.incidents()
    assert (incident.key, incident.variables, "rate of sent" in incident.sentence) == ("d1", ["sent"], True)


def test_a_total_that_stands_still_is_a_rate_but_a_size_is_not(tmp_path):
    errors = 17.0 + np.arange(-500, 100).clip(0) * 3
    view = read(
        tmp_path,
        pa.table({"time": START + np.arange(600.0), "errors_total": errors, "mem_total": [8.0] * 600}),
    )
    (incident,) = view.incidents()
    assert (view.status().shape.rates, incident.deviations[0].worst) == (["errors_total"], 3)


def test_a_gauge_that_rises_at_first_is_no_counter_for_long(tmp_path):
    values = 50 + 10 * np.sin(np.arange(2_000) / 25)
    view = read(tmp_path, pa.table({"time": START + np.arange(2_000.0), "level": values}))
    assert stored(view).level.tolist() == values.tolist()


@pytest.mark.parametrize("by", [(), ("state",)])
def test_events_are_summed_up(tmp_path, by):
    table = connections(3_000)
    found = (
        stored(read(tmp_path, table, sizes=(97,), every="10s", by=by)).set_index(["time", *by]).sort_index()
    )
    spans = table.to_pandas().assign(time=lambda frame: frame.time // 10 * 10).groupby(["time", *by])
    assert found.events.tolist() == spans.size().tolist()
    assert found.bytes.tolist() == spans.bytes.sum().tolist()
    assert found["distinct src"].tolist() == spans.src.nunique().tolist()


def test_an_event_type_that_lacks_a_field_opens_no_window(tmp_path):
    frame = connections(4_000).to_pandas().assign(duration=np.random.default_rng(1).normal(5, 1, 4_000))
    frame.loc[2_000:2_900, "duration"] = np.nan
    table = pa.table({name: frame[name].tolist() for name in frame})
    assert read(tmp_path, table).status().window == 0


def test_keys_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shaper, "MAX_KEYS", 4)
    view = read(tmp_path, fleet(steady(100, 5)))
    assert (view.status().records, view.status().rejected) == (400, 100)
    assert '"device" has over 4 values' in view.rejected(limit=1)[0].cause


def test_a_cut_settles_the_shape_but_not_within_a_first_tick(tmp_path):
    table, offline = fleet(steady(3, 100)), Offline(tmp_path)
    for start, groups in ((0, 0), (100, 1)):
        offline.add(batch_of(table, start, start + 100))
        offline.pipeline.cut(60)
        assert offline.commit().status().groups == groups
    assert offline.view.status().shape.keys == 100


def test_a_baseline_is_shaped_too(tmp_path):
    values, offline = steady(620, 4), Offline(tmp_path)
    values[605:, 2, 0] += 20
    offline.add(batch_of(long_form(fleet(values[:600]))), source="baseline", baseline=True)
    (incident,) = offline.add(batch_of(long_form(fleet(values[600:])))).incidents()
    assert (incident.key, incident.first_row, incident.variables) == ("d2", 45, ["temp"])


def from_file(folder, frame, **options):
    frame.to_csv(folder / "in.csv", index=False)
    return read_file(folder, folder / "in.csv", **options)


def test_only_and_where_keep_what_they_name_and_the_fleet(tmp_path):
    frame = fleet(steady(100, 4)).to_pandas().assign(note="fine", line=[1, 1, 2, 3] * 100)
    view = from_file(tmp_path, frame, only=("TEMP",), where=("line=1", "line=3"))
    assert list(stored(view)) == ["temp", "time", "row", "device"]
    assert stored(view).row.tolist() == frame.index[frame.line != 2].tolist()
    assert (view.status().shape.filtered, view.status().shape.keys) == (100, 3)


def test_identifiers_are_text_and_may_name_keys(tmp_path):
    frame = (
        fleet(steady(100, 4))
        .to_pandas()
        .drop(columns="device")
        .assign(deviceId=[7, 8, 9, 10] * 100, dst_port=80)
    )
    status = from_file(tmp_path, frame).status()
    assert (status.variables, status.shape.key_column) == (["temp", "amps"], "deviceId")


def test_a_log_needs_no_number(tmp_path):
    status = from_file(tmp_path, connections(500).drop_columns("bytes").to_pandas()).status()
    assert (status.records, status.variables) == (500, [shaper.WAIT])


@pytest.mark.parametrize(
    "option", [{"long": "tag"}, {"every": "soon"}, {"every": "0s"}, {"where": ("site",)}]
)
def test_a_malformed_option_is_refused(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} is .* but it must"):
        ReadOptions(**option)
