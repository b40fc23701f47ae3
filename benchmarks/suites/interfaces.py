"""Each way in, beside its floor

The same records go in by five ways, and are timed by the wall clock until their results are stored. Values
have four decimals, and groups hold 1,000 records unless stated. The sender and the embedded service share two
cores. Requests hold 400,000 values each, and the client is given an Arrow table.

A floor is measured in the same run: pyarrow's parse of the same bytes, `SubspaceStream` on the same values,
and for the service those values written and synced twice, request by request. A command's floor starts a
process too, which for `feed` imports httpx. The service's floors have two requests to a bare FastAPI route:
one to send, and one to hear that it is done. Commands are timed once, and the rest twice for the better.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, json

from anabranch.stream.engine import warm_up
from anabranch_connectors.client import Client
from benchmarks.bare_server import bare_server
from benchmarks.floors import GOAL, as_csv, as_json_lines, shapes, stored_in
from benchmarks.harness import Row, best_seconds
from benchmarks.serving import warmed, whole_process
from testbed.service import ANABRANCH, Service, anabranch

READ = "import sys, pyarrow.csv; table = pyarrow.csv.read_csv(sys.argv[1])"
READ_AND_LEARN = f"""{READ}
import anabranch
stream, size = anabranch.SubspaceStream(), int(sys.argv[2])
for start in range(0, len(table), size):
    stream.update(table.slice(start, size))
"""
FORMATS = (("CSV", as_csv, csv.read_csv), ("JSON Lines", as_json_lines, json.read_json))


def rows():
    warm_up()
    with (
        tempfile.TemporaryDirectory() as name,
        Service(name) as service,
        Client(service.url) as client,
        bare_server(Path(name)) as bare,
    ):
        warmed(service)
        request = 2 * best_seconds(lambda: bare.get("/records"), 10)
        for shape in shapes():
            for way, seconds, floor in ways(shape, client, Path(name), request):
                yield Row(f"{way}: {shape.name}", seconds, "s", "its floor", floor, GOAL)


def ways(shape, client, folder, request):
    def post(bodies, stream):
        for body in bodies:
            client.api.request("POST", f"/streams/{stream}/records", content=body)
        client.api.settled(stream)

    def process(*command):
        return whole_process(command)[0]

    def feed(stream):
        anabranch("feed", path, "--url", client.api.url, "--wait", "--stream", stream).check_returncode()

    floor = shape.method_seconds + 2 * shape.synced_seconds + request
    yield "Python client", stored_in(client, shape, lambda stream: client.send(stream, shape.table)), floor
    for format, write, read in FORMATS:
        bodies = list(map(write, shape.parts()))
        parse = best_seconds(lambda read=read, bodies=bodies: [read(pa.BufferReader(b)) for b in bodies], 3)
        yield f"HTTP, {format}", stored_in(client, shape, partial(post, bodies)), floor + parse
    (path := folder / "records.csv").write_bytes(as_csv(shape.table))
    parse = process(sys.executable, "-c", f"import httpx; {READ}", path)
    yield "`feed --wait`", stored_in(client, shape, feed, 1), floor + parse
    run = process(*ANABRANCH, "run", path, "--group-size", shape.group_size, "--out", folder / "out")
    yield "`run`", run, process(sys.executable, "-c", READ_AND_LEARN, path, shape.group_size)
