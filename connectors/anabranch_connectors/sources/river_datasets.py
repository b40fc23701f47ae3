"""River's datasets as sources: "river:NAME", or "river:NAME:COUNT" for that many of its records."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import islice
from typing import Any, NamedTuple

from anabranch.errors import InputError
from anabranch_connectors.records.pieces import quoted

PREFIX = "river:"
LABEL = "target"
ENDLESS_COUNT = 100_000


class RiverSource(NamedTuple):
    """`label` is None for a time series, whose target is its only number and so is the variable."""

    size: int
    label: str | None
    records: Iterator[tuple[int, Any]]


def river_source(source: str, label: str | None) -> RiverSource:
    """What River would have a model predict goes in the column `label`, or "target"."""
    name, _, wanted = source.removeprefix(PREFIX).partition(":")
    if wanted and not (wanted.isdecimal() and len(wanted) < 16):
        raise InputError(f"{quoted(wanted)} is no count of records, as in river:Agrawal:50000.")
    dataset = _dataset(name)
    count = int(wanted or dataset.n_samples or ENDLESS_COUNT)
    try:
        if not getattr(dataset, "is_downloaded", True):
            with redirect_stdout(sys.stderr):
                dataset.download()
    except OSError as error:
        raise InputError(f"River could not download it ({error}).") from None
    records = (
        {label or LABEL: str(target) if isinstance(target, dict) else target, **features}
        for features, target, *_ in islice(dataset, count if wanted or not dataset.n_samples else None)
    )
    is_series = dataset.n_features == 1 and dataset.task == "Regression"
    return RiverSource(count, label or (None if is_series else LABEL), enumerate(records, 1))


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
