"""Messages as producers really write them."""

import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.packing import table_bytes


def decode(values, **source):
    """The records, the causes of what was set aside, and the message of each."""
    batches, messages = MessageDecoder(TopicSource(topic="t", **source), Ingest()).decode(values)
    assert [0, *(batch.stop for batch in batches)] == [*(batch.start for batch in batches), len(messages)]
    assert set(messages) == set(range(len(values)))
    records = [
        (
            messages[position],
            {name: value for name, value in record.items() if value == value and value is not None},
        )
        for batch in batches
        for position, record in zip(batch.record_positions(), batch.table.to_pylist(), strict=True)
    ]
    return records, [(messages[item.position], item.cause) for batch in batches for item in batch.rejected]


def test_nested_fields_take_dotted_names_and_keys_may_change():
    values = [b'{"a": 1, "pump": {"flow": 2}}', b'{"pump": {"flow": 4}, "a": 3}', b'{"a": 5, "new": 6}']
    assert decode(values) == (
        [(0, {"a": 1, "pump.flow": 2}), (1, {"a": 3, "pump.flow": 4}), (2, {"a": 5, "new": 6})],
        [],
    )


@pytest.mark.parametrize(
    "value",
    [
        b'[{"a": 1}, {"a": 2}]',
        b'{"a": 1}\n{"a": 2}\n',
        b'\xef\xbb\xbf[\r\n  {\r\n "a": 1\r\n },\r\n  {"a": 2}\r\n]',
        b'[{"a": 1, "b": NaN}, {"a": 2}]',
    ],
)
def test_a_message_may_hold_several_records(value):
    pretty = json.dumps({"a": 3}, indent=2).encode()
    assert decode([value, pretty]) == ([(0, {"a": 1}), (0, {"a": 2}), (1, {"a": 3})], [])


def test_an_array_of_numbers_is_one_record():
    records = [(0, {"0": 1, "1": 2}), (1, {"0": 3, "1": 4}), (1, {"0": 5, "1": 6})]
    assert decode([b"[1, 2]", b"[[3, 4], [5, 6]]"]) == (records, [])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "tombstone"),
        (b" ", "empty"),
        (b"[]", "no record"),
        (b"42", "not a JSON object"),
        (b"\0\0\0\0\x07avro", "schema registry"),
        (gzip.compress(b'{"a": 1}', mtime=0), "not a JSON object"),
        (b'{"a": 1, "b"', "not valid JSON"),
        (b'{"a": 1} {"a": 2}', "not valid JSON"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": "high", "b": 1}', '"high"'),
        (b"[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_message_among_good_ones_is_set_aside_with_its_cause(value, cause):
    good = [b'{"a": %d, "b": 1}' % number for number in range(1_200)]
    records, rejected = decode([*good[:1_100], value, *good[1_100:]])
    assert [record["a"] for _, record in records] == list(range(1_200))
    assert [(message, cause in found) for message, found in rejected] == [(1_100, True)], rejected


def test_csv_lines_take_the_names_given_and_a_torn_one_spoils_no_other():
    values = [b"1,2,on", b'3,4,"on', b'5,6,off"', b"7,8,off\r\n9,10,on\r\n", b"11", b"# remark", None]
    records, rejected = decode(values, format="csv", columns=["a", "b", "state"])
    assert [(message, record["a"]) for message, record in records] == [(0, 1), (2, 5), (3, 7), (3, 9)]
    assert [message for message, _ in rejected] == [1, 4, 5, 6]


def test_csv_columns_without_names_are_numbered():
    assert decode([b"1,2", b"3,4"], format="csv") == ([(0, {"0": 1, "1": 2}), (1, {"0": 3, "1": 4})], [])


def test_arrow_messages():
    whole = bytes(table_bytes(pa.table({"a": [1, 2], "pump": [{"flow": 0.5}, {"flow": 1.5}]})))
    records, rejected = decode([whole, whole[:-30], None, b"", whole], format="arrow")
    assert records == [(message, {"a": a, "pump.flow": a - 0.5}) for message in (0, 4) for a in (1, 2)]
    assert [message for message, _ in rejected] == [1, 2, 3]


PIECES = st.sampled_from(
    [b"{", b"}", b"[", b"]", b'"a"', b":", b"1", b",", b"\n", b"\r", b'"', b"#", b"\xff", b" "]
)


@given(
    st.lists(st.none() | st.lists(PIECES).map(b"".join), min_size=1),
    st.sampled_from(["json", "csv", "arrow"]),
)
def test_whatever_comes_each_message_is_accounted_for(values, format):
    records, rejected = decode(values, format=format)
    assert {message for message, _ in [*records, *rejected]} == set(range(len(values)))
