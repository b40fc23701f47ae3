"""Input that runs newest first is turned round, since read as it is every rise would show as a fall."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.records import numbers, times


def oldest_first(batches: Iterable[Batch], name: str, notices: list[str], can_turn: bool) -> Iterator[Batch]:
    """Judges by the first batch that has records. The batches wait on disk, so memory stays flat."""
    batches, first = iter(batches), []
    for batch in batches:
        first.append(batch)
        if len(batch.table):
            break
    time = first[-1].roles.time if first else None
    if time is None or not times.is_falling(numbers.floats(first[-1].table[time].combine_chunks())):
        yield from chain(first, batches)
        return
    if not can_turn:
        raise InputError(
            "its records run newest first, and only a whole file can be turned round. "
            "Save them to a file and name that, or send the oldest first."
        )
    notices.append(
        f"In {name}, records run newest first, so they were turned round. Rows count from the oldest."
    )
    with tempfile.TemporaryFile() as spool:
        places = []
        for batch in chain(first, batches):
            places.append(spool.tell())
            pickle.dump(batch, spool)
        ends = first[0].start + batch.stop
        for place in reversed(places):
            spool.seek(place)
            yield _turned(pickle.load(spool), ends)


def _turned(batch: Batch, ends: int) -> Batch:
    table = batch.table.take(np.arange(len(batch.table))[::-1]) if len(batch.table) else batch.table
    return replace(batch, table=table).renumbered(
        ends - batch.stop, ends - batch.start, lambda at: ends - 1 - at
    )
