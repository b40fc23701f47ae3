"""The joint MDS plot: each member of the reference among the realizations drawn from it."""

from itertools import cycle

import numpy as np
import xarray as xr
from bokeh.models import ColumnDataSource, HoverTool

from anabranch_dashboard.layout import Block, card
from anabranch_dashboard.palette import HUES, INK
from anabranch_dashboard.theme import figure


def joint_card(result: xr.Dataset) -> Block:
    points = result.joint_mds.to_numpy()
    plot = figure(420, match_aspect=True, toolbar_location="above", active_scroll=None, name="joint")
    colours = np.array([colour for colour, _ in zip(cycle(HUES), points)])
    for marker, size, drawn in (("x", 6, points[:, 1:]), ("circle", 12, points[:, :1])):
        members = np.arange(len(points)).repeat(drawn.shape[1])
        x, y = drawn.reshape(-1, 2).T
        source = ColumnDataSource({"x": x, "y": y, "member": members, "colour": colours[members].tolist()})
        dots = plot.scatter("x", "y", source=source, marker=marker, size=size, color="colour")
        plot.add_tools(HoverTool(renderers=[dots], tooltips=[("member", "@member")], visible=False))
    plot.scatter([0], [0], marker="square", size=9, color=INK)
    note = "Dots are members, and crosses of their colour are drawn from them. The square is the field."
    return card("The reference's members and their realizations", plot, note=note)
