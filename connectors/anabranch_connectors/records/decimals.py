"""Whether a point or a comma marks a column's decimals. Most values prove which; 1,234 does not."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from anabranch.errors import InputError
from anabranch_connectors.records import numbers
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import quoted

SAMPLE_VALUES, MOST_CHARACTERS = 200, 100
DRESS = re.compile(r"^[^\d.,]+|[^\d.,]+$|\s|d[+-]\d+$")
"""Signs, brackets and the like, which say nothing of the mark."""
NOTATIONS = [re.compile(numbers.NUMBER[mark]) for mark in ".,"]


def learn_marks(cells: dict[str, pa.Array], columns: Columns) -> None:
    """A column takes the mark that its own values prove, or else the one that its neighbours' do."""
    if columns.options.decimal:
        return
    unproven = {}
    for name, strings in cells.items():
        column = columns.known[name]
        if column.notation is not None or strings.null_count == len(strings):
            continue
        has_comma = pc.match_substring(strings, ",")
        if columns.decimal == "." and not has_comma.true_count:
            continue
        marked = strings.filter(pc.or_(has_comma, pc.match_substring(strings, ".")))
        if not len(marked):
            continue
        sample = [
            DRESS.sub("", text[:MOST_CHARACTERS].lower()) for text in marked[:SAMPLE_VALUES].to_pylist()
        ]
        point, comma = (set(filter(notation.match, sample)) for notation in NOTATIONS)
        if len(point) != len(comma):
            column.notation = "." if len(point) > len(comma) else ","
            columns.decimal = columns.decimal or column.notation
        elif point & comma:
            unproven[name] = min(point & comma)
    if columns.decimal is None:
        for name, cell in unproven.items():
            columns.known[name].notation = _by_custom(name, cell, cells[name], columns.separator)


def _by_custom(name: str, cell: str, cells: pa.Array, separator: str | None) -> str:
    """Tables are parted by semicolons because commas mark their decimals, and by commas because points do."""
    if "," in cell and separator == ";":
        return ","
    if "." in cell and (separator != ";" or not pc.utf8_is_decimal(cells).true_count):
        return "."
    raise InputError(
        f"column {quoted(name)} holds {quoted(cell)}, whose mark could part decimals or thousands. "
        "Pass --decimal , or --decimal . to say which is the decimal mark."
    )
