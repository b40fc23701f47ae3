"""The one table of records. This makes its content, and static/table.js draws it."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from anabranch_connectors.queries.records import SORTS
from anabranch_connectors.store.model import Record
from anabranch_dashboard.formats import count, moment, number, rounded
from anabranch_dashboard.stream.scene import Scene

PER_PAGE = 25
_MOST_VARIABLES, _MOST_TEXTS, _MOST_LETTERS = 45, 12, 120


class Entry(NamedTuple):
    """A record with what is known of it. `cluster` is of `space`, and `blame` names variables."""

    record: Record
    verdict: str = ""
    cluster: int | None = None
    score: float | None = None
    surprise: float | None = None
    blame: Sequence[str] = ()
    space: int = 0


class TableHeading(msgspec.Struct, array_like=True):
    """`kind` is row, verdict, number, words, text or variable. `sort` is empty if it cannot be sorted by."""

    name: str
    kind: str
    sort: str


class Line(msgspec.Struct, array_like=True):
    """`go` is the focus that shows the record in its group."""

    row: int
    go: str
    cluster: int | None
    blame: Sequence[str]
    cells: list[str]


class Table(msgspec.Struct, omit_defaults=True):
    """Without a `total` it is a plain list, with no controls.

    Attributes:
        total: How many records match. `lines` are those from `skip`, or in a report all that it holds.
        chips: The filters in force: their words, and the change of focus that lifts each.
        export: The query of the API's route for the same records.
    """

    columns: list[TableHeading]
    lines: list[Line]
    colours: Mapping[int, str]
    title: str = ""
    note: str = ""
    total: int | None = None
    skip: int = 0
    sort: str = ""
    chips: list[tuple[str, str]] = []
    export: str = ""


def table_of(scene: Scene, entries: list[Entry], first: Sequence[str] = (), wanted: str = "") -> Table:
    """The variables in `first` lead, then those to blame. Only names that hold `wanted` are shown."""
    status = scene.status
    of_each_group = {entry.record.group: entry.record for entry in entries}.values()
    known = dict.fromkeys(chain.from_iterable(record.values for record in of_each_group))
    variables = [name for name in known if wanted.lower() in name.lower()]
    blamed = [name for entry in entries for name in entry.blame] if len(variables) > _MOST_VARIABLES else []
    leading = [name for name in (*first, *blamed) if name in known and wanted.lower() in name.lower()]
    shown = list(dict.fromkeys([*leading, *variables]))[:_MOST_VARIABLES]
    texts = list(dict.fromkeys(chain.from_iterable(record.text for record in of_each_group)))
    texts.sort(key=lambda name: (name != status.shape.key_column, name != status.label_column))
    del texts[_MOST_TEXTS:]
    facts = [
        (TableHeading("Row", "row", "row"), [count(entry.record.row) for entry in entries]),
        (
            TableHeading("Time", "words", "time"),
            [moment(e.record.time) for e in entries if status.time_column],
        ),
        (TableHeading("Cluster", "verdict", "cluster"), [entry.verdict for entry in entries]),
        (
            TableHeading("Outlier score", "number", "outlier_score"),
            [_figure(e.score or None) for e in entries],
        ),
        (TableHeading("Surprise", "number", "surprise"), [_figure(entry.surprise) for entry in entries]),
        (TableHeading("To blame", "words", ""), [_blame(entry) for entry in entries]),
    ]
    facts = [(column, cells) for column, cells in facts if any(cells)]
    own = [*((name, "text") for name in texts), *((name, "variable") for name in shown)]
    lines = []
    for index, entry in enumerate(entries):
        record = entry.record
        cells = [cells[index] for _, cells in facts]
        cells += [_cut(record.text.get(name) or "") for name in texts]
        cells += map(number, map(record.values.get, shown))
        lines.append(Line(record.row, _link(scene, entry), entry.cluster, entry.blame, cells))
    hidden = len(shown) < len(variables)
    return Table(
        columns=[
            *(column for column, _ in facts),
            *(TableHeading(name, kind, "" if name in SORTS else name) for name, kind in own),
        ],
        lines=lines,
        colours={
            cluster: scene.colour(cluster, space)
            for cluster, space in dict.fromkeys((entry.cluster, entry.space) for entry in entries)
            if cluster is not None
        },
        note=f"{len(shown)} of {count(len(variables), 'variable')} are shown." if hidden else "",
    )


def _figure(value: float | None) -> str:
    return "" if value is None or value != value else number(float(f"{value:.3g}"))


def _blame(entry: Entry) -> str:
    values = ((name, entry.record.values.get(name)) for name in entry.blame)
    return ", ".join(f"{name} = {'gap' if value is None else rounded(value)}" for name, value in values)


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"


def _link(scene: Scene, entry: Entry) -> str:
    record, status = entry.record, scene.status
    if not status.first_detailed_group <= record.group < status.groups:
        return ""
    return f"tab=records&group={record.group}&rows={record.row}&space={entry.space or ''}"
