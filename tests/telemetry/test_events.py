"""The rate of events and the mix of their text."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

from anabranch.intake.hashing import text_hashes
from testbed.needs import real_data
from testbed.telemetry import START, connections, fleet, read, read_file, steady


def changed(table, rows, **values):
    columns = table.to_pydict()
    for name, value in values.items():
        for row in rows:
            columns[name][row] = value
    return pa.table(columns)


def paced(table, start, stop, factor):
    waits = np.diff(table["time"].to_numpy(), prepend=START)
    waits[start:stop] *= factor
    return table.set_column(0, "time", pa.array(START + waits.cumsum()))


def test_hashes_are_those_of_plain_python():
    def naive(text):
        value = 0xCBF29CE484222325
        for letter in text.encode():
            value = (value ^ letter) * 0x100000001B3 % 2**64
        return value ^ value >> 32

    assert text_hashes(pa.array(["x", "Grüße", "", "a"])[1:]).tolist() == [naive("Grüße"), 0, naive("a")]
    assert text_hashes(pa.array(["x", None, "a"])[1:]).tolist() == [0, naive("a")]


def test_each_flood_is_one_incident_that_names_its_source(tmp_path):
    table = connections(9_000)
    for start, source in ((3_000, "203.0.113.9"), (6_000, "203.0.113.7")):
        table = paced(
            changed(table, range(start, start + 1_000), src=source, state="REJ"), start, start + 1_000, 0.001
        )
    first, second = read(tmp_path, table).incidents()
    assert (first.alert, second.alert, first.open, first.last_row) == (
        True,
        True,
        False,
        pytest.approx(3_999, abs=10),
    )
    assert first.first_row == pytest.approx(3_000, abs=10)
    assert 'src "203.0.113.9" and state "REJ"' in first.sentence
    assert "203.0.113.7" in second.sentence


def test_a_source_that_takes_a_third_of_the_records_is_named(tmp_path):
    (incident,) = read(
        tmp_path, changed(connections(4_000), range(3_000, 3_600, 3), src="203.0.113.9")
    ).incidents()
    assert (incident.alert, incident.first_row, "203.0.113.9" in incident.sentence) == (True, 3_000, True)


def test_a_burst_with_odd_numbers_is_one_incident(tmp_path):
    table = changed(connections(4_000), range(3_000, 3_300), src="203.0.113.9", bytes=9_000.0)
    (incident,) = read(tmp_path, table).incidents()
    assert (incident.variables, incident.raised_row, "203.0.113.9" in incident.sentence) == (
        ["bytes"],
        3_000,
        True,
    )


@pytest.mark.parametrize(("factor", "kind"), [(0.05, "flood"), (100, "lull")])
def test_a_change_of_rate_alone_is_an_incident(tmp_path, factor, kind):
    (incident,) = read(tmp_path, paced(connections(4_000), 3_000, 3_400, factor)).incidents()
    assert (incident.kind, incident.alert, incident.first_row) == (kind, True, pytest.approx(3_000, abs=10))


def test_a_healthy_log_with_a_daily_rhythm_and_coarse_times_is_quiet(tmp_path):
    table = connections(100_000, seed=3)
    table = paced(table, 0, len(table), 3 + 2.4 * np.sin(np.arange(len(table)) / 5_000))
    table = table.set_column(0, "time", pa.array(table["time"].to_numpy() // 60 * 60))
    assert [
        one.sentence for one in read(tmp_path, table, group_size=1_000).incidents() if not one.variables
    ] == []


def test_a_long_tail_is_news_only_far_beyond_its_end(tmp_path):
    sizes = np.random.default_rng(0).lognormal(6, 2.5, 5_000)
    sizes[4_000] = 100 * sizes.max()
    view = read(tmp_path, connections(5_000).set_column(4, "bytes", pa.array(sizes)), sizes=(77,))
    learnt = [one for one in view.incidents() if one.raised_row > 1_000]
    assert [one.raised_row for one in learnt if one.alert and one.variables] == [4_000]


def test_a_machines_modes_are_no_incident_but_its_errors_are(tmp_path):
    table = fleet(steady(5_000, 1)).drop_columns("device")
    table = table.append_column("batch", pa.array([f"B{row // 700}" for row in range(5_000)]))
    table = changed(
        table.append_column("status", pa.array(["ok"] * 5_000)), range(4_000, 4_100), status="FAULT"
    )
    (incident,) = read(tmp_path, table).incidents()
    assert (incident.first_row, 'status "FAULT"' in incident.sentence) == (4_000, True)


@pytest.mark.parametrize("options", [{}, {"by": ("id.orig_h",), "every": "1m"}])
def test_a_scan_and_a_flood_in_a_real_day_name_their_sources(tmp_path, options):
    lines = gzip.decompress(real_data("telemetry/zeek-day.log.gz").read_bytes()).decode().splitlines()
    for place, source, count, wait in (
        (3_500, "198.51.100.7", 2_000, 0.005),
        (2_000, "203.0.113.9", 300, 0.2),
    ):
        start = max(float(line.split("\t")[0]) for line in lines[8:place])
        lines[place:place] = [
            f"{start + wait * n:.6f}\tC{place}x{n}\t{source}\t{40_000 + n}\t10.0.0.2"
            f"\t{80 if count > 300 else n + 1}"
            "\ttcp\t-\t0.000010\t0\t0\tS0\tF\tT\t0\tS\t2\t80\t0\t0\t(empty)\tMalicious\tExternal-Attack-to-Device"
            for n in range(count)
        ]
    (tmp_path / "conn.log").write_text("\n".join(lines) + "\n")
    view = read_file(tmp_path, tmp_path / "conn.log", **options)
    alerts = [incident.sentence for incident in view.incidents() if incident.alert]
    assert (view.status().time_column, "id.resp_p" in view.status().variables) == ("ts", False)
    assert [sum(source in one for one in alerts) for source in ("203.0.113.9", "198.51.100.7")] == [1, 1]
    assert len(alerts) <= 10, alerts
