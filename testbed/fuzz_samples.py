"""Small sound inputs of each format, for the fuzzer to damage."""

import json
from datetime import datetime, timedelta

from testbed.remote_write import write_request

START = 1_767_225_600
_TIMES = [datetime(2021, 4, 8, 21) + timedelta(hours=12 * row) for row in range(12)]
_TIME_FORMS = {
    "time": "%F %T",
    "Time (UTC+2)": "%y.%m.%d %H:%M:%S",
    "date": "%m/%d/%y %I:%M:%S %p",
    "when": '"%a, %d %b %Y %H:%M:%S GMT"',
    "TIMESTAMP": "%Y%m%d%H%M",
    "at": "%Y-%m-%dT%H:%M+05:30[Asia/Kolkata]",
    "datetime,tz_cd": "%F %H:%M,EDT",
    "DATE (MM/DD/YYYY),MST": "%m/%d/%Y,%H:%M",
    "year,month,day,hour,minute": "%Y,%m,%d,%H,%M",
    "year,doy,hhmm": "%Y,%j,%H%M",
    "Time zone: Europe/Berlin\ntime": "%d-%b-%y %H:%M",
}


def _lines(form: str, count: int = 12) -> str:
    """`form` with the row's number for each "§", and its time for each "¶"."""
    return "".join(form.replace("§", str(row)).replace("¶", str(START + row)) + "\n" for row in range(count))


