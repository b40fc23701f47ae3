"""Beside another version

ANABRANCH_OTHER_PYTHON names the Python of another checkout. The two take turns on one core, with cached
kernels, and each figure is the least CPU time of several turns. The streams are those of `stream_shapes`. An
analysis is timed as a whole command with no option, report and all. Real files come from the test data.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, one_core
from benchmarks.suites.stream_shapes import SHAPES
from testbed.data import data_folder
from testbed.service import environment

STREAM = """
import sys, time, numpy, anabranch
groups, seconds = numpy.load(sys.argv[1]), []
anabranch.SubspaceStream().update(groups[0])
for turn in range(2):
    stream = anabranch.SubspaceStream()
    for quarter in numpy.split(groups, 4):
        start = time.process_time()
        for group in quarter:
            stream.update(group)
        seconds.append(time.process_time() - start)
print(*numpy.minimum(seconds[:4], seconds[4:]))
"""
EXAMPLES = {
    "bootstrap": ["vortices", "piv", "forecast", "globe"],
    "ensemble": ["double-gyre"],
    "volume": ["four-clusters", "tornado"],
}
FILES = [
    ("bootstrap", "the PIV vortex", ["vector2d/PIVchallengeCaseAvelField.txt"]),
    ("ensemble", "GEFS", ["ensemble/sf_example_forecast.nc"]),
    ("volume", "the Arctic", ["volumes/Arctic20_1to5Feb_2016.nc"]),
    ("volume", "the brain", [f"volumes/avg152{scan}.nii" for scan in ("T1", "T2", "PD")]),
]


def output(python, *arguments, folder):
    """It runs outside this checkout, so that each version imports its own packages."""
    command, env = [python, *map(str, arguments)], environment({"PYTHONPATH": "", "NUMBA_NUM_THREADS": 1})
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def stream_rows(pythons, other, folder):
    random, path = np.random.default_rng(1), folder / "groups.npy"
    for case, make, variables, size, number in SHAPES:
        if variables >= 200 or size >= 10_000:
            np.save(path, make(random, 4 * size * number, variables).reshape(-1, size, variables))
            turns = [output(python, "-c", STREAM, path, folder=folder).split() for python in pythons]
            ours, theirs = size * number / np.array(turns, float)
            for part, quarter in ((f"first {number:,} groups", 0), ("settled", 3)):
                yield Row(f"{case}: {part}", ours[quarter], "records/s", other, theirs[quarter], "2 times")


def analysis_rows(pythons, other, folder):
    def seconds(python, arguments):
        before = os.times()
        output(python, "-m", "anabranch_service", *arguments, "--out", "results", folder=folder)
        after = os.times()
        return after.children_user + after.children_system - before.children_user - before.children_system

    cases = [(name, f"the {one} example", ["--example", one]) for name in EXAMPLES for one in EXAMPLES[name]]
    cases += [(name, case, [data_folder() / file for file in files]) for name, case, files in FILES]
    for name, case, arguments in sorted(cases):
        turns = [[seconds(python, [name, *arguments]) for python in pythons] for _ in range(3)]
        ours, theirs = np.min(turns, axis=0)
        yield Row(f"`{name}` on {case}", ours, "CPU s", other, theirs, "1.25 times at most")


def rows():
    pythons = sys.executable, os.environ["ANABRANCH_OTHER_PYTHON"]
    with tempfile.TemporaryDirectory() as name, one_core():
        asked = "from importlib.metadata import version; print(version('anabranch'))"
        other = "version " + output(pythons[1], "-c", asked, folder=name).strip()
        yield from analysis_rows(pythons, other, Path(name))
        yield from stream_rows(pythons, other, Path(name))
