"""Tables as loggers and spreadsheets write them: preambles, ragged rows and workbooks."""

import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import InputError
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest
from tests.support.records import ARFF_HEAD, Read, assert_is_plant, plant, read

FRAME = plant()[["time", "flow", "count"]]
RECORDS = FRAME.to_csv(index=False, header=False).splitlines()


def assert_is_frame(found, names=("time", "flow", "count")):
    assert (found.rejected, found.roles.time, found.roles.variables) == ([], names[0], names[1:])
    np.testing.assert_array_equal(found.frame[list(names[1:])], FRAME[list(names[1:])])


ENDINGS = {
    "a last column that few records have": (",comment", lambda row: ",checked" * (row % 20 == 0)),
    "a last column that no record has": (",comment", lambda row: ""),
    "a last column that few records lack": (",comment", lambda row: ",ok" * (row % 25 != 7)),
    "several last columns": (",Attached,Stopped,End", lambda row: ",,,Logged" * (row == 59)),
    "a quoted last column": (",comment", lambda row: ',"one,\ntwo"' * (row % 20 == 0)),
    "extra commas": ("", lambda row: ",,,,"),
    "extra commas here and there": ("", lambda row: "," * (row % 4)),
    "extra commas in the header": (",,,", lambda row: ""),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_rows_may_be_shorter_or_longer_than_the_header(ending, saved):
    names, end = ENDINGS[ending]
    lines = [f"time,flow,count{names}", *(line + end(row) for row, line in enumerate(RECORDS))]
    assert_is_frame(read(saved("\n".join(lines))))


def test_a_date_under_two_names_does_not_shift_the_columns(saved):
    with pytest.raises(InputError, match="4 names, but the records have 3"):
        read(saved("\n".join(["date,time,flow,count", *RECORDS])))


PREAMBLES = {
    "Campbell": '"TOA5","mast","CR1000"\n"time","flow","count"\n"TS","m/s",""\n"","Avg","Smp"',
    "settings with numbers": "Source,Latitude,Elevation\nModel,39.7,1820\ntime,flow,count",
    "words apart": "Operator,Site,Rig\nAda,North,B\n\ntime,flow,count",
    "padded": "Logger,,\nInterval,60,s\n,,\n[Data],,\ntime,flow,count",
    "field widths": "# Survey\n#\ntime,flow,count\n20d,14n,10s",
}


@pytest.mark.parametrize("preamble", PREAMBLES)
def test_a_logger_s_preamble_is_skipped(preamble, saved):
    assert_is_frame(read(saved("\n".join([PREAMBLES[preamble], *RECORDS]))))


def test_settings_as_wide_as_the_table_are_no_records(saved):
    text = "Serial,1234\nInterval,60\nUnit,mV\n" + FRAME[["time", "flow"]].to_csv(index=False)
    assert_is_frame(read(saved(text)), ("time", "flow"))


def test_settings_that_are_wider_than_the_table_are_not_its_header(saved):
    head = "Source,City,Latitude,Zone,Units\nNSRDB,-,40.5,-7,w/m2\nflow,count,,,\n"
    found = read(
        saved(head + FRAME[["flow", "count"]].assign(a="", b="", c="").to_csv(header=False, index=False))
    )
    assert (found.rejected, found.roles.variables, len(found.frame)) == ([], ("flow", "count"), 60)


def test_a_header_of_numbers_is_known_by_its_name_for_the_time(saved):
    assert read(saved("\n".join(["time,400.5,410", *RECORDS]))).roles.variables == ("400.5", "410")


def test_labview_s_measurement_file(saved):
    head = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
    head += "Samples\t60\t60\t\nX0\t0.0\t0.0\t\n***End_of_Header***\t\t\t\nX_Value\tflow\tcount\tComment\n"
    found = read(saved(head + FRAME[["flow", "count"]].to_csv(sep="\t", header=False)))
    assert (found.rejected, found.roles.variables) == ([], ("X_Value", "flow", "count"))
    assert found.frame.flow.tolist() == FRAME.flow.tolist()


def test_a_row_of_totals_is_no_record(saved):
    found = read(saved("pump,flow\n" + "A,1\nB,2\n" * 9 + "Totals,27\n"))
    assert (found.frame.flow.max(), [item.position for item in found.rejected]) == (2, [18])
    assert read(saved("pump,flow\n" + "A,1\nTotal,2\n" * 9)).rejected == []


def test_numbers_in_hex_set_no_record_aside(saved):
    found = read(saved("a,code,hash\n" + "1,443,0xab\n" * 1500 + "2,0x05dc,0xcd\n" + "3,80,0xef\n" * 50))
    assert (found.rejected, found.roles.variables, found.frame.code[1500]) == ([], ("a", "code"), 1500)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def rows_of(frame):
    return [list(frame), *frame.astype(object).to_numpy().tolist()]


def test_a_workbook_s_longest_sheet_is_read_below_its_title(saved):
    data = [["Plant 3"], [], *([None, *row] for row in rows_of(plant()))]
    path = saved(workbook(Notes=[["Read me"]], Data=data, Empty=[], Short=rows_of(plant(9))), "book")
    reader = Reader([path])
    assert_is_plant(Read(list(reader)), plant())
    assert 'Read the sheet "Data"' in reader.notices[0]
    assert_is_plant(read(path, sheet="Short", decimal=","), plant(9))
    with pytest.raises(InputError, match='"Notes", "Data", "Empty", "Short"'):
        read(path, sheet="Other")


def test_a_workbook_with_one_far_cell_is_refused_before_it_fills_the_memory(saved):
    book, path = openpyxl.Workbook(), saved(b"", "far.xlsx")
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="64,000,000 cells"):
        read(path)


def feather(frame):
    frame.to_feather(file := io.BytesIO())
    return file.getvalue()


WRITERS = [
    lambda frame: frame.to_csv(index=False),
    lambda frame: frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    lambda frame: "Rig 4\n\n" + frame.to_csv(sep="\t", lineterminator="\r\n"),
    lambda frame: frame.to_json(orient="records", lines=True, date_format="iso"),
    lambda frame: frame.to_json(orient="records", date_format="iso"),
    lambda frame: ARFF_HEAD + frame.to_csv(index=False, header=False, quotechar="'"),
    lambda frame: frame.to_parquet(index=False),
    lambda frame: workbook(Data=rows_of(frame)),
    feather,
]


@given(
    st.integers(0, 999),
    st.lists(st.tuples(st.sampled_from(WRITERS), st.integers(10, 40), st.booleans()), min_size=1, max_size=3),
)
@settings(max_examples=40)
def test_a_table_in_parts_of_any_format_either_way_round_reads_back_the_same(seed, parts):
    frame, ingest, batches, start = plant(sum(size for _, size, _ in parts), seed), Ingest(), [], 0
    for write, size, backward in parts:
        written = write(frame[start : start + size][:: -1 if backward else 1].reset_index(drop=True))
        batches += ingest.body(written.encode() if isinstance(written, str) else written)
        start += size
    assert_is_plant(Read(batches), frame)
