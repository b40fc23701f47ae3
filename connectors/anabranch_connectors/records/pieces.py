"""What the parsers hand on: raw cells, and the lines that could not be parsed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch_connectors.batches import StatedRole

EXCERPT_CHARACTERS = 500
NOT_UTF8 = "is not UTF-8 text. Pass its --encoding: Excel writes cp1252 in Western Europe and the Americas."


class Flaw(NamedTuple):
    """A line that cannot be a record, as a parser reports it."""

    line: int
    cause: str
    text: str


@dataclass(slots=True)
class Piece:
    """Raw cells from a parser. `lines` holds each table row's line, or its number if there are no lines.

    `roles` has what the format states of some columns. The stream's settings overrule it.
    """

    table: pa.Table
    lines: NDArray[np.int64]
    flaws: list[Flaw] = field(default_factory=list)
    unit: str = "line"
    roles: dict[str, StatedRole] = field(default_factory=dict)


def with_roles(pieces: Iterable[Piece], roles: Mapping[str, StatedRole]) -> Iterator[Piece]:
    for piece in pieces:
        piece.roles = {**roles, **piece.roles}
        yield piece


def unique_names(cells: Sequence[str]) -> list[str]:
    """Names blank and repeated columns as pandas does."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for index, cell in enumerate(cells):
        name = base = " ".join(cell.split()) or f"Unnamed: {index}"
        while name in names:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)


def quoted(text: object, most: int = 60) -> str:
    """A user's name or value, made safe and short for a message."""
    shown = str(text)
    shown = shown if len(shown) <= most else f"{shown[:most]}..."
    return '"' + "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in shown) + '"'
