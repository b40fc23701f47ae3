"""Labels for the pruning on the screen. The page's script asks for them, in place of the run's own file."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import ColumnDataSource, CustomJS

from anabranch.volume.stored import label_variables, read_result
from anabranch_connectors.fields import label_suffixes, write_labels
from anabranch_dashboard.analyses.volume.stops import Stops


def labels_source(result: xr.Dataset, stops: Stops) -> ColumnDataSource:
    """The script sets its tags to a stop and a suffix, and is sent the file's bytes as its data."""
    source = ColumnDataSource({"bytes": []}, name="labels")
    source.js_on_change("data", CustomJS(code="Volume.downloads.save(cb_obj)"))

    async def send() -> None:
        stop, suffix, _ = source.tags
        if stop in range(len(stops.trees)) and suffix in label_suffixes(result):
            tree = stops.trees[stop]
            content = await asyncio.to_thread(_file, result, tree.persistence, tree.min_share, suffix)
            source.data = {"bytes": np.frombuffer(content, np.uint8)}

    def asked(attr: str, old: Any, new: Any) -> None:
        source.document.add_next_tick_callback(send)  # type: ignore[union-attr, arg-type]

    source.on_change("tags", asked)
    return source


def _file(result: xr.Dataset, persistence: float, min_share: float, suffix: str) -> bytes:
    tree = read_result(result).pruned(persistence, min_share)
    labels = label_variables(tree, tuple(map(str, result["node_bin"].dims)))
    with TemporaryDirectory() as folder:
        write_labels(result.assign(labels), list(labels), path := Path(folder, f"labels{suffix}"))
        return path.read_bytes()
