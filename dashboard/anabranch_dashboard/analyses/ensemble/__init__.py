"""The ensemble analysis's page and report: the paper's UP-Vis views, all linked."""

from pathlib import Path

from bokeh.models import ColumnDataSource
from markupsafe import Markup

from anabranch.ensemble.explorer import Explorer
from anabranch.ensemble.retracing import MOST_SHOWN
from anabranch.errors import InputError
from anabranch_dashboard.analyses.ensemble.arrival import arrival_card
from anabranch_dashboard.analyses.ensemble.controls import (
    LiveControls,
    default_knobs,
    link_offline,
    notable_seeds,
)
from anabranch_dashboard.analyses.ensemble.detail import Detail, draw
from anabranch_dashboard.analyses.ensemble.overview import Overview
from anabranch_dashboard.analyses.parts import number
from anabranch_dashboard.analyses.shown import Shown
from anabranch_dashboard.layout import Part, card, columns, join, notice, stats, wrap

ASSETS = [Path(__file__).with_name("ensemble.css")]
_MEANINGS = (
    "Local uncertainty (LU) is how far the members' paths from a seed part. Neighbourhood uncertainty (NU) "
    "is its mean around the seed, and their correlation (CU) is negative where a seed stands out."
)


def view(shown: Shown) -> Part:
    result = shown.result.compute()
    notable = notable_seeds(result)
    marker = ColumnDataSource({name: [] for name in ("x", "y", "lu", "nu")}, name="marker")
    overview = Overview(result, marker, notable[0][:-2])
    click = "Click a seed to see its paths." if shown.live else "Click a diamond to see its paths."
    top = join(
        _figures(shown.summary),
        arrival_card(result) if "arrival" in result else "",
        columns(
            card("Map", overview.buttons, overview.map, note=f"{_MEANINGS} {click} Grey seeds are masked."),
            card(
                "Classification",
                overview.scatter,
                note="Each seed's uncertainty against its neighbours'. Drag to find seeds on the map.",
            ),
            widths=(3, 2),
        ),
    )
    explorer, knobs = Explorer(result, shown.ask), default_knobs(result)
    try:
        traced = explorer.around(notable[:1] if shown.live else notable, knobs.delta)
    except InputError as error:
        return join(top, notice(f"Paths cannot be traced again. {error}", "warn"))

    drawings = [draw(result, nodes, knobs) for nodes in traced]
    detail = Detail(result, marker, overview.lu_scale, drawings[0])
    overview.map.multi_line(
        "map_xs",
        "map_ys",
        source=detail.sources["members"],
        color="white",
        alpha=0.55,
        nonselection_alpha=0.05,
    )
    if shown.live:
        settings: Part = LiveControls(overview, detail, explorer, notable[0]).panel
        note = "Paths within Eps are neighbours, and a pattern's core has MinPts of them. "
        note += "Delta measures this seed again; the maps keep the run's."
    else:
        link_offline(overview, detail, drawings)
        settings = f"Patterns by DBSCAN, with Eps {knobs.eps:g} and MinPts {knobs.min_points}."
        note = "This file holds a few seeds. A job's page traces any seed, with any settings."
    if shown.summary["members"] > MOST_SHOWN:
        note += f" The views show the first {MOST_SHOWN} members."
    views = [
        card("Pathlines", detail.pathlines, note="Coloured by pattern. Orange ones are in none."),
        card(
            "Projection",
            detail.projection,
            detail.picked,
            note="t-SNE of the members. Drag to pick some out.",
        ),
        card("Shuttlecock", detail.shuttlecock, note="Each pattern's outline and central path."),
        card("Neighbours", detail.tiles, note="Two rings, at one scale. Darker tiles have a higher LU."),
    ]
    return join(
        top,
        card("Chosen seed", columns(detail.caption, settings, widths=(3, 2)), note=note),
        wrap(Markup('<div class="seed-views">'), views),
    )


def _figures(summary: dict) -> Part:
    def amount(name: str, units: str) -> str:
        return f"{number(summary[name])} {summary[units]}"

    return stats(
        [
            ("Seeds", number(summary["seeds"])),
            ("Members", summary["members"]),
            ("Duration", amount("duration", "time_units")),
            ("Delta", amount("delta", "length_units")),
            (f"Mean LU ({summary['measure'].upper()})", number(summary["mean_lu"])),
            ("Mean spread", amount("mean_spread", "length_units")),
            ("Mean survival", f"{summary['mean_survival']:.0%}"),
        ]
    )
