"""The fuzzer's first cases, and inputs like those with which it found faults."""

import pytest

from anabranch import InputError
from anabranch.fields import vector_field
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.ingest.messages import MessageDecoder
from anabranch_connectors.ingest.streams import Ingest
from testbed import fuzzing
from testbed.field_samples import wrf


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_damaged_input_is_read_or_refused_in_words(parser):
    assert fuzzing.fuzz(parser, cases=30).faults == {}


def test_the_fuzzer_reports_the_first_case_of_a_traceback(monkeypatch):
    monkeypatch.setitem(fuzzing.PARSERS, "faulty", lambda random: [][0])
    run = fuzzing.fuzz("faulty", cases=3, first_case=7)
    assert (run.cases, list(run.faults.values())) == (3, [7])


def test_a_topic_may_start_with_a_message_that_is_no_json_beside_one_of_many_records():
    decoded = MessageDecoder(TopicSource(topic="t"), Ingest()).decode([b"?", b'[{"a":1},{"a":2}]'])
    assert [value for batch in decoded.batches for value in batch.table["a"].to_pylist()] == [1, 2]
    assert decoded.messages.tolist() == [0, 1, 1]


def test_lines_of_a_message_that_open_a_quotation_are_set_aside_one_by_one():
    message = b'1,"a"\n2,5" pipe\n' + b'",0\n' * 15_000 + b'3,"b ""c"""\n'
    decoded = MessageDecoder(TopicSource(topic="t", format="csv"), Ingest()).decode([b"0,z", message])
    assert [value for batch in decoded.batches for value in batch.table["0"].to_pylist()] == [0, 1, 2, 3]
    causes = [item.cause for batch in decoded.batches for item in batch.rejected]
    assert causes == ["it opens a quotation that is never closed."] * 15_000


def test_a_very_long_cell_says_nothing_of_the_decimal_mark():
    rows = [f"{row};{row},5" for row in range(50)]
    rows[25] = f"25;0{'va' * 200_000}.5"
    *_, batch = Ingest().body("\n".join(["a;b", *rows]).encode())
    assert batch.table["b"][-1].as_py() == 49.5


def test_an_escaped_separator_does_not_make_a_short_row_whole():
    (batch,) = Ingest().body(b"@relation r\n@attribute a real\n@attribute b string\n@data\n1,x\n2\\,y\n3,z\n")
    assert batch.table["a"].to_pylist() == [1, 3]
    assert [item.cause for item in batch.rejected] == ["it has 1 field, but the table has 2."]


@pytest.mark.parametrize("key", ["DX", "MAP_PROJ", "TRUELAT1"])
@pytest.mark.parametrize("value", ["30 km", [1.0, 2.0]], ids=["text", "list"])
def test_an_attribute_that_must_be_a_number_is_named(key, value):
    with pytest.raises(InputError, match=f"attribute {key} is"):
        vector_field(wrf().assign_attrs({key: value}))


def test_a_grid_spacing_next_to_zero_is_read_or_refused_in_words():
    assert fuzzing.fuzz("Units and other attributes", first_case=15_004, cases=1).faults == {}
