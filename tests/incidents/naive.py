"""Slow and obvious twins of the kinds of evidence. Each gives one variable's residual at its last value."""

import numpy as np


def follower(values, rate):
    """An average that starts as the plain mean, and then forgets at this rate."""
    average = 0.0
    for count, value in enumerate(values[~np.isnan(values)], 1):
        average += max(rate, 1 / count) * (value - average)
    return average


def steps(values):
    return np.diff(values[~np.isnan(values)])


def jump(values):
    return steps(values)[-1]


def burst(values):
    return values[-1] - follower(values[:-1], 2 / 17)


def shift(values):
    return values[-1] - follower(values[:-1], 2 / 129)


def level(values):
    return values[-1] - np.nanmean(values[:-1])


def unrest(values):
    pace, finest = 0.0, np.inf
    for count, size in enumerate(np.abs(steps(values)), 2):
        finest = min(finest, size or np.inf)
        residual = min(size, 4 * max(pace, finest)) - pace
        pace += residual / count
    return residual


def stuck(values):
    moves = np.flatnonzero(steps(values))
    return len(steps(values)) - 1 - moves[-1]


def gaps(values):
    share = seen = 0
    for missing in np.isnan(values):
        seen += not missing
        residual = missing - share
        share += residual / seen
    return residual


def plateau(values):
    """Of a variable that is alone, and so has no modes. Nothing caps the count while its record is long."""
    values = values[~np.isnan(values)]
    rest, rested, length, pace, finest = values[0], 1, 0.0, 0.0, np.inf
    for count, (value, step) in enumerate(zip(values[1:], np.diff(values), strict=True), 2):
        finest = min(finest, abs(step) or np.inf)
        unit = max(pace, finest)
        if abs(step) > 4 * unit and rested < 8:
            rest, rested = value, 0
        offset, side = value - rest, np.sign(value - rest)
        begins = abs(offset - step) < 3 * unit < abs(step) and rested > 16
        if abs(offset) > 3 * unit and (begins or side * length > 0.9):
            length = side * (max(side * length, 0) + 1)
        else:
            length /= 2
        rested = min(rested + 1, 1_000)
        rest += np.clip(offset, -3 * unit, 3 * unit) / rested
        pace += (min(abs(step), 4 * unit) - pace) / count
    return length


def relation(table, column, fitted):
    """Ridge regression on the other variables, from the first `fitted` records."""
    means = np.cumsum(table, axis=0) / np.arange(1, len(table) + 1)[:, None]
    centred = table[1:] - means[:-1]
    samples = centred[2 : fitted - 1]
    covariance = samples.T @ samples / fitted
    others = np.arange(table.shape[1]) != column
    ridge = (0.03 + table.shape[1] / fitted) * np.diag(covariance.diagonal()[others])
    weights = np.linalg.solve(covariance[others][:, others] + ridge, covariance[others, column])
    return centred[-1, column] - centred[-1, others] @ weights


def _slot_means(values, times, seconds, periods, reach):
    slots = times // seconds
    wanted = [slots[-1] - period + near for period in periods for near in range(-reach, reach + 1)]
    return [values[slots == slot].mean() for slot in wanted if (slots == slot).any()]


def daily(values, times):
    means = _slot_means(values, times, 900, (96, 192), 2) + _slot_means(values, times, 3_600, (168,), 1)
    return values[-1] - np.clip(values[-1], min(means), max(means))


def weekly(values, times):
    means = _slot_means(values, times, 3_600, (168, 336), 1)
    return values[-1] - np.clip(values[-1], min(means), max(means))


def usual_range(values, blocks):
    """The second lowest and second highest of the blocks' extremes."""
    parts = np.split(values, blocks)
    return sorted(part.min() for part in parts)[1], sorted(part.max() for part in parts)[-2]
