"""One table, saved as people and programs save it, always reads the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from anabranch import InputError
from anabranch_connectors.ingest.reader import Reader
from tests.support.records import ARFF_HEAD, assert_is_plant, plant, read

FRAME = plant()


def as_csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, **options})


def spelt(spell, **options):
    numbers = ("flow", "pressure in", "count")
    return as_csv(FRAME.assign(**{name: FRAME[name].map(spell) for name in numbers}), **options)


def each_line(change, text=None):
    return "".join(change(line) + "\n" for line in (text or as_csv()).splitlines())


def below_header(inserted):
    return as_csv().replace("\n", f"\n{inserted}\n", 1)


def zipped(data, names=("data.csv",)):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for name in names:
            files.writestr(name, data)
    return archive.getvalue()


def arrow_bytes(open_writer, **options):
    table, sink = pa.Table.from_pandas(FRAME), io.BytesIO()
    with open_writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=7)
    return sink.getvalue()


def by_polars(write):
    sink = io.BytesIO()
    write(pl.from_pandas(FRAME).with_columns(pl.col("state").cast(pl.Categorical)), sink)
    return sink.getvalue()


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


RECORDS = json.loads(FRAME.to_json(orient="records", date_format="iso"))

FORMS = {
    "clean": as_csv(),
    "tabs": as_csv(sep="\t"),
    "bars": as_csv(sep="|"),
    "semicolons": as_csv(sep=";"),
    "decimal commas": as_csv(sep=";", decimal=","),
    "decimal commas with tabs": as_csv(sep="\t", decimal=","),
    "quoted decimal commas": as_csv(decimal=","),
    "thousands commas": spelt("{:,}".format),
    "thousands points": spelt(european, sep=";"),
    "thousands spaces": spelt(lambda number: european(number).replace(".", "\N{NO-BREAK SPACE}"), sep=";"),
    "exponents": spelt("{:.8E}".format),
    "typographic minus": spelt(lambda number: str(number).replace("-", "\N{MINUS SIGN}")),
    "accountants' minus": spelt(lambda number: f"({-number})" if number < 0 else str(number)),
    "Fortran exponents": spelt(lambda number: f"{number:.8E}".replace("E", "D")),
    "single quotes": spelt("'{}'".format),
    "three decimals with semicolons": as_csv(sep=";", float_format="%.3f"),
    "percent signs": spelt("{}%".format),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces after commas": as_csv().replace(",", ", "),
    "aligned with spaces": FRAME.to_string(index=False, col_space=14),
    "aligned, with an index": FRAME.to_string(col_space=14),
    "aligned, date and time named apart": FRAME.to_string(index=False, col_space=14).replace(
        "      time", "time  hour", 1
    ),
    "header aligned with tabs": as_csv(sep="\t").replace("\t", "\t\t", 5),
    "addresses": as_csv(FRAME.assign(host="192.168.100.200", version="1.2.10")),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r"),
    "no last line end": as_csv().rstrip(),
    "UTF-8 mark": as_csv().encode("utf-8-sig"),
    "UTF-16": as_csv(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "title": "Plant 3, line 2\n\n" + as_csv(),
    "padded title": "Plant 3,,,,,\nRate,100,,,,\n,,,,,\n" + as_csv(),
    "title over semicolons": "Plant 3, line 2\nExported: today\n" + as_csv(sep=";", decimal=","),
    "many comments": "# made in 2024, at 10 a.m.\n" * 300 + as_csv(),
    "commented header": "# " + as_csv(),
    "separator line": "sep=;\n" + as_csv(sep=";"),
    "group names": ",Inlet,Inlet,Other,,\n" + as_csv(),
    "units": below_header("UTC,m3/h,kPa,-,,"),
    "empty rows": each_line(lambda line: f"{line}\n\n,,,,,\n  "),
    "empty columns": each_line(lambda line: f",{line},,"),
    "comma after each record": as_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "index column": as_csv(index=True),
    "index column, as R writes it": as_csv(index=True, index_label=False),
    "columns reversed": as_csv(FRAME[FRAME.columns[::-1]]),
    "line breaks in a text": as_csv(FRAME.assign(note='one,\n"two"\n')),
    "ids that look like comments": as_csv(FRAME.set_index("#" + FRAME.index.astype(str) + "a"), index=True),
    "dates, day first": as_csv(date_format="%d/%m/%Y %H:%M"),
    "dates, month first": as_csv(date_format="%-m/%-d/%Y %-I:%M:%S %p"),
    "dates with short years": as_csv(date_format="%-m/%-d/%y %-H:%M"),
    "dates with points": as_csv(date_format="%d.%m.%Y %H:%M:%S"),
    "dates with names": as_csv(date_format="%d %b %Y %H:%M"),
    "dates with slashes": as_csv(date_format="%Y/%m/%d %H:%M:%S"),
    "dates with a zone": as_csv(
        FRAME.assign(time=FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    ),
    "epoch seconds": as_csv(FRAME.assign(time=FRAME.time.dt.as_unit("s").astype(int))),
    "epoch milliseconds": as_csv(FRAME.assign(time=FRAME.time.dt.as_unit("ms").astype(int))),
    "date and time apart": as_csv(FRAME.assign(time=FRAME.time.dt.date, local_time=FRAME.time.dt.time)),
    "gzip": gzip.compress(as_csv().encode()),
    "gzip in two members": gzip.compress(as_csv()[:99].encode()) + gzip.compress(as_csv()[99:].encode()),
    "bzip2": bz2.compress(as_csv().encode()),
    "xz": lzma.compress(as_csv().encode()),
    "zstd": pa.compress(as_csv().encode(), "zstd", asbytes=True),
    "lz4": pa.compress(as_csv().encode(), "lz4", asbytes=True),
    "zip": zipped(as_csv()),
    "ARFF": ARFF_HEAD + as_csv(header=False, quotechar="'", quoting=csv.QUOTE_NONNUMERIC),
    "JSON Lines": FRAME.to_json(orient="records", lines=True, date_format="iso"),
    "JSON Lines, CRLF and a mark": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "JSON Lines of strings": "\n".join(
        json.dumps({key: str(value) for key, value in row.items()}) for row in RECORDS
    ),
    "JSON array": json.dumps(RECORDS),
    "JSON array, indented": json.dumps(RECORDS, indent=2),
    "JSON objects, indented": "\n".join(json.dumps(row, indent=2) for row in RECORDS),
    "JSON under a key": json.dumps({"count": 60, "data": RECORDS}) + "\n",
    "JSON lists by column": json.dumps({key: [row[key] for row in RECORDS] for key in RECORDS[0]}),
    **{
        f"JSON by {orient}": FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split", "table")
    },
    "Parquet": FRAME.to_parquet(),
    "Parquet, in gzip": gzip.compress(FRAME.to_parquet()),
    "Parquet from polars": by_polars(pl.DataFrame.write_parquet),
    "Arrow from polars": by_polars(pl.DataFrame.write_ipc),
    "Arrow file": arrow_bytes(pa.ipc.new_file, compression="zstd"),
    "Arrow stream": arrow_bytes(pa.ipc.new_stream),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_table(form, saved):
    ignore = ("index",) if form == "JSON by table" else ()
    assert_is_plant(read(saved(FORMS[form], "data"), ignore=ignore), FRAME)


@pytest.mark.parametrize(
    ("separator", "decimal"), [(",", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]
)
@pytest.mark.parametrize("title", ["", "Measurements\n\n", "Run 3; a, b, c, d, e; f; g; h\n", "# x y\n"])
def test_a_table_with_no_header_keeps_its_first_record(separator, decimal, title, saved):
    numbers = FRAME[["flow", "pressure in", "count"]]
    found = read(saved(title + as_csv(numbers, header=False, sep=separator, decimal=decimal)))
    assert found.roles.variables == ("0", "1", "2")
    np.testing.assert_array_equal(found.frame, numbers)


@pytest.mark.parametrize("index", [False, True])
def test_the_numbered_header_that_pandas_writes_is_no_record(index, saved):
    values = FRAME[["flow", "pressure in"]].to_numpy()
    np.testing.assert_array_equal(read(saved(pd.DataFrame(values).to_csv(index=index))).frame, values)


def test_a_wide_table_with_a_footer_keeps_its_separator(saved):
    values = np.random.default_rng(0).normal(size=(10, 300))
    found = read(
        saved(as_csv(pd.DataFrame(values).add_prefix("v"), sep=";", decimal=",") + "End of export\n")
    )
    np.testing.assert_array_equal(found.frame, values)
    assert [item.text for item in found.rejected] == ["End of export"]


def test_an_option_says_whether_a_line_of_numbers_is_the_header(saved):
    path = saved("400,410,420\n1,2,3\n4,5,6\n")
    assert len(read(path).frame) == 3
    assert read(path, header=True).roles.variables == ("400", "410", "420")


def test_a_skipped_title_is_named(saved):
    reader = Reader([saved(FORMS["title"])])
    list(reader)
    assert reader.notices == ['Skipped line 1, which is not a record or the header: "Plant 3, line 2".']


def test_an_encoding_that_cannot_be_known_takes_an_option(saved):
    path = saved(as_csv().encode("cp1252"))
    with pytest.raises(InputError, match=r"line \d+ is not UTF-8.*--encoding"):
        read(path)
    assert_is_plant(read(path, encoding="cp1252"), FRAME)


def test_a_comma_that_could_be_either_mark_takes_an_option(saved):
    path = saved("a\tb\n1,234\t5\n12\t6\n")
    with pytest.raises(InputError, match=r'column "a" holds "1,234".*--decimal'):
        read(path)
    assert read(path, decimal=".").frame.a.tolist() == [1234, 12]
    assert read(path, decimal=",").frame.a.tolist() == [1.234, 12]


def test_a_lone_column_of_decimal_commas_is_not_cut_in_two(saved):
    path = saved("flow\n1,5\n2,25\n3,5\n4,75\n")
    with pytest.raises(InputError, match="--separator"):
        read(path)
    assert read(path, separator=";").frame.flow.tolist() == [1.5, 2.25, 3.5, 4.75]


def test_a_date_that_could_be_either_way_round_is_not_guessed(saved):
    path = saved("when,flow\n01/02/2024 10:00,1\n01/02/2024 11:00,2\n")
    assert read(path).roles.time is None
    assert "--date-order" in read(path).roles.left_out["when"]
    with pytest.raises(InputError, match="--date-order"):
        read(path, time="when")
    assert read(path, date_order="dmy").frame.when[0] == pd.Timestamp("2024-02-01 10:00").timestamp()
    assert read(path, date_order="mdy").frame.when[0] == pd.Timestamp("2024-01-02 10:00").timestamp()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped("a\n1\n", ["a.csv", "b.csv"]), "archive of 2 files"),
        (zipped("", ["[Content_Types].xml"]), "not a whole workbook"),
    ],
)
def test_an_archive_that_is_not_one_table_is_explained(content, cause, saved):
    with pytest.raises(InputError, match=cause):
        read(saved(content))
