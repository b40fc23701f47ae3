"""What a panel is, and the frames that fill it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.stream.focus import Focus, Tab
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.stream.table import Table

Columns = dict[str, Any]


class Frame(msgspec.Struct, omit_defaults=True):
    """A panel's content.

    Attributes:
        html: For each `data-slot` of the page, what it holds.
        tables: The same, for those that hold records.
        data: For each data source, by name, its columns.
        heights: For each figure that grows with its content, its height in pixels.
        facts: What stream.js needs to follow a click.
        problem: Shown in place of the panel.
    """

    html: dict[str, str] = {}
    tables: dict[str, Table] = {}
    data: dict[str, Columns] = {}
    heights: dict[str, int] = {}
    facts: dict[str, Any] = {}
    problem: str = ""


@dataclass(frozen=True)
class Panel:
    """One part of the page.

    Attributes:
        tab: The tab that shows it, or None if it is always in view.
        depends: The fields of the focus that its frame depends on.
        every: The fewest seconds between two builds of one frame.
        late: It is slow, and only adds to other panels, so it is built after them.
        stamp: A frame is out of date once this has changed.
    """

    name: str
    build: Callable[[Scene], Frame]
    tab: Tab | None = None
    depends: tuple[str, ...] = ()
    every: float = 0.0
    late: bool = False
    stamp: Callable[[Scene], Hashable] = lambda scene: scene.status.version

    def key(self, focus: Focus) -> tuple[Hashable, ...]:
        return self.name, *(getattr(focus, field) for field in self.depends)

    def encoded(self, scene: Scene) -> bytes:
        try:
            return encode(self.build(scene))
        except NotFound as error:
            return encode(Frame(problem=str(error)))


def as_columns(names: str, rows: Iterable[Sequence[Any]]) -> Columns:
    """Rows as a data source's columns. `names` are separated by spaces."""
    keys = names.split()
    return dict(zip(keys, list(zip(*rows, strict=True)) or [()] * len(keys), strict=True))


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str.__str__(value)


encode = msgspec.json.Encoder(enc_hook=_plain).encode
