"""A format in one module: a line "TOY", then "pump=3 flow=1.5" for each record."""

import numpy as np
import pyarrow as pa

from anabranch_connectors.formats.contract import Format
from anabranch_connectors.records.pieces import Piece


def read(content):
    for block in content.blocks():
        lines = {
            at: line for at, line in enumerate(block.data.decode().splitlines(), block.first) if "=" in line
        }
        records = [dict(pair.split("=") for pair in line.split()) for line in lines.values()]
        yield Piece(pa.Table.from_pylist(records), np.array(list(lines), int), roles={"pump": "identifier"})


TOY = Format(
    read=read, recognises=lambda content: content.head.startswith(b"TOY"), media_types=("text/x-toy",)
)