TABLES = [
    *(
        f"{header},flow\n" + "".join(f"{time:{form}},{row}.5\n" for row, time in enumerate(_TIMES))
        for header, form in _TIME_FORMS.items()
    ),
    "time,flow,state,id\n" + _lines('¶,§.5,"on, or ""off""",§', 30),
    "Anlage 3;;\n\nDatum;Menge;Anteil\n;m³;%\n" + _lines("4500§,25;1.23§,5;(§)") + "Total;1;2\n",
    '"TOA5","CR1000",3\n"TIMESTAMP","RECORD","T"\n"TS","RN","degC"\n' + _lines('"2024-01-01 0§:00",§,NAN', 9),
    "# a note\n#  t   x   y\n" + _lines("  §   1.§D+01   -§e-3"),
    "sep=|\ntime|a|b|note\n" + _lines("¶000|0x1§|true") + _lines("¶000|§|false|late", 3),
    _lines("§\t$1,23§.50\t§%\t"),
]
_FLUX = "#datatype,string,long,dateTime:RFC3339,double,string,string,string\n#default,_result,,,,,,\n"
DECLARED_TABLES = [
    "% a note\n@relation r\n@attribute 'a b' numeric\n@attribute c {x,y}\n@data\n" + _lines("§.5,'x\\'y'"),
    '@relation r\n@attribute "at" date\n@attribute v real\n@data\n'
    + _lines('"2024-01-01 0§:00",?', 9)
    + ",1\n",
    "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tid.orig_p\thistory\tduration\tbytes\n"
    "#types\ttime\taddr\tport\tstring\tinterval\tcount\n"
    + _lines('¶.5\t192.0.2.§\t443\t"S\t-\t§')
    + "#close\n",
    f"{_FLUX},result,table,_time,_value,_field,_measurement,host\n"
    + _lines(",,0,2026-01-01T00:00:0§Z,0.§,co,air,h§", 6),
    f"{_FLUX},result,table,_time,co,_measurement,host,path\n"
    + _lines(",,1,2026-01-01T00:00:0§Z,§,air,h1,/", 6),
]
_TELEGRAF = '{"fields":{"used":§.5,"up":true,"os":"a"},"name":"mem","tags":{"host":"h§"},"timestamp":¶}'
_RECORDS = _lines('{"time":¶,"a":§.5,"b":"x","c":{"d":null,"e":true}}')
JSON = [
    _RECORDS,
    "[" + ",\n".join(_RECORDS.splitlines()) + "]",
    json.dumps({"count": 12, "data": list(map(json.loads, _RECORDS.splitlines()))}, indent=1),
    _lines('{"at":"2024-01-01T0§:00:00Z","v":[§,NaN,2],"tags":["a","b"]}', 9),
    _lines("[¶,§,2.5]"),
    _lines(_TELEGRAF),
    _lines(f'{{"metrics":[{_TELEGRAF},{_TELEGRAF}]}}', 3),
    _lines('{"timestamp":¶000,"metrics":[{"name":"PT1","value":§},{"alias":7,"doubleValue":1.5}]}', 4),
    '{"columns":["a","b"],"index":[0,1],"data":[[1,2.5],[3,4.5]]}',
    '{"a":{"0":1,"1":2},\n"b":{"0":2.5,"1":"x"}}',
    '{"a":[1,2,3],\n"b":[2.5,3.5,null]}',
]
LINE_PROTOCOL = [
    "# a note\n" + _lines("cpu,cpu=cpu§,host=h1 usage=1.§,n=§i,up=t ¶000000000", 6),
    _lines('disk,host=h§,path=C:\\ x used=-§e3,note="a \\"b\\", c=d" ¶500', 4),
    _lines("pump,site=a,id=p§ value=§u ¶\ntime value=FALSE,source=+.5", 3),
    _lines("wide " + ",".join(f"f{field}=100§" for field in range(16)), 2),
]
_SERIES = [{"__name__": name, "instance": "h1:9100", "job": "node", "cpu": "0"} for name in ("load", "up")]
_MATRIX = [{"metric": labels, "values": [[START, "1"], [START + 15, "NaN"]]} for labels in _SERIES]
_VECTOR = [{"metric": labels, "value": [START + 0.5, "+Inf"]} for labels in _SERIES]
PROMETHEUS_TEXTS = [
    _lines('# HELP cpu_total Time.\n# TYPE cpu_total counter\ncpu_total{mode="a\\"b"} §\nload 0.5', 3),
    '# TYPE d histogram\nd_bucket{le="+Inf",instance="h"} 3 1767225600000\nd_sum 1e3 1767225600000\n',
    json.dumps({"status": "success", "data": {"resultType": "matrix", "result": _MATRIX}}),
    json.dumps({"status": "success", "data": {"resultType": "vector", "result": _VECTOR}}),
]
WRITE_REQUESTS = [
    write_request([(labels, 1000 * START + at, at / 7) for at in range(2) for labels in _SERIES], [b"load"])
]
_VECTORS = "".join(
    f"{8.5 + 16 * x} {4 * y} {x - y}.5 {x * y}.25 {int(x == y)}\n" for y in range(4) for x in range(5)
)
PIV = [
    _VECTORS,
    "# x\ty\tu\tv\tflags\n" + _VECTORS.replace(" ", "\t"),
    'Run 12;;;\n\n"x";"y";"Vx";"Vy";isValid\n[mm];[mm];[m/s];[m/s];\n'
    + _VECTORS.replace(" ", ";").replace(".", ","),
    'TITLE="a" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", ZONE I=5, J=4, F=POINT\n'
    + _VECTORS.replace(" ", ", "),
    '#DaVis 8.1.2 2D-vector 16 5 4 "position" "mm" "position" "mm" "velocity" "m/s"\n' + _VECTORS,
    "x [px],y [px],Velocity u [px/frame],Velocity v [px/frame],Status\n" + _VECTORS.replace(" ", ","),
]
ATTRIBUTES = {
    "units": [
        *("m s-1", "cms-1", "100 km", "px/frame", "Pa s**-1", "degrees_east", "radians", "degC", "1e-3"),
        *("hours since 2020-01-01", "day as %Y%m%d.%f", "meter_per_second", "m s^{-1}"),
    ],
    "standard_name": ["eastward_wind", "longitude", "time", "depth", "projection_x_coordinate"],
    "positive": ["down"],
    "axis": ["T", "X", "Z"],
    "calendar": ["360_day", "standard"],
    "valid_range": ["-100, 100"],
    "valid_min": ["0.f"],
    "missing_value": ["-999"],
    "grid_mapping": ["crs", "crs: x y"],
    "grid_mapping_name": ["polar_stereographic", "rotated_latitude_longitude"],
    "proj4": ["+proj=stere +lat_0=90"],
    **{name: ["1"] for name in ("DX", "MAP_PROJ", "TRUELAT1", "GRIB_uvRelativeToGrid")},
}
