"""The formats of time-series systems, network monitors and Avro, as their own tools write them."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from influxdb_client import Point

from anabranch import InputError
from anabranch_connectors.config.reading import ReadOptions
from anabranch_connectors.formats.contract import NoRecords
from anabranch_connectors.ingest.streams import Ingest
from testbed.remote_write import remote_write

T = 1_767_225_600
PROTOBUF = "application/x-protobuf"


def read(data, content_type=None, **options):
    """The records without their gaps, and the batches."""
    batches = Ingest(ReadOptions(**options)).body(
        data if isinstance(data, bytes) else data.encode(), content_type
    )
    records = [record for batch in batches for record in batch.table.to_pylist()]
    return [
        {name: v for name, v in record.items() if v is not None and v == v} for record in records
    ], batches


def test_line_protocol_names_variables_by_measurement_and_tags_and_sets_bad_lines_aside():
    records, (batch,) = read(
        "# a comment\n"
        f"cpu,cpu=cpu0,host=h1 usage=1.5,n=3i,up=t {T}000000000\r\n"
        "cpu,host=h1 usage= 1\n\n"
        f'disk,host=h1,path=C:\\ x used=-2e3,note="a \\"b\\", c=d" {T}500\n'
        f"pump,site=a,id=p1 value=7u {T + 1}\n"
    )
    assert records == [
        {"source": "h1", "time": T, "cpu.usage{cpu=cpu0}": 1.5, "cpu.n{cpu=cpu0}": 3, "cpu.up{cpu=cpu0}": 1},
        {"source": "h1", "time": T + 0.5, "disk.used{path=C: x}": -2e3, "disk.note{path=C: x}": 'a "b", c=d'},
        {"source": "p1/a", "time": T + 1, "pump": 7},
    ]
    assert [(item.position, item.where) for item in batch.rejected] == [(1, "the body, line 3")]
    assert (batch.roles.time, batch.roles.stated["source"]) == ("time", "key")


def test_by_names_the_tag_that_tells_machines_apart():
    records, _ = read(f"air,host=gateway,room=r1 co=1 {T}\n", by=("room",))
    assert records == [{"room": "r1", "time": T, "air.co{host=gateway}": 1}]


WORD = st.text('ab ,=é"', min_size=1, max_size=5).map(lambda word: f"x{word}x")
VALUE = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53) | st.booleans()


@given(
    WORD, WORD, st.lists(st.dictionaries(WORD, VALUE, min_size=1, max_size=4), min_size=1, max_size=5), WORD
)
def test_what_influxdbs_own_client_writes_reads_back(measurement, host, points, note):
    lines = [
        Point.from_dict(
            {
                "measurement": measurement,
                "tags": {"host": host},
                "fields": fields | {"note": note},
                "time": (T + at) * 10**9,
            }
        ).to_line_protocol()
        for at, fields in enumerate(points)
    ]
    assert read("\n".join(lines), format="line-protocol")[0] == [
        {"source": host, "time": T + at}
        | {f"{measurement}.{name}": v for name, v in (fields | {"note": note}).items()}
        for at, fields in enumerate(points)
    ]


@pytest.mark.parametrize("batched", [False, True])
def test_telegrafs_json_reads_as_its_line_protocol_does(batched):
    metrics = [
        {"fields": {"used_percent": 5.5 + at}, "name": name, "tags": {"host": "h1"}, "timestamp": T + at}
        for at in range(3)
        for name in ("mem", "disk")
    ]
    lines = [{"metrics": metrics[:4]}, {"metrics": metrics[4:]}] if batched else metrics
    protocol = "".join(
        f"{m['name']},host=h1 used_percent={m['fields']['used_percent']} {m['timestamp']}\n" for m in metrics
    )
    (records, batches), (expected, (batch,)) = read("\n".join(map(json.dumps, lines))), read(protocol)
    assert records == expected
    assert batches[0].roles.stated == batch.roles.stated


@pytest.mark.parametrize("count", [2, 40])
def test_lists_of_named_readings_give_variables_by_name(count):
    readings = [{"name": f"PT{at}", "dataType": "Float", "value": at + 0.5} for at in range(count)]
    first = json.dumps({"timestamp": T * 1000, "metrics": readings})
    second = json.dumps({"timestamp": T * 1000 + 1000, "metrics": readings[1:2]})
    whole = {"timestamp": T} | {f"PT{at}": at + 0.5 for at in range(count)}
    assert read(first)[0] == [whole]
    assert read(f"{first}\n{second}\n")[0] == [whole, {"timestamp": T + 1, "PT1": 1.5}]


def test_annotated_csv_may_change_its_header_between_tables():
    records, (batch,) = read(
        "#group,false,false,false,false,true,true,true\r\n"
        "#datatype,string,long,dateTime:RFC3339,double,string,string,string\r\n"
        "#default,_result,,,,,,\r\n"
        ",result,table,_time,_value,_field,_measurement,id\r\n"
        ",,0,2026-01-01T00:00:00Z,0.4,co,air,s1\r\n\r\n"
        "#datatype,string,long,dateTime:RFC3339,long,string,string,string,string\r\n"
        ",result,table,_time,_value,_field,_measurement,host,path\r\n"
        ",,1,2026-01-01T00:00:01Z,7,used,disk,h1,/\r\n"
    )
    assert records == [
        {"time": T, "source": "s1", "name": "air.co", "value": 0.4},
        {"time": T + 1, "source": "h1", "name": "disk.used{path=/}", "value": 7},
    ]
    assert batch.roles.stated == {"time": "time", "source": "key", "name": "name", "value": "value"}


def test_a_query_answer_gives_a_record_for_each_instance_and_time():
    result = [
        {"metric": {"__name__": name, "instance": host, "job": "node"}, "values": [[T, "1"], [T + 15, last]]}
        for name, host, last in (("load", "h0", "2"), ("load", "h1", "NaN"), ("up", "h1", "0"))
    ]
    assert read(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}))[0] == [
        {"time": T, "source": "h0", "load": 1},
        {"time": T, "source": "h1", "load": 1, "up": 1},
        {"time": T + 15, "source": "h0", "load": 2},
        {"time": T + 15, "source": "h1", "up": 0},
    ]
    with pytest.raises(InputError, match="answered with an error: too many"):
        read('{"status":"error","errorType":"execution","error":"too many"}')


def test_each_scrape_of_exposition_text_is_a_record_and_its_counters_are_stated():
    scrape = '# TYPE cpu_total counter\ncpu_total{{mode="user"}} {}\n# TYPE load gauge\nload 0.5\n'
    records, (batch,) = read(scrape.format(10) + scrape.format(12))
    assert records == [{"cpu_total{mode=user}": total, "load": 0.5} for total in (10, 12)]
    assert batch.roles.stated == {"cpu_total{mode=user}": "counter"}


def test_remote_write_gives_samples_in_order_of_time_without_the_stale():
    labels = {"__name__": "cpu_total", "instance": "h1:9100", "job": "node", "mode": "user"}
    body = remote_write(
        [(labels, T * 1000 + 500, 0.0), (labels, T * 1000, 2.0), (labels, T * 1000 + 900, float("nan"))]
    )
    shared = {"source": "h1:9100", "name": "cpu_total{mode=user}"}
    assert read(body, PROTOBUF)[0] == [
        {"time": T, **shared, "value": 2},
        {"time": T + 0.5, **shared, "value": 0},
    ]
    with pytest.raises(NoRecords):
        read(remote_write([], [b"cpu_total"]), PROTOBUF)
    for bad in (b"\xfe\xff\xff\xff\x0fabc", pa.compress(b"\x0a\xff", "snappy", asbytes=True), body[:-5]):
        with pytest.raises(InputError, match="not a remote write"):
            read(bad, PROTOBUF)


def test_zeeks_log_has_its_names_its_time_and_no_port_as_a_magnitude():
    records, (batch,) = read(
        "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tid.orig_p\thistory\tduration\tbytes\n"
        "#types\ttime\taddr\tport\tstring\tinterval\tcount\n"
        f'{T}.5\t192.0.2.1\t443\t"S\t-\t60\n{T}.25\t192.0.2.2\t80\tShA\t1.5\t0\n#close\t2026-01-01-00-00-01\n'
    )
    assert (batch.roles.variables, batch.roles.time, batch.rejected) == (("duration", "bytes"), "ts", [])
    assert records[0] == {
        "ts": T + 0.5,
        "id.orig_h": "192.0.2.1",
        "id.orig_p": "443",
        "history": '"S',
        "bytes": 60,
    }


def test_an_avro_file_is_recognised_with_its_logical_types_and_a_torn_one_refused():
    fields = {
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "flow": ["null", "double"],
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    }
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }
    written = [
        {"at": datetime.fromtimestamp(T + at, UTC), "flow": at or None, "price": Decimal("1.25")}
        for at in range(2)
    ]
    fastavro.writer(file := io.BytesIO(), schema, written, codec="deflate")
    assert read(file.getvalue())[0] == [{"at": T, "price": 1.25}, {"at": T + 1, "flow": 1, "price": 1.25}]
    with pytest.raises(InputError, match="not a whole Avro file"):
        read(file.getvalue()[:-20])


@pytest.mark.parametrize("blank", "\t\v\f")
def test_only_spaces_part_a_line_of_line_protocol(blank):
    records, _ = read(f'm,host=a{blank}b x{blank}y=1,note="c{blank}d" {T}\n', format="line-protocol")
    assert records == [{"source": f"a{blank}b", "time": T, f"m.x{blank}y": 1, "m.note": f"c{blank}d"}]


def test_two_spellings_of_one_variable_both_keep_their_values():
    assert read(f"a.b value=1 {T}\na b=2 {T + 1}\n")[0] == [{"time": T, "a.b": 1}, {"time": T + 1, "a.b": 2}]


def test_a_torn_first_line_of_many_whole_numbers_is_not_searched_in_every_way():
    line = "m " + ",".join(f"f{at}=1000" for at in range(60))
    with pytest.raises(InputError):
        read(f"{line},\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"#separator \xff\n#fields\ta\n#types\tint\n1\n", "needs Zeek's #separator"),
        (b"#separator \\x09\n#fields\ta\xe8\n#types\tint\n1\n", "its header is not UTF-8"),
        (b"# TYPE a gauge\na 1 " + b"9" * 400 + b"\n", "not Prometheus's exposition text"),
    ],
    ids=["separator", "name", "time"],
)
def test_a_damaged_header_or_time_is_refused_in_words(data, message):
    with pytest.raises(InputError, match=message):
        read(data)
