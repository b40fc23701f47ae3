"""Weka's ARFF: a table of text below a list of its attributes."""

import re

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_LINE_BYTES
from anabranch_connectors.formats.contract import Format
from anabranch_connectors.formats.delimited import table_pieces
from anabranch_connectors.formats.rows import TableLayout
from anabranch_connectors.records.pieces import unique_names

START = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@(?:relation|attribute)\s", re.I)
ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^\s{]+))""", re.I)


def _layout(lines: list[str], complete: bool) -> TableLayout | None:
    """None until the lines reach the data."""
    end = next((index for index, line in enumerate(lines) if line.strip().lower().startswith("@data")), None)
    if end is None:
        return None
    if any(line.lstrip().startswith("{") for line in lines[end : end + 10]):
        raise InputError("it is sparse ARFF. Save it as dense ARFF or as CSV.")
    found = filter(None, map(ATTRIBUTE.match, lines[:end]))
    names = unique_names([attribute[1] or attribute[2] or attribute[3] or "" for attribute in found])
    if not names:
        raise InputError("it has no @attribute lines followed by @data, which ARFF needs.")
    quote = '"' if any('"' in line and "'" not in line for line in lines[end : end + 20]) else "'"
    return TableLayout(names, skip=end + 1, quote=quote, escape="\\", comment="%")


ARFF = Format(
    read=lambda content: table_pieces(content, _layout, head_lines=MAX_LINE_BYTES),
    recognises=lambda content: START.match(content.head),
    media_types=("text/x-arff",),
)
