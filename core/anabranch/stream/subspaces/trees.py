"""The links that hold each subspace together."""

import numpy as np

from anabranch.compiling import kernel
from anabranch.intake.variables import Variable
from anabranch.stream.points import Integers, Singles


def strongest_links(
    blocks: list[list[Variable]], names: tuple[Variable, ...], correlation: Singles
) -> list[tuple[Variable, Variable, float]]:
    """For each subspace, the tree of strongest correlations that spans it."""
    column = {name: index for index, name in enumerate(names)}
    links = []
    for block in blocks:
        columns, sources = np.array([column[name] for name in block]), np.empty(len(block), np.int64)
        _span(correlation, columns, sources)
        links += [
            (names[one], names[other], round(correlation.item(one, other), 3))
            for one, other in zip(sources[1:].tolist(), columns[1:].tolist(), strict=True)
        ]
    return links


@kernel
def _span(correlation: Singles, columns: Integers, sources: Integers) -> None:
    """Prim's algorithm. Puts `columns` in the order in which they join, and fills in what each joins."""
    best = np.zeros(len(columns), np.float32)
    for index in range(len(columns)):
        sources[index] = columns[0]
    for done in range(1, len(columns)):
        latest, chosen = columns[done - 1], done
        for index in range(done, len(columns)):
            strength = abs(correlation[latest, columns[index]])
            if strength > best[index]:
                best[index], sources[index] = strength, latest
            if best[index] > best[chosen] or (
                best[index] == best[chosen] and columns[index] < columns[chosen]
            ):
                chosen = index
        columns[done], columns[chosen] = columns[chosen], columns[done]
        sources[done], sources[chosen], best[chosen] = sources[chosen], sources[done], best[done]
