"""Reading records

"Reading" is the whole path on one core, from the file's name to batches with roles, against the library's own
call on the same file, which finds no layout and sets nothing aside. The sensor files hold a time and 40
random variables. `run` is timed as a whole process on both cores, report and all, against two others: one
that only reads the file with pyarrow, counted twice, and one that only loads the same records from a NumPy
file and gives them to `SubspaceStream`. Requests are posted one after another, 10,000 KDD99 records each, to
a service that shares both cores with the sender, and are timed until the last is processed.
"""

import gzip
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, json, parquet

from anabranch import InputError
from anabranch.stream.engine import warm_up
from anabranch_connectors.formats import kdd99
from anabranch_connectors.ingest.reader import Reader
from anabranch_connectors.ingest.streams import Ingest
from benchmarks.floors import as_csv, as_json_lines
from benchmarks.harness import Row, best_seconds, one_core
from benchmarks.serving import whole_process
from testbed import data
from testbed.service import ANABRANCH, Service

BODY_RECORDS = 10_000
BARE_READ = (
    "import sys, pyarrow.csv as c; c.read_csv(sys.argv[1], c.ReadOptions(autogenerate_column_names=True))"
)
METHOD_ALONE = """
import sys, numpy, anabranch
records, stream = numpy.load(sys.argv[1]), anabranch.SubspaceStream()
for start in [*range(0, len(records), 1000)] * int(sys.argv[2]):
    stream.update(records[start : start + 1000])
"""


def rows():
    warm_up()
    path = data.data_folder() / data.KDD99
    table = csv.read_csv(path, csv.ReadOptions(column_names=kdd99.NAMES))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with one_core():
            yield from formats(folder, path, table)
            yield from refusals()
        yield from whole_runs(folder, path)
        yield from requests(folder, table)


def sensors(records, variables=40):
    values = np.random.default_rng(0).normal(size=(records, variables)).round(4)
    frame = pd.DataFrame(values).add_prefix("v")
    frame.insert(0, "time", pd.date_range("2024-01-13", periods=records, freq="s", unit="s"))
    return pa.Table.from_pandas(frame)


def formats(folder, path, table):
    def saved(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    plain = as_csv(sensors(50_000))
    european = {
        "parse_options": csv.ParseOptions(delimiter=";"),
        "convert_options": csv.ConvertOptions(decimal_point=","),
    }
    parquet.write_table(table, folder / "kdd.parquet")
    cases = [
        (
            "KDD99, CSV in gzip",
            path,
            csv.read_csv,
            {"read_options": csv.ReadOptions(autogenerate_column_names=True)},
        ),
        ("KDD99, JSON Lines", saved("kdd.jsonl", as_json_lines(table[:50_000])), json.read_json, {}),
        ("KDD99, Parquet", folder / "kdd.parquet", parquet.read_table, {}),
        ("sensors, CSV", saved("plain.csv", plain), csv.read_csv, {}),
        (
            "sensors, decimal commas",
            saved("eu.csv", plain.translate(bytes.maketrans(b",.", b";,"))),
            csv.read_csv,
            european,
        ),
        ("1,000 variables, CSV", saved("wide.csv", as_csv(sensors(3_000, 1_000))), csv.read_csv, {}),
    ]
    for case, file, bare, options in cases:
        records = sum(len(batch.table) for batch in Reader([file]))
        ours = best_seconds(lambda file=file: sum(1 for _ in Reader([file])), 2)
        theirs = best_seconds(lambda bare=bare, file=file, options=options: bare(file, **options), 2)
        yield Row(
            f"Reading {case}", records / ours, "records/s", f"pyarrow's `{bare.__name__}`", records / theirs
        )


def refusals():
    def refuse(body):
        with suppress(InputError):
            Ingest().body(body)
            raise AssertionError("it was read")

    bombs = {
        "a line of 60 MB": b"1," * 30_000_000,
        "10 GB of records in 10 MB of gzip": gzip.compress(b"1,2\n" * 5_000_000) * 500,
        "JSON nested a million deep": b"[" * 1_000_000,
    }
    for case, body in bombs.items():
        yield Row(f"Refusing {case}", best_seconds(lambda body=body: refuse(body), 1), "s", goal="quickly")


def whole_runs(folder, path):
    np.save(folder / "kdd.npy", data.kdd99()[0])
    (folder / "long.gz").write_bytes(path.read_bytes() * 10)
    runs = []
    for case, file, times, repeats in (
        ("KDD99", path, "1", 2),
        ("ten times KDD99", folder / "long.gz", "10", 1),
    ):
        commands = (
            (*ANABRANCH, "run", file, "--label", "41", "--out", folder / "out"),
            (sys.executable, "-c", BARE_READ, file),
            (sys.executable, "-c", METHOD_ALONE, folder / "kdd.npy", times),
        )
        run, bare, method = (whole_process(command, repeats) for command in commands)
        runs.append(run)
        yield Row(
            f"`run` on {case}",
            run[0],
            "s",
            "twice the bare read, plus the method",
            2 * bare[0] + method[0],
            "under 1",
        )
    short, long = runs
    yield Row("`run` on ten times KDD99", long[0], "s", "KDD99", short[0], "about 10 at most")
    yield Row("`run` on ten times KDD99, peak memory", long[1], "MB", "KDD99", short[1], "about 1")


def requests(folder, table):
    parts = [table[start : start + BODY_RECORDS] for start in range(0, 30 * BODY_RECORDS, BODY_RECORDS)]
    cases = [
        ("CSV", "text/csv", list(map(as_csv, parts)), "200,000"),
        ("JSON Lines", "application/x-ndjson", list(map(as_json_lines, parts[:15])), "100,000"),
    ]
    with Service(folder) as service:
        service.http.post("/streams/warm/records", content=cases[0][2][0]).raise_for_status()
        service.settled("warm")
        for index, (case, kind, bodies, goal) in enumerate(cases):
            start = time.perf_counter()
            for body in bodies:
                response = service.http.post(
                    f"/streams/s{index}/records", content=body, headers={"Content-Type": kind}
                )
                response.raise_for_status()
            records = service.settled(f"s{index}")["records"]
            yield Row(
                f"HTTP, {case}", records / (time.perf_counter() - start), "records/s", goal=f"at least {goal}"
            )
