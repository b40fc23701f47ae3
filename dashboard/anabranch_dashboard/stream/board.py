"""The panels, set out as one screen for the live page and the report alike."""

from anabranch_dashboard.layout import STATIC, Block, Part, join, place
from anabranch_dashboard.pages import Screen
from anabranch_dashboard.stream.figures import empty_figures
from anabranch_dashboard.stream.panels import findings, incidents
from anabranch_dashboard.templating import render

_ASSETS = ("stream.css", "incidents.css", "table.js", "frames.js", "actions.js", "figures.js", "stream.js")


def stream_screen(name: str, frames: Part, *, offline: bool = False, read_only: bool = True) -> Screen:
    """`frames` is what brings the frames: a live channel, or a report's own."""
    plots = empty_figures()
    html = render(
        "stream/page",
        name=name,
        figures={plot.name: place(plot) for plot in plots},
        kinds=findings.KINDS,
        choices=incidents.CHOICES,
        offline=offline,
        read_only=read_only,
    )
    assets = [STATIC / file for file in _ASSETS]
    return Screen(name, join(Block(html, [*plots]), frames), "Streams", assets, widgets=False)
