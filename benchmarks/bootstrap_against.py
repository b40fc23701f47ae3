"""The bootstrap's CPU time beside another checkout's: `python -m benchmarks.bootstrap_against OTHER_PYTHON`.

The two take turns on one thread, and each figure is the least of several.
A "call" is `analyze` and `summarize`. A "job" also writes result.nc with its realizations.
"""

import json
import os
import subprocess
import sys

import numpy as np

WORKER = """
import json, sys, tempfile, time
from anabranch import bootstrap
from anabranch.bootstrap.examples import EXAMPLES
from anabranch_connectors.fields import write_netcdf
for line in sys.stdin:
    name, options = json.loads(line)
    field, options = EXAMPLES[name].build(), dict(EXAMPLES[name].options) | options
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        result = bootstrap.analyze(field, **options)
        bootstrap.summarize(result)
        call = time.process_time() - start
        write_netcdf(result, folder + "/result.nc")
        print(json.dumps([call, time.process_time() - start]), flush=True)
"""
CASES = [("vortices", {}), ("vortices", {"spread": 0.1}), ("piv", {}), ("forecast", {}), ("globe", {})]
TURNS = 7


def main(other_python: str) -> None:
    settings = os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1, "env": settings}
    with (
        subprocess.Popen([sys.executable, "-c", WORKER], **pipes) as ours,
        subprocess.Popen([other_python, "-c", WORKER], **pipes) as other,
    ):

        def seconds(worker: subprocess.Popen, case: tuple) -> list[float]:
            print(json.dumps(case), file=worker.stdin)
            return json.loads(worker.stdout.readline())

        for case in CASES:
            mine, theirs = np.min([[seconds(ours, case), seconds(other, case)] for _ in range(TURNS)], axis=0)
            for kind, a, b in zip(("call", "job"), mine, theirs, strict=True):
                print(*case, f"{kind}: {1e3 * a:.0f} ms against {1e3 * b:.0f} ms, {a / b:.2f} times")


if __name__ == "__main__":
    main(sys.argv[1])
