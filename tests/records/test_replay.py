"""Replays keep their pace, by a clock that the test holds."""

import pytest

from anabranch_connectors.client.replay import Pace
from anabranch_connectors.ingest.streams import Ingest


class Clock:
    def __init__(self):
        self.now = 1000.0

    def sleep(self, seconds):
        self.now += seconds


def replayed(lines, stall_at=None, **pace):
    """When each position of the input was handed over."""
    clock, times = Clock(), {}
    batches = Ingest().body("\n".join(["time,a", *lines, ""]).encode())
    for batch in Pace(**pace, clock=lambda: clock.now, sleep=clock.sleep)(batches):
        assert batch.start == len(times)
        for position in sorted(
            [*batch.record_positions().tolist(), *(item.position for item in batch.rejected)]
        ):
            times[position] = clock.now - 1000
        clock.now += 60 * (batch.start == stall_at)
    return list(times.values())


def test_a_rate_spaces_the_records_and_passes_bad_lines_on():
    lines = ["torn", ",1", ",2", "torn", ",3", ",4"]
    assert replayed(lines, rate=2) == pytest.approx([0, 0, 0.5, 0.5, 1, 1.5])


def test_a_high_rate_is_kept_in_few_batches():
    times = replayed([",1"] * 10_000, rate=10_000)
    assert times[-1] == pytest.approx(1, abs=0.06)
    assert len(set(times)) <= 22


def test_a_stall_is_not_made_up_for_in_a_rush():
    assert replayed([",1"] * 4, stall_at=1, rate=1) == pytest.approx([0, 1, 61, 62])


def test_records_keep_their_own_pace_and_a_late_one_goes_at_once():
    lines = [f"2024-01-01 10:00:{second},1" for second in ("00", "10", "05", "40")] + [",1"]
    assert replayed(lines, speed=10) == pytest.approx([0, 1, 1, 4, 4])
