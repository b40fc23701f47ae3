"""What a source is."""

from collections.abc import Iterator
from typing import Protocol

from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece


class Source(Protocol):
    """Somewhere that records come from. Making one reads nothing, but may refuse a name that cannot work.

    Attributes:
        name: For messages.
        size: Its weight in a progress bar, such as its bytes. With a size, it must give the same records at
            each reading, so that `feed` can resume it. None stands for one that can be read only once.
        done: How much of its size has been read.
    """

    name: str
    size: int | None
    done: float

    def pieces(self, columns: Columns, notices: list[str]) -> Iterator[Piece]:
        """Called once. A source of bytes hands them to `formats.choosing.pieces_of`."""
