"""What an analysis's page is given."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from anabranch.analysis import Ask


@dataclass
class Shown:
    """A finished run. The page's module has `view(shown) -> Part`, and may list more scripts in `ASSETS`.

    Attributes:
        result: result.nc, read on demand.
        options: The analysis's `Options`, as used.
        ask: Reaches the analysis's `revisit`. Raises `InputError` if a file has gone or changed.
        live: False in the offline report, where Python callbacks do nothing.
    """

    result: xr.Dataset
    summary: dict[str, Any]
    options: Any
    ask: Ask
    live: bool
