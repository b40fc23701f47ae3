"""Compares each key with the others of its tick.

A variable's common level is the median of its keys, each less its own offset. A key is expected to follow
that level with a gain of its own. What is left is measured in the key's usual error, and in the errors of its
peers where those are larger, as under broken cloud.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, leaf, step

LEAST_PEERS = 3
WARM_TICKS = 32
MEMORY = 1_000  # ticks that a mean spans, and after which a difference is the key's new normal
SHARED_FOR = 300  # ticks for which the peers judge a variable once its common level has moved
SLACK, CAP, LIMIT = 4.0, 10.0, 12.0
"""Errors beyond SLACK add up, each to at most CAP, and a sum over LIMIT is an alarm. That takes 3 ticks."""
DRIFT_LIMIT, SPIKE_LIMIT, STRANGER = 8.0, 15.0, 4.0
FAINT = 0.5  # the size of a drift or of a small spike, which is no reason to page yet
CALM, STILL = 4, 24  # ticks: without a sign, and in which the peers moved and the key did not
_IDLE_TICKS = 32  # that count as one
_SAMPLE = 127  # keys from which a median is taken
_SMOOTHING, _SIGMA = 1 / 8, 1.25  # the latter turns a mean absolute error into a standard deviation

_MODEL = (
    "offset",
    "level",
    "variance",
    "covariance",
    "error",
    "drift",
    "usual_drift",
    "sum",
    "last",
    "alarm_level",
)
SERIES = np.dtype(
    [*((name, "f8") for name in _MODEL), ("onset_time", "f8"), ("onset_row", "i8")]
    + [(name, "i4") for name in ("ticks", "alarmed", "calm", "doubted", "still")]
)
_COMMON = ("level", "keys", "usual_keys", "step", "mean", "smooth", "error", "peak", "low", "high")
COMMON = np.dtype(
    [
        *((name, "f8") for name in _COMMON),
        *((name, "i8") for name in ("ticks", "shared", "values", "fractional")),
    ]
)

Sign = tuple[int, int, float, float, float, float, int, float]
"""A record's index and a variable's row; its size, or 0 once it is over, or -1 once it is the new normal;
its value, and the lowest and highest expected; the row and the time of the onset."""


@kernel
def compare(
    values: NDArray[np.float64],
    keys: NDArray[np.int64],
    stops: NDArray[np.int64],
    rows: NDArray[np.int64],
    times: NDArray[np.float64],
    places: NDArray[np.int64],
    all_series: Any,
    commons: Any,
    watched_keys: int,
    levels: NDArray[np.float64],
    moves: NDArray[np.float64],
    surprise: NDArray[np.float32],
) -> list[Sign]:
    """Reads whole ticks, which end before `stops`.

    Args:
        values: Of shape (variables, records). `places` has each variable's place in the state.
        watched_keys: So many keys have a detector of their own. The others are judged here in every variable.
        levels, moves: Filled in for each variable and tick: the common level, and how far it is from its
            mean. The latter is NaN unless the keys move together.
        surprise: Raised for each record, to 1 where its error would be an alarm if it lasted.
    """
    signs = [(0, 0, 0.0, 0.0, 0.0, 0.0, 0, 0.0) for _ in range(0)]
    sample, start = np.empty(_SAMPLE), np.int64(0)  # With a plain 0, its steps are compiled twice.
    for tick in range(len(stops)):
        stop = stops[tick]
        for row in range(len(values)):
            column, common, place = values[row], commons[places[row]], places[row]
            peers = _measure_level(column, keys, start, stop, all_series, place, common, sample)
            levels[row, tick] = common.level if peers and common.keys >= 0.75 * common.usual_keys else np.nan
            moves[row, tick] = common.level - common.mean if common.shared else np.nan
            widening = (
                _widening(column, keys, start, stop, all_series, place, common, sample) if peers else 1.0
            )
            top = 0.0
            for index in range(start, stop):
                value, series = column[index], all_series[keys[index], place]
                if not abs(value) < 1e150 or (common.shared and not peers):
                    continue
                expected, unit = _expect(series, common)
                unit *= widening
                error = (value - expected) / unit if series.ticks else 0.0
                low, high, size = expected - 2 * unit, expected + 2 * unit, 0.0
                series.still = series.still + (common.step > 2 * common.error) if value == series.last else 0
                series.last = value
                if not (series.alarmed or series.sum or series.doubted or series.still > 1):
                    series.onset_row, series.onset_time = rows[index], times[index]
                if series.still >= STILL and common.shared:
                    size, low, high = 1.0, common.level - 2 * common.error, common.level + 2 * common.error
                elif series.ticks < WARM_TICKS:
                    size, low, high = _strangeness(value, common), common.low, common.high
                elif common.shared or series.alarmed or keys[index] >= watched_keys:
                    size = _judge(series, error, common.peak)
                    surprise[index] = max(surprise[index], (error / CAP) ** 2)
                else:
                    series.sum = series.doubted = 0
                if size:
                    series.alarm_level = max(abs(common.level), series.alarm_level * (series.alarmed > 0))
                    series.alarmed, series.calm = series.alarmed + 1, 0
                elif series.alarmed:
                    # While all are idle, as at night, a weak key looks like the others.
                    series.calm += 1 if 2 * abs(common.level) < series.alarm_level else _IDLE_TICKS
                if series.alarmed >= MEMORY or series.calm >= CALM * _IDLE_TICKS:
                    size = 0.0 if series.calm else -1.0
                    series.ticks *= not size
                    series.still = -(2**30) if size else 0
                    series.alarmed = series.calm = series.sum = series.drift = 0
                    signs.append((index, row, size, value, low, high, series.onset_row, series.onset_time))
                elif size:
                    signs.append((index, row, size, value, low, high, series.onset_row, series.onset_time))
                if not series.alarmed or series.ticks < WARM_TICKS:
                    _learn(series, common, value, expected, unit, error)
                    top = max(top, abs(error) if series.ticks > WARM_TICKS else 0.0)
            common.peak = max(top, common.peak * (1 - 1 / MEMORY))
        start = stop
    return signs


@step
def _median(sample: NDArray[np.float64], count: int) -> float:
    """Sorts in place. Insertion is the fastest way for the few keys that most fleets have."""
    for done in range(1, count):
        value, at = sample[done], done
        while at and sample[at - 1] > value:
            sample[at] = sample[at - 1]
            at -= 1
        sample[at] = value
    return (sample[count // 2] + sample[(count - 1) // 2]) / 2


@step
def _measure_level(
    column: NDArray[np.float64],
    keys: NDArray[np.int64],
    start: int,
    stop: int,
    all_series: Any,
    place: int,
    common: Any,
    sample: NDArray[np.float64],
) -> bool:
    """Updates `common`, and says whether the tick has enough keys for that."""
    count, error = 0, 0.0
    for index in range(start, stop, (stop - start + _SAMPLE - 1) // _SAMPLE):
        series = all_series[keys[index], place]
        if abs(column[index]) < 1e150 and (series.ticks or not common.ticks):
            sample[count] = column[index] - series.offset
            count, error = count + 1, error + series.error
    if count < LEAST_PEERS:
        common.shared -= common.shared > 0
        return False
    level = _median(sample, count)
    # Among few keys, one that strays would shift the median to its side.
    low, high, near = 0, count, 2 * SLACK * error / count
    while level - sample[low] > near > 0 and 2 * (high - low - 1) > count:
        low += 1
    while sample[high - 1] - level > near > 0 and 2 * (high - low - 1) > count:
        high -= 1
    level = (
        (sample[(low + high) // 2] + sample[(low + high - 1) // 2]) / 2 if high - low > 0.6 * count else level
    )
    common.keys, common.usual_keys = count, max(count, common.usual_keys * (1 - 1 / WARM_TICKS))
    common.step = abs(level - common.level) if common.ticks > 8 else 0.0
    common.level, common.error, common.ticks = level, _SIGMA * error / count, common.ticks + 1
    common.smooth += (level - common.smooth) * max(_SMOOTHING, 1 / common.ticks)
    chance = 4 * _SIGMA / np.sqrt(count)  # how far a median of independent keys may stray, in their errors
    sudden = abs(level - common.mean) > max(1.0, chance) * common.error
    lasting = abs(common.smooth - common.mean) > max(0.5, chance / 3) * common.error
    common.shared = SHARED_FOR if common.ticks > 8 and (sudden or lasting) else max(0, common.shared - 1)
    common.mean += (level - common.mean) / min(common.ticks, MEMORY)
    return True


@step
def _widening(
    column: NDArray[np.float64],
    keys: NDArray[np.int64],
    start: int,
    stop: int,
    all_series: Any,
    place: int,
    common: Any,
    sample: NDArray[np.float64],
) -> float:
    """How many times their usual size the errors of this tick are, if they are larger."""
    count = 0
    for index in range(start, stop, (stop - start + _SAMPLE - 1) // _SAMPLE):
        series = all_series[keys[index], place]
        if abs(column[index]) < 1e150 and series.ticks:
            expected, unit = _expect(series, common)
            sample[count] = abs(column[index] - expected) / unit
            count += 1
    return max(1.0, 1.5 * _median(sample, count)) if count else 1.0


@leaf
def _expect(series: Any, common: Any) -> tuple[float, float]:
    """The value that the peers lead one to expect, and the usual error of that."""
    moved = common.level - series.level
    error = _SIGMA * series.error * (1 + 8 / (series.ticks + 1))
    gain = series.covariance / (series.variance + error * error + 1e-300)
    expected = common.level + series.offset + gain * moved
    floor = max(
        0.01 * (abs(moved) + np.sqrt(series.variance)), 0.5 * (1 - common.fractional), 1e-6 * abs(expected)
    )
    return expected, max(error, floor, 1e-100)


@leaf
def _strangeness(value: float, common: Any) -> float:
    """A new key has no past, so it is held against the range of all the others."""
    width = max(common.high - common.low, abs(common.high), abs(common.low))
    size = max(value - common.high, common.low - value) / (STRANGER * width)
    return (
        size
        if common.values > 8 * WARM_TICKS and common.ticks > 2 * WARM_TICKS and 1 < size < np.inf
        else 0.0
    )


@leaf
def _judge(series: Any, error: float, peak: float) -> float:
    """How large an alarm this error is, or 0."""
    size = abs(error)
    carried = abs(series.sum) if series.sum * error > 0 else 0.0
    series.sum = np.sign(error) * min(max(0.0, carried + min(size, CAP) - SLACK), LIMIT + 1)
    drift = abs(series.drift) / max(_SIGMA * series.usual_drift, 0.25)
    pushed = size > 1.5 and error * series.drift > 0
    series.doubted = pushed
    spike = size > max(SPIKE_LIMIT, 2 * peak)
    if abs(series.sum) > LIMIT or (spike and size > 3 * SPIKE_LIMIT):
        return max(1.0, size / CAP) if size > SLACK else FAINT * pushed
    drifts = pushed and (series.alarmed > 0 or (drift > DRIFT_LIMIT and abs(series.drift) > 2))
    return FAINT if spike or drifts or (series.alarmed and size > SLACK) else 0.0


@leaf
def _learn(series: Any, common: Any, value: float, expected: float, unit: float, error: float) -> None:
    if not series.alarmed:
        common.low = min(common.low, value) if common.values else value
        common.high = max(common.high, value) if common.values else value
        common.values += 1
    if value != np.floor(value):
        common.fractional = 1
    if series.ticks >= WARM_TICKS and abs(error) > SLACK:
        error = np.sign(error) * SLACK
        value = expected + error * unit
    series.ticks += series.ticks < MEMORY
    rate = 1 / series.ticks
    moved, apart = common.level - series.level, value - common.level - series.offset
    series.level += rate * moved
    series.offset += rate * apart
    series.variance = (1 - rate) * (series.variance + rate * moved * moved)
    series.covariance = (1 - rate) * (series.covariance + rate * moved * apart)
    if series.ticks > 1:
        series.error += (abs(value - expected) - series.error) / (series.ticks - 1)
    series.drift += _SMOOTHING * (min(max(error, -SLACK), SLACK) - series.drift)
    series.usual_drift += rate * (abs(series.drift) - series.usual_drift)
