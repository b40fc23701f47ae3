"""The queue of incidents, the mutes, and the strip that shows incidents on the river's axis."""

import time
from collections.abc import Iterator
from itertools import chain, islice
from urllib.parse import urlencode

from anabranch_connectors.store.incidents import StoredIncident
from anabranch_dashboard.incidents import importance, sentence_of, title_of
from anabranch_dashboard.palette import ALERT, OTHER, WARNING
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

PER_PAGE = 40
CHOICES = {"open": "Open", "alerts": "Alerts", "unjudged": "Without a verdict", "range": "In view"}
STRIP_COLUMNS = "left right colour tip go"
_MOST_DRAWN, _MOST_MUTES = 300, 20
_EARLIER = 200
"""After so many incidents in a row that ended before a range, no older one is looked at."""


def destination(scene: Scene, incident: StoredIncident) -> dict[str, object]:
    """The focus that shows an incident. While it lasts, the river stays live."""
    live = not scene.status.groups or (incident.open and not scene.offline)
    zoom = {"first": "", "last": ""} if live else scene.around(incident.first_group, incident.last_group)
    cleared = dict.fromkeys(("finding", "group", "window", "rows", "space", "variable"), "")
    return {"tab": "incident", "incident": incident.id, **cleared, **zoom}


def in_range(scene: Scene) -> Iterator[StoredIncident]:
    """Newest first."""
    first, last = scene.extent
    last += last == scene.newest  # the group that is filling
    yield from (each for each in scene.view.incidents(open=True, newest=True) if each.first_group <= last)
    earlier = 0
    for incident in scene.view.incidents(open=False, newest=True):
        earlier = earlier + 1 if incident.last_group < first else 0
        if earlier > _EARLIER:
            return
        if not earlier and incident.first_group <= last:
            yield incident


def _listed(scene: Scene) -> Iterator[StoredIncident]:
    """The open ones, most important first, and then the newest. A report lists those that it holds."""
    view, only = scene.view, scene.focus.only
    if scene.offline:
        found = iter(scene.archive.reported_incidents)
    elif only == "range":
        found = in_range(scene) if scene.status.groups else iter(())
    else:
        closed = () if only == "open" else view.incidents(open=False, newest=True)
        found = chain(sorted(view.incidents(open=True), key=importance), closed)
    tests = {"open": lambda i: i.open, "alerts": lambda i: i.alert, "unjudged": lambda i: not i.verdict}
    return filter(tests.get(only or ""), found)


def build(scene: Scene) -> Frame:
    focus, now = scene.focus, time.time()
    size = len(scene.archive.reported_incidents) if scene.offline else PER_PAGE
    page = list(islice(_listed(scene), focus.older * size, (focus.older + 1) * size + 1))
    mutes = [mute for mute in scene.view.storage.mutes() if mute.subject is None and not mute.is_over(now)]
    values = {
        "entries": [(incident, urlencode(destination(scene, incident))) for incident in page[:size]],
        "more": len(page) > size,
        "focus": focus,
        "status": scene.status,
        "offline": scene.offline,
        "held": size,
    }
    return Frame(
        html={
            "incidents": render("stream/incidents", **values),
            "mutes": render("stream/mutes", mutes=mutes, most=_MOST_MUTES, now=now),
        }
    )


def build_strip(scene: Scene) -> Frame:
    """The most important are last, and so on top."""
    first, last = scene.extent
    least = (last + 1 - first) / 250
    held = {incident.id for incident in scene.archive.reported_incidents} if scene.offline else None
    rows = []
    for incident in sorted(in_range(scene), key=importance)[:_MOST_DRAWN][::-1]:
        right = min(incident.last_group, last) + 1
        quiet = incident.verdict == "false_alarm"
        rows.append(
            (
                min(incident.first_group, last, right - least),
                right,
                OTHER if quiet else ALERT if incident.alert else WARNING,
                f"{title_of(incident.kind)}: {sentence_of(incident)}",
                urlencode(destination(scene, incident)) if held is None or incident.id in held else "",
            )
        )
    return Frame(data={"river.incidents": as_columns(STRIP_COLUMNS, rows)})


def by_the_clock(scene: Scene) -> object:
    """Silences grow and mutes end with no commit."""
    return scene.status.version, int(time.time())


PANEL = Panel("incidents", build, depends=("only", "older", *RANGE), every=1.0, stamp=by_the_clock)
STRIP = Panel("strip", build_strip, depends=RANGE, every=1.0)
