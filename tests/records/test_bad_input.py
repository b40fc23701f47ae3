"""Bad input gets a clear error, or is set aside with its place and cause. Limits are kept."""

import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from anabranch import InputError
from anabranch_connectors.config.reading import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from anabranch_connectors.ingest import reader, streams
from anabranch_connectors.ingest.streams import Ingest
from tests.support.records import Read, plant, read

GOOD_CSV = b"1.5,2,x\n" * 30
GOOD_JSON = b'{"a": 1.5, "b": 2}\n' * 30


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no records"),
        ("\n \n", "holds no records"),
        ("a,b\n", "holds no records"),
        ("[]", "holds no records"),
        ("name,town\nAda,Leeds\nBo,Oslo\n", 'no column holds numbers.*"name", "town"'),
        ('{"name": "Ada"}\n{"name": "Bo"}\n', "no column holds numbers"),
        ("a,b\nNaN,NaN\n", "no column is left to learn from"),
        ('[{"a": 1},\n {"a": 2},\n {"a" 3}]', "line 3 is not valid JSON"),
        ('[{"a": 1}, {"a": 2}', "not valid JSON"),
        ("@relation r\n@attribute a numeric\n@data\n{0 1}\n", "sparse ARFF"),
        (bytes(range(256)) * 9, "not text|not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (gzip.compress(GOOD_CSV, mtime=0)[:-12], "damaged or cut short"),
        (plant().to_parquet()[:-9], "not a whole Parquet file"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_input_with_nothing_to_learn_from_is_refused_by_name(content, cause, saved):
    with pytest.raises(InputError, match=rf"data\.csv: .*({cause})"):
        read(saved(content))


def test_a_missing_file_is_refused_before_any_is_read(saved, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv.*No such file"):
        reader.Reader([saved(GOOD_CSV), tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1.5,2", "it has 2 fields, but the table has 3"),
        (b"1.5,21.5,2,x", "it has 4 fields"),
        (b"n/a2,2,x", 'column "a" holds "n/a2", but it otherwise holds numbers. Pass --missing "n/a2"'),
        (b'1.5,2,"x', "quotation that is never closed"),
        (b"1.5,2,\xff", "not UTF-8"),
        (b"a,b,c", "repeats the header"),
        (b"NA,,x", "holds no number"),
    ],
)
def test_a_bad_line_is_set_aside_and_keeps_its_place(line, cause, saved):
    found = read(saved(b"a,b,c\n" + GOOD_CSV + b"\n" + line + b"\n" + GOOD_CSV))
    (rejected,) = found.rejected
    assert (rejected.position, rejected.where) == (30, "data.csv, line 33")
    assert cause in rejected.cause
    assert found.positions == [*range(30), *range(31, 61)]


@pytest.mark.parametrize("before", [0, 30])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": 1.5, "b', "not valid JSON"),
        (b'1.5, "b": 2}', "not valid JSON"),
        (b"7", "single value"),
        (b'{"a": "high", "b": 2}', 'column "a" holds "high"'),
        (b"{}", "holds no number"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "deeper than the limit of 32"),
        (b'{"a":' * 5_000 + b"1" + b"}" * 5_000, "deeper than the limit of 32"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_json_line_is_set_aside(before, line, cause, saved):
    found = read(saved(GOOD_JSON * (before // 30) + line + b"\n" + GOOD_JSON))
    (rejected,) = found.rejected
    assert (rejected.position, rejected.where) == (before, f"data.csv, line {before + 1}")
    assert cause in rejected.cause
    assert len(found.frame) == before + 30


@pytest.mark.parametrize("header", [b"", b"a,b,c\n"])
@pytest.mark.parametrize("first", [b"1.", b",,x", b"1.5,2"])
def test_a_bad_first_record_is_counted_and_not_taken_for_a_title(header, first, saved):
    found = read(saved(header + first + b"\n" + GOOD_CSV))
    assert ([item.position for item in found.rejected], found.positions[0]) == ([0], 1)


def test_a_torn_last_line_is_set_aside(saved):
    found = read(saved(GOOD_CSV + b"1."))
    assert [(item.position, item.text) for item in found.rejected] == [(30, "1.")]


@pytest.mark.parametrize(
    "content",
    [
        "a,b\nNaN,1\ninf,1\n-Infinity,1\n1,1\n",
        "".join(json.dumps({"a": a, "b": 1}) + "\n" for a in (np.nan, np.inf, -np.inf, 1)),
    ],
)
def test_nan_and_infinity_reach_the_engine_which_counts_them_as_gaps(content, saved):
    np.testing.assert_array_equal(read(saved(content)).frame.a, [np.nan, np.inf, -np.inf, 1])


def test_messages_may_all_be_bad():
    found = Read(Ingest().in_memory(b"{torn\n7\n", "messages", "jsonl", whole=False))
    assert [item.position for item in found.rejected] == [0, 1]


def zeros_in_arrow():
    table, sink = pa.table({"a": np.zeros(4_000_000)}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def long_text_in_parquet():
    sink = io.BytesIO()
    parquet.write_table(pa.table({"a": [1], "b": ["x" * 30_000_000]}), sink, compression="zstd")
    return sink.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GOOD_CSV + b"1" * (MAX_LINE_BYTES + 1), "line 31 is longer than the limit of 4 MiB"),
        (lambda: b"1," * MAX_COLUMNS + b"1\n", "8,193 columns; the limit is 8,192"),
        (lambda: b"1," * 5000 + b"1\n", "5,001 variables, and the limit is 4,096"),
        (lambda: b"".join(b'{"k%d": "x", "a": 1}\n' % key for key in range(9000)), "over 8,192 columns"),
        (lambda: b"[" * 100_000, "deeper than the limit"),
        (
            lambda: gzip.compress(GOOD_CSV) + gzip.compress(b"\n" * 20_000_000) * 500,
            "over 500 times its size",
        ),
        (zeros_in_arrow, "over 500 times its size"),
        (long_text_in_parquet, "over 500 times its size"),
    ],
    ids=["line", "columns", "variables", "keys", "depth", "gzip", "Arrow", "Parquet"],
)
def test_input_past_a_limit_is_refused_with_the_number(make, cause):
    with pytest.raises(InputError, match=cause):
        Ingest().body(make())


@pytest.mark.parametrize("limit", ["values", "bytes"])
def test_a_body_may_not_unpack_without_bound(limit, monkeypatch):
    monkeypatch.setattr(streams, f"MAX_BODY_{limit.upper()}", 100)
    with pytest.raises(InputError, match=f"over 100 {limit}"):
        Ingest().body(gzip.compress(GOOD_CSV))


@pytest.mark.parametrize(
    "option", [{"encoding": "klingon"}, {"encoding": "zip"}, {"separator": ";;"}, {"decimal": ";"}]
)
def test_a_wrong_option_is_refused(option):
    with pytest.raises(InputError):
        ReadOptions(**option)


SAMPLES = [
    plant(4).to_csv(index=False).encode(),
    plant(4).to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M").encode(),
    plant(4).to_string().encode(),
    plant(4).to_json(orient="records", lines=True, date_format="iso").encode(),
    plant(4).to_json(orient="split", date_format="iso").encode(),
    plant(4).to_parquet(),
    b"@relation r\n@attribute a numeric\n@attribute b string\n@data\n1,'x'\n2,y\n",
]
DAMAGE = st.tuples(
    st.floats(0, 1),
    st.integers(0, 30),
    st.sampled_from([*"\n\r,;\"'{}[]#\\ .:0e-\0é", "", "null", "\ufeff", "1e999"]).map(str.encode)
    | st.binary(max_size=3),
)


@given(st.sampled_from(SAMPLES), st.lists(DAMAGE, min_size=1, max_size=4))
@settings(max_examples=200)
def test_damage_never_crashes_the_reader_or_loses_count(data, damage):
    for share, removed, inserted in damage:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + removed :]
    try:
        batches = Ingest().body(data)
    except InputError:
        return
    for batch in batches:
        assert len(batch.table) + len(batch.rejected) == batch.stop - batch.start
        assert all((item.cause + item.text).encode() for item in batch.rejected)
