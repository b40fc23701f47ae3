"""Zeek's logs: tab-separated, below lines that give each column's name and type."""

from anabranch.errors import InputError
from anabranch_connectors.batches import StatedRole
from anabranch_connectors.formats.contract import Format
from anabranch_connectors.formats.delimited import table_pieces
from anabranch_connectors.formats.rows import TableLayout
from anabranch_connectors.records.pieces import unique_names

_MEASURES = ("count", "int", "double", "interval")
_IDENTIFIERS = ("addr", "port", "subnet")


def _layout(lines: list[str], complete: bool) -> TableLayout | None:
    """None until the lines reach the first record."""
    skip = next((index for index, line in enumerate(lines) if not line.startswith("#")), None)
    if skip is None:
        return None
    separator = (
        lines[0]
        .removeprefix("#separator")
        .strip()
        .encode(errors="replace")
        .decode("unicode_escape", "replace")
    )
    stated = {name: values for name, *values in (line.split(separator or None) for line in lines[1:skip])}
    names, types = unique_names(stated.get("#fields", [])), stated.get("#types", [])
    if len(separator) != 1 or not separator.isascii() or not names or len(types) != len(names):
        raise InputError("it needs Zeek's #separator, #fields and #types lines, with a type for each field.")
    roles: dict[str, StatedRole] = {
        name: "identifier" if kind in _IDENTIFIERS or name == "uid" else "text"
        for name, kind in zip(names, types, strict=True)
        if kind not in _MEASURES
    }
    if "time" in types:
        roles[names[types.index("time")]] = "time"
    # Zeek quotes nothing, and escapes every control character.
    return TableLayout(names, separator, skip, quote="\x1f", roles=roles)


ZEEK = Format(
    read=lambda content: table_pieces(content, _layout),
    recognises=lambda content: content.head.startswith(b"#separator "),
)
