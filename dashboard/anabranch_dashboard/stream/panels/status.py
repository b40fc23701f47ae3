"""The page's heading: the stream's state and headline figures."""

from markupsafe import Markup

from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render


def build(scene: Scene) -> Frame:
    status = scene.status
    return Frame(
        html={
            "status": render("stream/status", status=status, offline=scene.offline),
            "open": f"{status.open_incidents:,} open" if status.open_incidents else "",
        },
        facts={"groups": status.groups, "timed": status.end_time is not None, "fleet": status.shape.keys > 1},
    )


def build_names(scene: Scene) -> Frame:
    """What the search for a variable offers."""
    options = (Markup('<option value="{}"></option>').format(name) for name in scene.status.variables)
    return Frame(html={"names": Markup().join(options)})


def _stamp(scene: Scene) -> tuple[object, ...]:
    status = scene.status
    return status.version, status.state, status.rate, status.lag, status.pending


PANEL = Panel("status", build, stamp=_stamp)
NAMES = Panel("names", build_names, stamp=lambda scene: tuple(scene.status.variables))
