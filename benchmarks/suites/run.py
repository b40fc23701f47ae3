"""`anabranch run`

Wall time and peak resident memory of the whole process, with cached kernels and all five outputs. KDD99 and
the small file take the best of three runs. The peer is a whole process too: it reads the same file with
pyarrow, scales it, runs scikit-learn's MiniBatchKMeans (k = 10) on each group of 1,000, and writes only the
labels. The synthetic files are CSV, with blocks of four correlated variables and no two records alike.
"""

import sys
import tempfile
from pathlib import Path

import pyarrow.csv

from anabranch.stream.engine import warm_up
from benchmarks.harness import Row
from benchmarks.serving import blocks, whole_process
from testbed.data import KDD99, data_folder
from testbed.service import ANABRANCH

PEER = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv as csv, pyarrow.parquet as pq
from sklearn.cluster import MiniBatchKMeans
table = csv.read_csv(sys.argv[1], csv.ReadOptions(autogenerate_column_names="kdd" in sys.argv[1]))
values = np.column_stack([column.to_numpy() for column in table.columns if column.type != "string"])
values = ((values - values.min(0)) / np.maximum(np.ptp(values, 0), 1e-9)).astype(np.float32)
model = MiniBatchKMeans(10, random_state=0)
groups = (values[start : start + 1000] for start in range(0, len(values), 1000))
labels = np.concatenate([model.partial_fit(group).labels_ for group in groups])
pq.write_table(pa.table({"cluster": labels}), sys.argv[2])
"""
PEER_NAME = "pyarrow and MiniBatchKMeans"


def rows():
    warm_up()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*arguments, repeats=1):
            return whole_process([*ANABRANCH, "run", *arguments, "--out", folder / "out"], repeats)

        def peer(path, repeats=1):
            return whole_process([sys.executable, "-c", PEER, path, folder / "peer.parquet"], repeats)

        def written(records, variables):
            pyarrow.csv.write_csv(blocks(records, variables), path := folder / f"{records}x{variables}.csv")
            return path

        if (path := data_folder() / KDD99).exists():
            (seconds, peak), theirs = run(path, "--format", "kdd99", repeats=3), peer(path, 3)
            yield Row("KDD99, time", seconds, "s", PEER_NAME, theirs[0], "under 4 s")
            yield Row("KDD99, memory", peak, "MB", PEER_NAME, theirs[1], "under 500 MB")
        path = written(1_000, 8)
        yield Row("1,000 records of 8 variables", run(path, repeats=3)[0], "s", PEER_NAME, peer(path, 3)[0])
        path = written(20_000, 1_000)
        yield Row("20,000 records of 1,000 variables", run(path)[0], "s", PEER_NAME, peer(path)[0])
        path = written(300_000, 40)
        yield Row("300,000 records of 40 variables", run(path)[0], "s", PEER_NAME, peer(path)[0])
