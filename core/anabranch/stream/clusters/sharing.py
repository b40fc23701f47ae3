"""Sharing: a component that holds several peaks of density is cut into one *part* for each.

It holds a peak when half of that peak's landmarks land in it. With fewer, it is only passing where another
cluster once was. Each record goes to the peak of its nearest landmark.
"""

import numpy as np

from anabranch.compiling import routine, step
from anabranch.simd import WIDTH, count, load, spread, store, where
from anabranch.stream.graph.ball_index import BallIndex, mark_records
from anabranch.stream.ids.assignment import BIRTH_SIZE, ComponentParts
from anabranch.stream.ids.memory import land, scale_if_near
from anabranch.stream.points import (
    ENDLESS,
    FAR,
    ZERO,
    Doubles,
    Integers,
    Labels,
    Singles,
    four_squares,
    four_zeros,
)


@routine
def _share_block(
    points: Singles, block: int, centres: Singles, parts: Labels, component: int, marks: Labels
) -> None:
    """Gives those of the first 32 `marks` that are the component's the part of their nearest centre.
    The centres come in fours."""
    own = load(marks, 0) == component
    best, found = spread(ENDLESS), spread(ZERO)
    for row in range(0, len(centres) if own else 0, 4):
        squares = four_squares(points, block, 0, points.shape[1], centres, row, four_zeros())
        for index in range(4):
            nearer = squares[index] < best
            best, found = (
                where(nearer, squares[index], best),
                where(nearer, parts[np.uint64(row + index)], found),
            )
    store(marks, 0, where(own, found, load(marks, 0)))


@routine
def _part_landmarks(peaks: Labels, landed: Labels, parts: ComponentParts, number: int, held: Integers) -> int:
    """Turns each landmark's component into its part, or -1. Counts in `held` the peaks of each component,
    whose first part has the component's own number. Returns how many parts there are."""
    end = 0
    while end < peaks.shape[1]:
        start, home, votes = end, -1, 0
        while end < peaks.shape[1] and peaks[0, end] == peaks[0, start]:
            home = landed[end] if votes == 0 else home  # Boyer and Moore's majority vote
            votes += 1 if landed[end] == home else -1
            end += 1
        votes = 0
        for landmark in range(start, end):
            votes += landed[landmark] == home
        part = -1
        if home >= 0 and votes >= peaks[1, start]:
            part = number if held[home] else home
            number += held[home] > 0
            held[home] += 1
            parts.wholes[part], parts.needed[part] = home, min(parts.needed[home], BIRTH_SIZE)
        for landmark in range(start, end):
            landed[landmark] = part if landed[landmark] == home else -1
    return number


@step
def share(
    landmarks: Doubles,
    peaks: Labels,
    memory: Doubles,
    scale: Doubles,
    columns: Integers,
    balls: BallIndex,
    components: ComponentParts,
    landings: Labels,
    marks: Labels,
) -> ComponentParts:
    """The components, and after them any further parts. If there are any, `marks` gets each record's part,
    and `landings` each remembered record's."""
    known, room = len(components.sizes), len(components.sizes) + peaks.shape[1]
    if room == known:
        return components
    parts, held = (
        ComponentParts(np.zeros(room, np.int64), np.zeros(room, np.int64), np.zeros(room, np.int64)),
        np.zeros(known, np.int64),
    )
    for part in range(known):
        parts.wholes[part], parts.sizes[part], parts.needed[part] = (
            part,
            components.sizes[part],
            components.needed[part],
        )
    landed = land(landmarks, len(landmarks), scale, columns, balls).reshape(-1)
    number = _part_landmarks(peaks, landed, parts, known, held)
    if number > known:
        mark_records(balls, balls.homes, marks)
    block, centres = (
        np.empty((1, len(columns), WIDTH), np.float32),
        np.empty((len(landed), len(columns)), np.float32),
    )
    owners, zero, endless = np.empty(len(landed), np.int32), np.int64(0), np.float64(ENDLESS)
    for component in range(known):
        if held[component] < 2:
            continue
        chosen, scaled = 0, -1
        for landmark in range(peaks.shape[1]):
            if landed[landmark] >= 0 and parts.wholes[landed[landmark]] == component:
                if scaled != landmark // WIDTH:
                    scaled = landmark // WIDTH
                    scale_if_near(landmarks, scaled, scale, columns, endless, zero, block)
                for variable in range(len(columns)):
                    centres[chosen, variable] = block[0, variable, landmark % WIDTH]
                owners[chosen] = landed[landmark]
                chosen += 1
        while chosen % 4:
            for variable in range(len(columns)):
                centres[chosen, variable] = FAR
            chosen += 1
        for index in range(len(balls.points)):
            _share_block(balls.points, index, centres[:chosen], owners, component, marks[index * WIDTH :])
        for slot in range(len(landings)):
            if load(landings, (slot, 0)) == component:
                scale_if_near(memory, slot, scale, columns, endless, zero, block)
                _share_block(block, zero, centres[:chosen], owners, component, landings[slot])
    for part in range(known, number):
        for start in range(0, len(marks), WIDTH):
            parts.sizes[part] += count(load(marks, start) == part)
        parts.sizes[parts.wholes[part]] -= parts.sizes[part]
    return ComponentParts(parts.wholes[:number], parts.sizes[:number], parts.needed[:number])
