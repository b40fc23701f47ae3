"""Fuzzing our own parsers, for ten minutes each

Small sound inputs get a few seeded random edits, and are read as bodies, messages or files. A fault is any
error but a refusal in words, a record that loses its place, or a case that takes five seconds.
ANABRANCH_FUZZ_SECONDS sets the time, and `testbed.fuzzing.run_case` repeats a case. Parquet, Arrow, Avro,
workbooks and binary field files are parsed by libraries, and are not fuzzed.
"""

import os
from collections.abc import Iterator

from benchmarks.harness import Row
from testbed.fuzzing import PARSERS, fuzz


def rows() -> Iterator[Row]:
    seconds = float(os.environ.get("ANABRANCH_FUZZ_SECONDS", 600))
    for parser in PARSERS:
        run = fuzz(parser, seconds)
        case = f"{parser}: {run.cases:,} cases in {run.cpu_seconds:.0f} s of CPU"
        found = "".join(f"; {place}, case {number}" for place, number in run.faults.items())
        yield Row(case + found, len(run.faults), "faults", goal="0")
