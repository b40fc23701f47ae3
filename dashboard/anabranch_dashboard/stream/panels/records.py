"""Tables of records: the ranked outliers, those that wait, and the table that other panels share."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup

from anabranch.stream.results import FULL_SPACE, OUTLIER
from anabranch_connectors.store.model import Record
from anabranch_dashboard.formats import number
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels.spaces import space_menu
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

MOST_LINES = 50
_SLOW_SECONDS = 5
_MOST_VARIABLES, _MOST_TEXTS = 45, 12


class RecordLine(NamedTuple):
    """`blame` maps variables to their share of an outlier's distance, where that is known."""

    record: Record
    verdict: str = ""
    cluster: int | None = None
    score: float | None = None
    blame: Mapping[str, float | None] = {}
    space: int = FULL_SPACE


def record_table(scene: Scene, lines: list[RecordLine]) -> Markup:
    """Raw values and text. Of very many variables, those to blame come first."""
    variables = list({name: None for line in lines for name in line.record.values})
    total = len(variables)
    if total > _MOST_VARIABLES:
        blamed = [name for line in lines for name in line.blame]
        variables = list(dict.fromkeys([*blamed, *variables]))[:_MOST_VARIABLES]
    texts = list({name: None for line in lines for name in line.record.text})
    texts.sort(key=lambda name: name != scene.status.label_column)
    return render(
        "stream/records",
        lines=[
            (line, _link(line) if line.record.group < scene.status.groups else "", _values(line, variables))
            for line in lines
        ],
        variables=variables,
        total=total,
        texts=texts[:_MOST_TEXTS],
        timed=scene.status.time_column is not None,
        judged=any(line.verdict for line in lines),
        scored=any(line.score for line in lines),
        blamed=any(line.blame for line in lines),
    )


def build(scene: Scene) -> Frame:
    first, last = scene.extent
    lines = [
        RecordLine(outlier, score=outlier.score, blame=outlier.blame, space=scene.space)
        for outlier in scene.view.outliers(MOST_LINES, first, last, scene.space)
    ]
    space = f"subspace {scene.space}" if scene.space else "the full space"
    empty = Markup('<p class="empty">No record in this range is an outlier of {}.</p>').format(space)
    table = record_table(scene, lines) if lines else empty
    return Frame(html={"outliers": table, "outliers-space": space_menu(scene)})


def build_waiting(scene: Scene) -> Frame:
    """Shown only where a group is long in coming."""
    status = scene.status
    slow = status.needed > _SLOW_SECONDS * status.rate and (status.waiting or (status.live and status.rate))
    if scene.offline or (status.groups and not slow):
        return Frame()
    waiting = scene.view.waiting()
    lines = []
    for record, label in list(zip(waiting.records, waiting.labels, strict=True))[::-1][
        : 3 if status.groups else 10
    ]:
        if not status.groups:
            lines.append(RecordLine(record, "Waiting"))
        elif label == OUTLIER:
            lines.append(RecordLine(record, "Likely outlier", OUTLIER))
        else:
            lines.append(RecordLine(record, f"Likely cluster {label}", label))
    table = record_table(scene, lines) if lines else ""
    return Frame(html={"waiting": render("stream/waiting", status=status, table=table)})


def _link(line: RecordLine) -> str:
    record = line.record
    return urlencode({"tab": "records", "group": record.group, "rows": record.row, "space": line.space or ""})


def _values(line: RecordLine, variables: list[str]) -> Markup:
    # Numbers need no escaping, and these are most of the page's cells.
    values = line.record.values
    return Markup(
        "".join(
            f"<td class={'blamed' if name in line.blame else 'number'}>{number(values.get(name))}</td>"
            for name in variables
        )
    )


WAITING = Panel("waiting", build_waiting)
PANEL = Panel("outliers", build, tab="outliers", depends=("space", *RANGE), every=2.0)
