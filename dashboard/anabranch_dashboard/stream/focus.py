"""What a viewer is looking at. It is the query of the page's URL."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec

from anabranch.stream.results import FindingKind

Index = Annotated[int, msgspec.Meta(ge=0, lt=2**52)]
Text = Annotated[str, msgspec.Meta(max_length=1_000)]
Tab = Literal["incident", "fleet", "variables", "subspaces", "records", "clusters", "outliers", "search"]


class Focus(msgspec.Struct, frozen=True):
    """None leaves the choice to the panel, which then follows the newest data.

    Attributes:
        first: With `last`, a fixed range of groups: the page is paused.
        span: While not paused, how many seconds to show. 0 is the whole history.
        rows: The selected records, separated by commas. After a dot comes the step to the next one.
        page: Which page of subspaces, or of a fleet's keys.
        only: The incidents to list, and `older` which page of them.
        within: Narrows a table from the range to the chosen group or window.
        where: A table's conditions, each "column=value" on a line of its own.
        sort: A table's column, with a minus before it for a falling order.
        columns: A table shows the variables whose names hold this.
        show: The findings to list: those not muted, those in the range, or the muted ones.
        width: The pixels that a graph may fill. The browser adds it, and keeps it out of the URL.
    """

    tab: Tab = "variables"
    mode: Literal["clusters", "counts"] = "clusters"
    first: Index | None = None
    last: Index | None = None
    span: Index | None = None
    window: Index | None = None
    group: Index | None = None
    space: Index | None = None
    finding: Annotated[int, msgspec.Meta(gt=-(2**52), lt=2**52)] | None = None
    variable: str | None = None
    rows: (
        Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,15}([,.][0-9]{1,15})*$", max_length=60_000)] | None
    ) = None
    page: Index = 0
    kind: FindingKind | None = None
    show: Literal["all", "range", "muted"] = "all"
    incident: Index | None = None
    only: Literal["open", "alerts", "unjudged", "range"] | None = None
    older: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 0
    within: Literal["group", "window"] | None = None
    cluster: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None
    key: Text | None = None
    where: Text | None = None
    search: Text | None = None
    sort: Text | None = None
    skip: Index = 0
    columns: Text | None = None
    width: Annotated[int, msgspec.Meta(ge=300, le=4_000)] = 660

    @property
    def selected(self) -> tuple[int, ...] | None:
        if self.rows is None:
            return None
        runs = (accumulate(map(int, run.split("."))) for run in self.rows.split(","))
        return tuple(sorted({row for run in runs for row in run}))

    @property
    def conditions(self) -> tuple[tuple[str, str], ...]:
        parts = (line.partition("=") for line in (self.where or "").split("\n"))
        return tuple((column, value) for column, equals, value in parts if equals)


RANGE = ("first", "last", "span")
FILTERS = ("cluster", "key", "where", "search", "sort", "skip", "columns")


def read_focus(params: Mapping[str, str]) -> Focus:
    """A value that does not fit is left out, so a damaged link still opens the page."""
    values: dict[str, Any] = {}
    for name in Focus.__struct_fields__:
        if params.get(name):
            with suppress(msgspec.ValidationError):
                values[name] = getattr(msgspec.convert({name: params[name]}, Focus, strict=False), name)
    return Focus(**values)
