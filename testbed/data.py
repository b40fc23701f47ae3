"""Where the public data files are."""

import os
from pathlib import Path

import numpy as np
from pyarrow import csv


def data_folder() -> Path:
    return Path(os.environ.get("ANABRANCH_TEST_DATA", Path(__file__).parents[1] / "../shared/data")).resolve()


KDD99 = "kdd99/kddcup.data_10_percent.gz"


def kdd99() -> tuple[np.ndarray, np.ndarray]:
    """The 10% file's 38 numeric columns, raw and in order, and its labels."""
    options = csv.ReadOptions(autogenerate_column_names=True)
    table = csv.read_csv(data_folder() / KDD99, read_options=options)
    numeric = [column.to_numpy() for column in table.columns if column.type != "string"]
    return np.array(numeric, float).T, table.columns[-1].to_numpy().astype(str)


def blocks(random: np.random.Generator, records: int, variables: int, r: float = 0.9) -> np.ndarray:
    """Each four neighbouring variables correlate at r."""
    shared = np.repeat(random.normal(size=(records, variables // 4)), 4, axis=1)
    return r**0.5 * shared + (1 - r) ** 0.5 * random.normal(size=shared.shape)


def blobs(
    random: np.random.Generator, records: int, variables: int, clusters: int = 5, spread: float = 6
) -> np.ndarray:
    centres = random.normal(0, spread, (clusters, variables))
    return centres[random.integers(clusters, size=records)] + random.normal(size=(records, variables))
