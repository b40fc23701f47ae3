"""The records that wait for their group, where a group is long in coming."""

import time

from anabranch.stream.results import OUTLIER
from anabranch_dashboard.incidents import silent_for
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels.incidents import by_the_clock
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.stream.table import Entry, table_of
from anabranch_dashboard.templating import render

_SLOW_SECONDS, _STOPPED_SECONDS = 5, 60


def build(scene: Scene) -> Frame:
    status = scene.status
    slow = status.needed > _SLOW_SECONDS * status.rate and (status.waiting or (status.live and status.rate))
    if scene.offline or (status.groups and not slow):
        return Frame()
    waiting, entries = scene.view.waiting(), []
    newest = list(zip(waiting.records, waiting.labels, strict=True))[::-1]
    for record, label in newest[: 3 if status.groups else 10]:
        verdict = "Likely outlier" if label == OUTLIER else f"Likely cluster {label}"
        entries.append(Entry(record, verdict, label) if status.groups else Entry(record))
    last = status.last_record_at
    stopped = silent_for(last) if last and time.time() - last > _STOPPED_SECONDS else ""
    return Frame(
        html={"waiting": render("stream/waiting", status=status, stopped=stopped)},
        tables={"newest": table_of(scene, entries)},
    )


PANEL = Panel("waiting", build, stamp=by_the_clock)
