"""The ranked queue of findings."""

from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode

from anabranch.stream.results import FULL_SPACE
from anabranch_connectors.store.model import QueuedFinding
from anabranch_dashboard.incidents import silent_for
from anabranch_dashboard.palette import ACCENT, MUTED, OUTLIER, WARNING
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels.incidents import by_the_clock
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

LISTED, _REPORTED_OF_A_KIND = 40, 5
_SEARCHED = 2_000


class Kind(NamedTuple):
    """How a kind of finding is shown: `symbol` in text, and the like `marker` on the river."""

    label: str
    symbol: str
    marker: str
    colour: str


KINDS = {
    "shift": Kind("Shift", "▲", "triangle", WARNING),
    "new_cluster": Kind("New cluster", "◆", "diamond", "#117733"),
    "outlier": Kind("Outliers", "●", "circle", OUTLIER),
    "window": Kind("New window", "■", "square", ACCENT),
    "amendment": Kind("Variable moved", "▼", "inverted_triangle", "#aa4499"),
    "silent": Kind("Silence", "✚", "plus", MUTED),
}


def destination(scene: Scene, finding: QueuedFinding) -> dict[str, object]:
    """The focus that shows a finding: its moment, its records and its variables."""
    group = min(finding.groups[0] if finding.groups else finding.first_group, scene.newest)
    rows = [row for row, of in zip(finding.rows, finding.groups, strict=False) if of == group]
    return {
        "tab": "records",
        "finding": finding.id,
        "group": group,
        "space": "" if finding.space == FULL_SPACE else finding.space,
        "rows": ",".join(map(str, rows)) if finding.kind == "outlier" else "",
        "window": "",
        "variable": "",
        "incident": "",
        **scene.around(min(group, finding.first_group), max(group, finding.last_group)),
    }


def reported(scene: Scene) -> list[QueuedFinding]:
    """Those that a report holds: the top ones, and a few of every kind."""
    found, seen = [], dict.fromkeys(KINDS, 0)
    for rank, finding in enumerate(scene.view.findings(_SEARCHED)):
        seen[finding.kind] += 1
        if rank < LISTED or seen[finding.kind] <= _REPORTED_OF_A_KIND:
            found.append(finding)
    return found


def up_to_date(finding: QueuedFinding) -> QueuedFinding:
    if finding.kind == "silent" and finding.active and finding.start_time is not None:
        return replace(finding, sentence=silent_for(finding.start_time))
    return finding


def listed(scene: Scene) -> list[QueuedFinding]:
    focus = scene.focus
    if scene.offline:
        return [finding for finding in reported(scene) if focus.kind in (None, finding.kind)]
    if focus.show == "muted":
        found = scene.view.findings(_SEARCHED, focus.kind, muted=True)
        return [finding for finding in found if finding.muted][:LISTED]
    first, last = scene.extent if focus.show == "range" else (None, None)
    return scene.view.findings(LISTED, focus.kind, first=first, last=last)


def build(scene: Scene) -> Frame:
    findings = listed(scene) if scene.status.groups else []
    entries = [(up_to_date(each), KINDS[each.kind], urlencode(destination(scene, each))) for each in findings]
    all_muted = not findings and any(each.muted for each in scene.view.findings(1, muted=True))
    values = {"focus": scene.focus, "all_muted": all_muted, "offline": scene.offline, "most": LISTED}
    return Frame(html={"findings": render("stream/findings", entries=entries, **values)})


PANEL = Panel("findings", build, depends=("kind", "show", *RANGE), every=1.0, stamp=by_the_clock)
