from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from msgspec import structs

from anabranch import InputError
from anabranch_connectors.batches import Batch, Origins, Rejected, Roles
from anabranch_connectors.bus import messages
from anabranch_connectors.bus.contract import MAX_MESSAGE_BYTES
from testbed.offline import batch, plant


def carried(whole):
    encoded = [messages.encode("0" * 32, chunk) for chunk in messages.chunks(whole, "source")]
    assert max(map(len, encoded)) <= MAX_MESSAGE_BYTES
    parts = [messages.decode(message).content.batch() for message in encoded]
    assert [part.start for part in parts] + [whole.stop] == [whole.start] + [part.stop for part in parts]
    return parts


def test_a_long_batch_is_cut_into_chunks_that_fit_and_add_up():
    table = plant(60, 1_000)
    rejected = [Rejected(position, "torn") for position in (0, 17_000, len(table) + 2)]
    places = np.column_stack([np.zeros(len(table) + 3, np.int64), 2 * np.arange(len(table) + 3)])
    parts = carried(
        replace(batch(table), stop=len(table) + 3, rejected=rejected, origins=Origins(["p"], places))
    )
    assert len(parts) > 3
    assert pa.concat_tables(part.table for part in parts) == table
    assert [item for part in parts for item in part.rejected] == rejected
    assert np.array_equal(np.concatenate([part.origins.places for part in parts]), places)


def test_one_record_too_large_for_the_bus_is_set_aside_and_the_rest_go_on():
    huge = np.random.default_rng(0).bytes(MAX_MESSAGE_BYTES).hex()
    parts = carried(Batch(pa.table({"x": [1, 2, 3], "note": ["a", huge, "c"]}), Roles(("x",)), 0, 3))
    assert [value for part in parts if len(part.table) for value in part.table["x"].to_pylist()] == [1, 3]
    assert [(item.position, "limit" in item.cause) for part in parts for item in part.rejected] == [(1, True)]


def test_too_many_variables_are_refused_with_the_limit():
    with pytest.raises(InputError, match="4,096"):
        next(messages.chunks(Batch(pa.table({}), Roles(tuple(map(str, range(5_000)))), 0, 0), "source"))


@pytest.mark.parametrize(
    "lie",
    [
        {"records": 9, "stop": 9},
        {"stop": 11},
        {"start": -10, "stop": 0},
        {"table": b"junk"},
        {"table": (2**40).to_bytes(8, "little") + b"\0"},
        {"stop": 11, "rejected": [Rejected(50, "elsewhere")]},
        {"places": bytes(160)},
    ],
)
def test_a_chunk_that_is_not_what_it_says_does_not_open(lie):
    (chunk,) = messages.chunks(batch(plant(1), 0, 10), "source")
    with pytest.raises((ValueError, OSError)):
        structs.replace(chunk, **lie).batch()
