"""Times, in the forms that loggers, servers and spreadsheets write."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import InputError
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.formats import inputs
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest
from tests.support.records import Read, read

LOCAL = pd.date_range("2021-04-08 21:00", periods=60, freq="12h")


def seconds(times):
    return ((times - pd.Timestamp(0, tz=times.tz)) / pd.Timedelta("1s")).tolist()


def table(header, form, times=LOCAL):
    return f"{header},flow\n" + "".join(f"{time:{form}},{row}.5\n" for row, time in enumerate(times))


def times_of(found):
    assert (found.rejected, found.roles.variables) == ([], ("flow",))
    return found.frame[found.roles.time].tolist()


FORMS = [
    ("time", "%y.%m.%d %H:%M:%S", 0),
    ("time", "%y-%m-%d %H:%M", 0),
    ("time", "%d/%m/%y %H:%M", 0),
    ("time", "%m/%d/%y %I:%M:%S %p", 0),
    ("time", "%d-%b-%y %H:%M:%S", 0),
    ("time", "%d. %m. %Y %H.%M", 0),
    ("time", "%Y-%m-%d_%H-%M-%S", 0),
    ("time", "%Y年%m月%d日 %H:%M", 0),
    ("time", "%a %b %e %H:%M:%S %Y", 0),
    ("time", '"%b %-d, %Y @ %H:%M:%S.000"', 0),
    ("time", '"%A, %B %-d, %Y at %-I:%M %p"', 0),
    ("time", '"%Y-%m-%d %H:%M:%S,000"', 0),
    ("TIMESTAMP", "%Y%m%d%H%M", 0),
    ("MESS_DATUM", "%Y%m%d%H", 0),
    ("time", "%Y%m%d%H%M%S", 0),
    ("when", "%Y%m%d_%H%M%S", 0),
    ("when", "%Y%m%dT%H%M%SZ", 0),
    ("time", "%Y-%m-%d %H:%M:%S CEST", 2),
    ("time", "%Y-%m-%d %H:%M:%S +0200 CEST", 2),
    ("time", "%Y-%m-%d %H:%M:%S Europe/Berlin", 2),
    ("time", "%Y-%m-%dT%H:%M+05:30[Asia/Kolkata]", 5.5),
    ("time", "%d/%b/%Y:%H:%M:%S +0200", 2),
    ("time", "[%d/%b/%Y:%H:%M:%S -0700]", -7),
    ("time", '"%a, %d %b %Y %H:%M:%S GMT"', 0),
    ("time", "%a %b %d %H:%M:%S PDT %Y", -7),
    ("time", "%a %b %d %Y %H:%M:%S GMT+0200 (Central European Summer Time)", 2),
    ('"Date Time, GMT-07:00"', "%m/%d/%y %I:%M:%S %p", -7),
    ("Time (UTC+2)", "%F %T", 2),
    ("Time (America/New_York)", "%F %T", -4),
    ("time_cet", "%F %T", 1),
    ("(PDH-CSV 4.0) (India Standard Time)(-330)", "%m/%d/%Y %T.000", 5.5),
    ("Time zone: UTC-3\ntime", "%F %T", -3),
    ("datetime,tz_cd", "%F %H:%M,EDT", -4),
    ("DATE (MM/DD/YYYY),MST", "%m/%d/%Y,%H:%M", -7),
    ("year,month,day,hour,minute", "%Y,%-m,%-d,%-H,%-M", 0),
    ("YY,MM,DD,hh,mm", "%y,%m,%d,%H,%M", 0),
    ("Day,Month,Year,Time", "%d,%b,%Y,%T", 0),
    ("Year,DOY,hhmm", "%Y,%j,%H%M", 0),
    ("Year,DOY,MST", "%Y,%j,%-H%M", -7),
    ("date,time", "%F,%H%M", 0),
    ("time(UTC)", "%Y%m%d:%H%M", 0),
    ("period", "%FT%T.0/2030-01-01T00:00:00.0", 0),
    ("YYYYMMDD,HH", "%Y%m%d,%H", 0),
    ("dteday,hr", "%F,%-H", 0),
    ("time,year,month,day,hour", "%F %T,%Y,%m,%d,%H", 0),
]


@pytest.mark.parametrize(("header", "form", "hours"), FORMS)
def test_a_written_form_gives_the_time(header, form, hours, saved):
    assert times_of(read(saved(table(header, form)))) == seconds(LOCAL - pd.Timedelta(hours=hours))


@given(st.sampled_from(FORMS), st.integers(0, 12_000), st.sampled_from([5, 13, 31]), st.booleans())
@settings(max_examples=80)
def test_any_span_in_any_form_either_way_round_is_read_right_or_asked_about(written, day, step, backward):
    header, form, hours = written
    if "/" in header + form and any(place in header + form for place in ("Berlin", "York")):
        header, form, hours = FORMS[0]
    times = pd.date_range(pd.Timestamp("1995-01-01") + pd.Timedelta(days=day), periods=40, freq=f"{step}h")
    found = Read(Ingest().body(table(header, form, times[:: -1 if backward else 1]).encode()))
    if found.roles.time is None:
        assert "--date-order" in found.roles.left_out["time"]
    else:
        assert times_of(found) == seconds(times - pd.Timedelta(hours=hours))


def test_the_order_that_makes_times_steady_is_taken(saved):
    times = pd.date_range("2022-01-02", periods=200, freq="15min")
    for form in ("%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M"):
        assert times_of(read(saved(table("time", form, times)))) == seconds(times)


@pytest.mark.parametrize("step", ["1min", "1D"])
def test_dates_that_are_steady_in_two_orders_are_asked_about(step, saved):
    times = pd.date_range("2021-04-01", periods=25, freq=step)
    path = saved(table("time", "%y.%m.%d %H:%M", times))
    assert read(path).roles.time is None
    assert "--date-order dmy or ymd" in read(path).roles.left_out["time"]
    assert times_of(read(path, date_order="ymd")) == seconds(times)


def test_dates_sent_singly_become_the_time_once_their_order_shows():
    times, ingest = pd.date_range("2024-03-04 20:00", periods=8, freq="1h"), Ingest()
    batches = [
        ingest.body(json.dumps({"at": f"{time:%d/%m/%Y %H:%M}", "flow": 1}).encode())[0] for time in times
    ]
    assert [batch.roles.time for batch in batches] == [None] * 4 + ["at"] * 4
    assert batches[-1].table["at"].to_pylist() == seconds(times[-1:])


def test_files_of_one_stream_may_write_their_times_differently(saved):
    forms = ["%d/%m/%Y %H:%M", "%F %T", "%m/%d/%Y %H:%M", "%Y%m%d%H%M"]
    paths = [saved(table("time", form), f"{index}.csv") for index, form in enumerate(forms)]
    assert times_of(read(*paths)) == seconds(LOCAL) * 4


@pytest.mark.parametrize(
    ("zone", "cause"), [("IST", "names several zones"), ("XYZT", "no zone that is known")]
)
def test_a_zone_that_is_not_understood_is_named(zone, cause, saved):
    path = saved(table("time", f"%F %T {zone}"))
    with pytest.raises(InputError, match=f'"{zone}", which .*{cause}.*--timezone'):
        read(path)
    assert times_of(read(path, timezone="Asia/Kolkata")) == seconds(LOCAL - pd.Timedelta("5.5h"))


@pytest.mark.parametrize(("form", "zone"), [("%F %T %Z", None), ("%F %T", "Europe/Berlin")])
def test_the_hour_that_comes_twice_keeps_its_order(form, zone, saved):
    times = pd.date_range("2024-10-26 22:00", periods=40, freq="15min", tz="Europe/Berlin")
    assert times_of(read(saved(table("time", form, times)), timezone=zone)) == seconds(
        times.tz_convert("UTC")
    )


@pytest.mark.parametrize("name", ["time", "Date"])
def test_a_spreadsheet_s_serial_dates_are_the_time(name, saved):
    days = (LOCAL - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    assert times_of(read(saved(table(name, ".8f", days)))) == seconds(LOCAL)
    assert read(saved(table("response time", ".8f", days))).roles.time is None


@pytest.mark.parametrize(("name", "factor"), [("t", 1), ("Time (ms)", 1e-3), ("elapsed_hours", 3600)])
def test_elapsed_time_is_in_the_unit_that_its_name_states(name, factor, saved):
    assert times_of(read(saved(table(name, "d", range(9))), time=name)) == pytest.approx(
        factor * np.arange(9)
    )


def test_measures_with_the_names_of_a_time_s_parts_stay_variables(saved):
    path = saved(
        "date,HR,min,day\n" + "".join(f"2024-03-{day:02},7{day % 9},3,{day}\n" for day in range(1, 29))
    )
    assert read(path).roles.variables == ("HR", "min", "day")


def test_a_time_with_no_year_is_named_and_not_guessed(saved):
    assert "no whole date" in read(saved(table("time", "%b %d %H:%M:%S"))).roles.left_out["time"]
    assert read(saved(table("Month,Day,Hour", "%m,%d,%H"))).roles.variables == ("flow",)


def test_a_file_that_runs_newest_first_is_turned_round(saved, monkeypatch):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 400)
    header, *lines = table("time", "%F %T").splitlines(keepends=True)
    reader = Reader([saved("".join([header, *lines[:9:-1], "torn\n", *lines[9::-1]]))])
    found = Read(list(reader))
    assert (found.frame.time.tolist(), found.frame.flow[0]) == (seconds(LOCAL), 0.5)
    assert [(item.position, item.where) for item in found.rejected] == [(10, "data.csv, line 52")]
    assert found.positions == [*range(10), *range(11, 61)]
    assert "turned round" in reader.notices[0]


def test_a_feed_that_cannot_be_turned_round_says_so(saved):
    text = table("time", "%F %T", LOCAL[::-1])
    with pytest.raises(InputError, match="newest first"):
        next(iter(Reader([saved(text)], ReadOptions(), follow=True)))
    header, *lines = text.splitlines(keepends=True)
    for size in (1, 20):
        ingest = Ingest()
        for start in range(0, 40, size):
            (batch,) = ingest.body("".join([header, *lines[start : start + size]]).encode())
        assert "every rise shows as a fall" in ingest.notices[0]
        assert "newest first" in batch.roles.left_out["time"]
