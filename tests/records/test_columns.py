"""Each column gets its role, and keeps it however the input is cut."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import InputError
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.formats import inputs, kdd99
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest
from anabranch_service.processing.grouping import join, records_of
from tests.support.records import Read, assert_is_plant, plant, read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 4096)


def test_the_notice_says_what_is_used_and_what_is_not(saved):
    path = saved(plant().assign(spare=None).to_csv())
    reader = Reader([path], ReadOptions(label="OK", ignore=("count",)))
    list(reader)
    assert reader.columns.notice().splitlines() == [
        'Using 2 variables: "flow", "pressure in".',
        'Not "Unnamed: 0": the file\'s row index.',
        'Not "time": the records\' time.',
        'Not "count": ignored as asked.',
        'Not "state": text, shown with the records.',
        'Not "ok": the label, scored against and never learnt from.',
        'Not "spare": holds no values.',
    ]


@pytest.mark.parametrize("option", [{"label": "lable"}, {"time": "lable"}, {"ignore": ("lable",)}])
def test_an_option_that_names_no_column_is_refused(option, saved):
    with pytest.raises(InputError, match=r'"lable", but the columns are "a", "label"'):
        read(saved("a,label\n1,2\n"), **option)


def test_kdd99_gets_its_names_and_label(saved):
    path = saved(",".join(["0", "tcp", "http", "SF", *["1"] * 37, "normal."]) + "\n")
    named, bare = read(path, format="kdd99"), read(path, label="41")
    assert list(named.frame) == list(kdd99.NAMES)
    assert (named.roles.label, bare.roles.label) == ("label", "41")
    assert len(named.roles.variables) == len(bare.roles.variables) == 38


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("separator", "late"), [(",", "2.5"), (";", "2,5")])
def test_whole_numbers_may_turn_to_decimals(separator, late, saved):
    found = read(saved(f"a{separator}b\n" + f"1{separator}7\n" * 5000 + f"{late}{separator}7\n"))
    assert found.frame.a.tolist() == [1] * 5000 + [2.5]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("gap", ["", "NaN", "n/a"])
def test_a_column_that_starts_empty_becomes_a_variable(gap, saved):
    found = read(saved("a,b\n" + f"1,{gap}\n" * 3000 + "1,2.5\n" * 10))
    assert found.frame.b.dropna().tolist() == [2.5] * 10


def test_gaps_have_many_spellings(saved):
    gaps = ["", "NA", "n/a", "N/A", "NaN", "null", "None", "?", "-", "#N/A", "#DIV/0!", " ", "-999.0", "Bad"]
    found = read(saved("a,b\n1,1\n" + "".join(f"{gap},1\n" for gap in gaps)), missing=("-999", "bad"))
    assert found.rejected == []
    assert found.frame.a.isna().tolist() == [False] + [True] * len(gaps)


def test_codes_that_are_often_numbers_are_text_and_cost_no_record(saved):
    found = read(saved("a,code\n" + "".join(f"1,{row if row % 4 else f'A/{row}'}\n" for row in range(100))))
    assert (len(found.frame), found.roles.variables) == (100, ("a",))
    assert 'numbers mixed with text such as "A/0"' in found.roles.left_out["code"]


@pytest.mark.usefixtures("small_blocks")
def test_numbers_after_a_long_run_of_text_are_not_passed_over_silently(saved):
    found = read(saved("a,b\n" + "1,Offline\n" * 2000 + "1,2.5\n" * 100))
    assert '"Offline". If that text marks a gap, pass it to --missing' in found.roles.left_out["b"]


def test_numbers_with_units_are_not_passed_over_silently(saved):
    assert (
        '"8.5 kg", which is not a plain number' in read(saved("a,b\n1,8.5 kg\n2,9 kg\n")).roles.left_out["b"]
    )


def test_json_keys_are_matched_by_name_as_they_come_and_go(saved):
    records = [
        {"a": 1, "n": {"b": 2}},
        {"n": {"b": 3}, "a": 4},
        {"a": 5},
        {"a": 6, "c": [7, 8], "tags": ["x", "y"]},
    ]
    found = read(saved("\n".join(map(json.dumps, records))))
    assert list(found.frame) == ["a", "n.b", "c.0", "c.1", "tags"]
    assert found.frame.fillna({"n.b": -1})["n.b"].tolist() == [2, 3, -1, -1]
    assert found.frame.tags[3] == "x, y"


def test_several_files_are_one_stream(saved):
    frame = plant()
    paths = [
        saved(frame[:20].to_csv(index=False), "a.csv"),
        saved(frame[20:30].to_csv(index=False, header=False), "b.csv"),
        saved("", "c.csv"),
        saved(frame[30:45][frame.columns[::-1]].to_csv(index=False, sep=";", decimal=","), "d.csv"),
        saved(frame[45:].to_parquet(index=False), "e.parquet"),
    ]
    found = read(*paths)
    assert_is_plant(found, frame)
    assert found.positions == list(range(60))


def test_a_river_dataset_is_a_source():
    found = read("river:Phishing")
    assert (len(found.frame), len(found.roles.variables), found.roles.label) == (1250, 9, "target")
    assert read("river:WaterFlow:50").roles.variables == ("target",)
    assert read("river:RandomRBF:50").frame.equals(read("river:synth.RandomRBF:60").frame[:50])
    with pytest.raises(InputError, match=r'no dataset "Shutle".*Shuttle'):
        read("river:Shutle")


def test_looking_ahead_counts_a_short_file_and_loses_nothing(saved):
    reader = Reader([saved(plant(500).to_csv(index=False))])
    assert reader.count_ahead() == 500
    assert_is_plant(Read(list(reader)), plant(500))
    assert reader.progress == 1


def in_bodies(bodies, content_type, **config):
    """As the service reads them: it keeps nothing between two but the stored columns."""
    batches, stored = [], None
    for body in bodies:
        ingest = Ingest(ReadOptions(**config), stored)
        batches += ingest.body(body, content_type)
        stored = ingest.stored()
    return Read(batches)


@pytest.mark.parametrize("size", [1, 7, 60])
@pytest.mark.parametrize("form", ["csv", "csv with one header", "jsonl"])
def test_bodies_of_any_size_read_as_the_file_does(form, size):
    frame = plant()
    parts = [frame[start : start + size] for start in range(0, len(frame), size)]
    if form == "jsonl":
        bodies = [part.to_json(orient="records", lines=True, date_format="iso") for part in parts]
    else:
        bodies = [part.to_csv(index=False, header=form == "csv" or part is parts[0]) for part in parts]
    assert_is_plant(in_bodies(map(str.encode, bodies), None), frame)


@pytest.mark.parametrize("size", [1, 50, 777])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_read_wherever_it_is_cut(size, indent, saved, monkeypatch):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", size)
    records = [
        {"a": row * 1.5, "in": {"a": np.nan if row == 30 else -row}, "note": '}, {"a": é'}
        for row in range(60)
    ]
    found = read(saved(json.dumps(records, indent=indent, ensure_ascii=False)))
    pd.testing.assert_frame_equal(found.frame, pd.json_normalize(records), check_like=True, check_dtype=False)


def test_a_very_wide_file_comes_whole_in_few_batches(saved):
    values = np.arange(1e9, 1e9 + 700_000).reshape(700, 1000)
    found = read(saved("".join(",".join(map(str, row)) + "\n" for row in values.tolist())))
    np.testing.assert_array_equal(found.frame, values)
    assert len(found.batches) == 1


def outcome_of(found):
    """What a stream gets of each record, with the role that each cell came in."""
    records = [
        {name: cell for name, cell in record.items() if cell is not None and cell == cell}
        for batch in found.batches
        for record in batch.table.to_pylist()
    ]
    return records, [item.cause for item in found.rejected], found.roles.variables


def lines_of(cells):
    return [b'{"a": %d, "b": %s}\n' % (row, json.dumps(cell).encode()) for row, cell in enumerate(cells)]


def test_280_records_with_a_mixed_column_are_all_taken_in_one_request_or_singly():
    lines = lines_of([*range(50), *["OFF"] * 230])
    together, singly = (outcome_of(in_bodies(bodies, None)) for bodies in ([b"".join(lines)], lines))
    assert together == singly
    assert (len(singly[0]), singly[1:]) == (280, ([], ("a",)))


@given(
    st.sampled_from([0, 990]),
    st.lists(st.tuples(st.sampled_from([1.5, None, "Bad", "A1", "B2"]), st.sampled_from([1, 2, 25, 110]))),
    st.sets(st.integers(1, 400), max_size=6),
)
@settings(max_examples=40)
def test_where_requests_are_cut_changes_nothing(clean, runs, cuts):
    lines = lines_of([*[2.5] * clean, *(cell for cell, count in runs for _ in range(count)), 2.5])
    edges = sorted({0, len(lines), *(min(clean + cut, len(lines)) for cut in cuts)})

    def outcome(edges):
        ingest = Ingest()
        bodies = (b"".join(lines[start:stop]) for start, stop in pairwise(edges))
        return outcome_of(Read([each for body in bodies for each in ingest.in_memory(body, "", whole=False)]))

    assert outcome(edges) == outcome([0, len(lines)])


def test_a_column_that_turns_to_text_costs_no_record_and_is_named(saved):
    found = read(saved("a,recipe\n" + "1,1.2\n" * 2000 + "2,1.2.1\n" * 4000))
    assert (len(found.positions), found.rejected) == (6000, [])
    assert found.roles.variables == ("a",)
    assert found.roles.left_out["recipe"] == 'numbers at first, but now text such as "1.2.1"'
    assert read(saved("a,firmware\n1,10.5\n")).roles.left_out == {"firmware": "a version, shown as text"}


def test_a_group_drops_a_column_that_came_as_numbers_and_proved_to_be_text():
    batches = Ingest().body(b"".join(lines_of([1, 2, *(f"A{row}" for row in range(30))])))
    group = join([records_of(each.table, each.roles, each.record_positions(), None) for each in batches])
    assert (len(batches), group.variables, group.values.tolist()) == (2, ("a",), [list(range(32))])


def test_a_sensor_that_writes_words_for_a_while_has_gaps_and_comes_back(saved):
    reader = Reader([saved("a,b\n" + "1,2\n" * 1500 + "1,I/O Timeout\n" * 300 + "1,3\n" * 200)])
    records, causes, variables = outcome_of(Read(list(reader)))
    assert ([record["b"] for record in records[1800:]], causes, variables) == ([3] * 200, [], ("a", "b"))
    assert '"b" holds text such as "I/O Timeout" among its numbers, read as gaps.' in reader.news()


def test_roles_that_the_first_format_stored_still_load():
    stored = (
        b'{"options":{"label":null,"ignore":[],"time":null,"missing":[],"format":null,"encoding":null,'
        b'"separator":null,"header":null,"decimal":null,"date_order":null},"known":{"a":{"role":"variable",'
        b'"reason":"","notation":null,"seen":1000,"numbers":1000,"strays":[],"dressed":false},"code":{"role":'
        b'"text","reason":"text, shown with the records","notation":null,"seen":1000,"numbers":0,'
        b'"strays":["x"],"dressed":false}},"header":["a","code"],"separator":",",'
        b'"decimal":null,"lenient":true}'
    )
    assert Ingest(stored=stored).body(b"1,2\n")[0].table.to_pylist() == [{"a": 1, "code": "2"}]


def test_a_body_is_read_in_its_charset():
    body = plant().to_csv(index=False).encode("cp1252")
    assert_is_plant(in_bodies([body], "text/csv; charset=windows-1252"), plant())


def test_a_label_is_spelt_alike_on_the_fast_and_the_slow_path():
    good = b'{"a": 1, "y": true}\n{"a": 2, "y": null}\n'
    found = in_bodies([good, good, good + b"{torn\n"], "application/x-ndjson", label="y")
    assert found.frame.y.fillna("none").tolist() == ["true", "none"] * 3


LINES = st.sampled_from(
    [
        "1,2,x",
        '3.5,,"y,z"',
        '4,5,"two\nlines"',
        "",
        ",,",
        "6",
        "7,8,9,10",
        "oops,1,x",
        '1,2,"torn',
        "NA,2,é",
        "# note",
    ]
)


@given(st.lists(LINES, max_size=30), st.integers(1, 60), st.sampled_from(["\n", "\r\n"]))
@settings(max_examples=60)
def test_where_blocks_are_cut_changes_nothing(lines, size, ending):
    data = "\n".join(["a,b,c", *["1,2,x"] * 40, *lines, ""]).replace("\n", ending).encode()

    def outcome():
        found = Read(Ingest().body(data))
        return found.frame, found.positions, [(item.position, item.where) for item in found.rejected]

    whole = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "BLOCK_BYTES", 150 + size)
        cut = outcome()
    pd.testing.assert_frame_equal(cut[0], whole[0])
    assert cut[1:] == whole[1:]
    assert sorted(whole[1] + [position for position, _ in whole[2]]) == list(
        np.arange(len(whole[1]) + len(whole[2]))
    )
