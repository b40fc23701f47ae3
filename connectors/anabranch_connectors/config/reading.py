"""How to read records: the options, and the limits."""

import codecs
from dataclasses import dataclass
from typing import Literal, get_args

from anabranch.errors import InputError

Format = Literal["csv", "json", "jsonl", "parquet", "arrow", "arff", "kdd99"]
DateOrder = Literal["dmy", "mdy"]

MAX_LINE_BYTES = 4 << 20
MAX_DOCUMENT_BYTES = 64 << 20
"""For one JSON value that must be held whole. An array of records is streamed, and may be any length."""
MAX_COLUMNS = 8_192
MAX_DEPTH = 32
MAX_EXPANSION = 500
"""How many times its own size compressed input may unpack to, once it is past `FREE_EXPANSION_BYTES`."""
FREE_EXPANSION_BYTES = 16 << 20
MAX_BODY_BYTES, MAX_BODY_VALUES = 1_000_000_000, 64_000_000
"""Bytes once unpacked, and records times columns, of input held in memory, such as a request's body."""


def piece_rows(columns: int) -> int:
    """How many records a parser hands over at most, which keeps memory flat whatever the input's shape."""
    return max(1, 1_000_000 // max(columns, 16))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None is needed for an ordinary file.

    Attributes:
        label: A column that is scored against and never learnt from.
        ignore: Columns to leave out.
        time: The column of each record's time, where it is not recognised.
        missing: Further spellings of a gap, such as "-999".
        format: Found from the content when None. "csv" stands for any table of text.
        encoding: Of text with no byte-order mark, if it is not UTF-8.
        separator: Between a table's fields. " " stands for any run of spaces and tabs.
        header: Whether a table has a line of names.
        decimal: The decimal mark, for files in which 1,234 could be either.
        date_order: For files in which 01/02/2024 could be either.
    """

    label: str | None = None
    ignore: tuple[str, ...] = ()
    time: str | None = None
    missing: tuple[str, ...] = ()
    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        choices = {"format": get_args(Format), "decimal": (".", ","), "date_order": get_args(DateOrder)}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                listed = ", ".join(f'"{choice}"' for choice in allowed)
                raise InputError(f'{name} is "{getattr(self, name)}", but it must be one of {listed}.')
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '\r\n"\0'):
            raise InputError(
                f'The separator is "{self.separator}", but it must be one character, such as ";".'
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, ValueError):
            raise InputError(
                f'No encoding is named "{self.encoding}". Try cp1252, latin-1 or shift_jis.'
            ) from None
