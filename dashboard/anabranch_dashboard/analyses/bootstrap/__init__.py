"""The bootstrap analysis's page: the field's parts and errors, and its realizations."""

from typing import Any

import xarray as xr
from bokeh.models.widgets.inputs import Select
from markupsafe import Markup

from anabranch.fields.selection import label
from anabranch_dashboard.analyses.bootstrap.errors import ErrorCards
from anabranch_dashboard.analyses.bootstrap.flow import SCRIPT
from anabranch_dashboard.analyses.bootstrap.joint import joint_card
from anabranch_dashboard.analyses.bootstrap.maps import PARTS, SPREADS, PartMaps, ScalarMaps
from anabranch_dashboard.analyses.bootstrap.realizations import Realizations
from anabranch_dashboard.analyses.parts import number, typeset
from anabranch_dashboard.analyses.shown import Shown
from anabranch_dashboard.layout import Part, card, notice, stack, stats, wrap

ASSETS = [SCRIPT]


def view(shown: Shown) -> Part:
    result = shown.result
    first = result.isel(time=0, missing_dims="ignore")
    parts, errors, spreads = PartMaps(first), ErrorCards(first, shown.summary), ScalarMaps(first, SPREADS)
    realizations = Realizations(result, parts, shown.live)
    blocks = [_figures(shown.summary), parts.card(), errors.cards(), realizations.cards()]
    blocks.append(_spread_card(result, spreads))
    if "joint_mds" in result:
        blocks.append(joint_card(result))
    if "time" in result.dims:
        times = [label(time) for time in result.time.to_numpy()]

        def show_time(_attribute: str, _old: str, index: str) -> None:
            frame = result.isel(time=int(index))
            parts.show(frame)
            errors.show(frame, int(index))
            spreads.show(frame)
            realizations.show_time(int(index))

        if shown.live:
            options: list[Any] = [(str(index), text) for index, text in enumerate(times)]
            chooser = Select(title="Time", value="0", options=options, width=220, margin=0, name="time")
            chooser.on_change("value", show_time)
            blocks[0] = wrap(Markup('<div class="title-row">'), [blocks[0], chooser])
        else:
            blocks.insert(
                1, notice(f"The maps show {times[0]}, the first of {len(times)} times in result.nc.")
            )
    return stack(*blocks)


def _spread_card(result: xr.Dataset, maps: ScalarMaps) -> Part:
    title, note = "Where the realizations differ", "Their RMS difference from the field."
    if result.attrs["form"] != "noise":
        title = "Sensitivity to resampling"
        note += " It is bright where the flow is fast, however well that was measured: it is not an error."
    if "coverage" in result:
        note += " A value of the reference is covered if it lies within the realizations' range."
    return card(title, maps.tiles(), note=note)


def _figures(summary: dict[str, Any]) -> Part:
    def speed(value: float) -> str:
        return f"{number(value)} {typeset(summary['units'])}"

    figures = [("The field, RMS", speed(summary["field_rms"]))]
    figures += [(PARTS[name].split(":")[0], speed(summary["part_rms"][name])) for name in list(PARTS)[1:]]
    if summary.get("median_error") is not None:
        figures.append(("Median error of u and v", speed(summary["median_error"])))
        figures.append(("Suspect vectors", f"{summary['suspects']:,}"))
    figures.append(("Spread of the realizations", speed(summary["spread"])))
    if coverage := summary.get("coverage"):
        figures += [
            ("Of the reference", speed(coverage["reference_spread"])),
            ("Reference covered", f"{coverage['in_range']:.0%}"),
            ("Expected if alike", f"{coverage['in_range_if_alike']:.0%}"),
        ]
    return stats(figures)
