"""River's datasets as sources: "river:NAME", or "river:NAME:COUNT" for that many of its records."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import islice
from typing import Any

from anabranch.errors import InputError
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece, quoted

LABEL = "target"
ENDLESS_COUNT = 100_000


class RiverDataset:
    """What River would have a model predict goes in the column that the label setting names, or "target"."""

    def __init__(self, name: str) -> None:
        self.name, self.done = name, 0.0
        self.size: int | None = 1

    def pieces(self, columns: Columns, notices: list[str]) -> Iterator[Piece]:
        name, _, wanted = self.name.partition(":")[2].partition(":")
        if wanted and not (wanted.isdecimal() and len(wanted) < 16):
            raise InputError(f"{quoted(wanted)} is no count of records, as in river:Agrawal:50000.")
        dataset, label = _dataset(name), columns.options.label or LABEL
        count = int(wanted or dataset.n_samples or ENDLESS_COUNT)
        try:
            if not getattr(dataset, "is_downloaded", True):
                with redirect_stdout(sys.stderr):
                    dataset.download()
        except OSError as error:
            raise InputError(f"River could not download it ({error}).") from None
        records = (
            {label: str(target) if isinstance(target, dict) else target, **features}
            for features, target, *_ in islice(dataset, count if wanted or not dataset.n_samples else None)
        )
        # A time series' target is its only number, and so is the variable.
        is_series = dataset.n_features == 1 and dataset.task == "Regression"
        for piece in JsonRecords(columns).from_values(enumerate(records, 1)):
            self.done = piece.lines.max(initial=0) / count
            yield piece if is_series else replace(piece, roles={label: "label"})


def _dataset(name: str) -> Any:
    from river import datasets

    known: dict[str, Any] = {
        key: kind
        for module in (datasets.synth, datasets)
        for key, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, datasets.base.Dataset)
    }
    kind = {key.lower(): kind for key, kind in known.items()}.get(name.lower().removeprefix("synth."))
    if kind is None:
        raise InputError(f"River has no dataset {quoted(name)}. It has {', '.join(sorted(known))}.")
    # Seeded, so that a synthetic dataset is the same at each reading.
    return kind(**{key: 0 for key in inspect.signature(kind).parameters if key.startswith("seed")})
