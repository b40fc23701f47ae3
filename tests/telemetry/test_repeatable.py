"""No shape's results depend on chunks or restarts."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest

from anabranch_connectors.store.fleet import fleet_of
from testbed.offline import Offline, results
from testbed.telemetry import batch_of, connections, fleet, long_form, read, restart, steady, sunlit


def troubled_fleet():
    values = sunlit(500, 8)
    values[:, :, 1] = values[:, :, 1].cumsum(axis=0)
    values[400:410, 2, 0] = 0
    values[300:330, 5] = values[:100, 7] = np.nan
    return fleet(values, ("power", "energy_total"), 900)


def flooded_log():
    table = connections(4_000)
    times, sources = table["time"].to_numpy().copy(), table["src"].to_pylist()
    times[2_500:] -= (
        np.minimum(times[2_500:], times[3_000]) - times[2_500] - 0.001 * np.arange(1_500).clip(0, 500)
    )
    times[100::97] -= 30
    sources[2_500:3_000] = ["203.0.113.9"] * 500
    return table.set_column(0, "time", pa.array(times)).set_column(1, "src", pa.array(sources))


def patchy_machine():
    values = steady(1_500, 1, 3)
    values[np.arange(1_500) % 50 > 0, 0, 2] = np.nan
    values[1_200:, 0, 0] += 30
    return fleet(values, ("a", "b", "slow")).drop_columns("device")


CASES = {
    "fleet": (troubled_fleet, {}),
    "long fleet": (lambda: long_form(troubled_fleet()), {}),
    "long": (lambda: long_form(patchy_machine()), {}),
    "slow sensor": (patchy_machine, {}),
    "log": (flooded_log, {}),
    "sums": (flooded_log, {"every": "5s", "where": ("port=443", "port=80")}),
    "sums by key": (flooded_log, {"every": "20s", "by": ("src",)}),
}


@pytest.mark.parametrize("case", CASES)
def test_chunks_and_restarts_change_nothing(tmp_path, case):
    make, config = CASES[case]
    table, found = make(), []
    for name, options in {
        "whole": {},
        "cut": {"sizes": (1, 7, 333, 2, 60), "restarts": range(0, 99, 3)},
    }.items():
        (tmp_path / name).mkdir()
        view = read(tmp_path / name, table, **options, **config)
        values = [
            np.nan_to_num(view.group(index).values, nan=-1).tolist() for index in range(view.status().groups)
        ]
        found.append(results(view) | {"values": values, "fleet": asdict(fleet_of(view.storage))})
        found[-1]["shape"] = view.progress().shape
    assert found[0]["incidents"]
    for name, whole in found[0].items():
        assert found[1][name] == whole, name


def test_a_checkpoint_writes_only_the_keys_that_have_changed(tmp_path):
    table, offline = fleet(steady(9, 6_000)), Offline(tmp_path, group_size=1_000)
    offline.pipeline.add(batch_of(table, 0, 48_000), "file")
    offline.pipeline.close_group()
    whole = sum(len(part or b"") for part in restart(offline).documents.values())
    offline.pipeline.add(batch_of(table, 48_000, 48_005), "file")
    offline.pipeline.close_group()
    assert sum(len(part or b"") for part in restart(offline).documents.values()) < whole / 5
