"""How to read records: the options, and the limits."""

import codecs
import re
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from anabranch.errors import InputError
from anabranch_connectors.config.declaring import Setting, column
from anabranch_connectors.config.zones import find_zone
from anabranch_connectors.registry import FORMATS, check_format

DateOrder = Literal["dmy", "mdy", "ymd"]
SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400}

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
    """None is needed for an ordinary file."""

    label: Annotated[str | None, column("Score against this column, and never learn from it.")] = None
    ignore: Annotated[tuple[str, ...], column("Leave this column out. Repeat for more.")] = ()
    time: Annotated[str | None, column("The records' time, where it is not recognised.")] = None
    only: Annotated[tuple[str, ...], column("Keep this column and no other. Repeat for more.")] = ()
    where: Annotated[
        tuple[str, ...], Setting("Keep only these records. Repeat for more.", "COLUMN=VALUE", "Shape")
    ] = ()
    by: Annotated[
        tuple[str, ...], Setting("It names the device, host or address. Repeat for more.", "COLUMN", "Shape")
    ] = ()
    long: Annotated[
        str | None,
        Setting("One value in each record: the columns of its name and of it.", "NAME,VALUE", "Shape"),
    ] = None
    every: Annotated[str | None, Setting("Sum events up for each span, such as 10s.", "SPAN", "Shape")] = None
    missing: Annotated[tuple[str, ...], Setting("Read this as a gap. Repeat for more.", "VALUE")] = ()
    format: Annotated[str | None, Setting(f"Where the content does not tell: {', '.join(FORMATS)}.")] = None
    encoding: Annotated[str | None, Setting("Of text that is not UTF-8, such as cp1252.")] = None
    separator: Annotated[str | None, Setting("Between fields: a character, tab or space.", "MARK")] = None
    header: Annotated[bool | None, Setting("Whether the table has a line of names.", None)] = None
    decimal: Annotated[str | None, Setting("The decimal mark, where 1,234 could be either.", "MARK")] = None
    sheet: Annotated[str | None, Setting("Of a workbook. By default, the longest.")] = None
    timezone: Annotated[
        str | None, Setting("Of times that state none, such as Europe/Berlin or +01:00. Else UTC.", "ZONE")
    ] = None
    date_order: Annotated[DateOrder | None, Setting("Where 01/02/2024 could be either.", None)] = None

    def __post_init__(self) -> None:
        if self.format is not None:
            check_format(self.format)
        object.__setattr__(self, "separator", SEPARATOR_WORDS.get(self.separator or "", self.separator))
        choices = {"decimal": (".", ","), "date_order": get_args(DateOrder)}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                listed = ", ".join(f'"{choice}"' for choice in allowed)
                raise InputError(f'{name} is "{getattr(self, name)}", but it must be one of {listed}.')
        if self.timezone is not None and find_zone(self.timezone) is None:
            raise InputError(
                f'timezone is "{self.timezone[:60]}", but it must be as in Europe/Berlin or +01:00.'
            )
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
        self._check_shape()

    @property
    def long_columns(self) -> list[str]:
        """Those that name the variable, and then the one that holds it."""
        return [name.strip() for name in self.long.split(",")] if self.long else []

    @property
    def conditions(self) -> dict[str, list[str]]:
        """The values that `where` allows in each column."""
        allowed: dict[str, list[str]] = {}
        for name, _, value in (condition.partition("=") for condition in self.where):
            allowed.setdefault(name.strip(), []).append(value)
        return allowed

    @property
    def every_seconds(self) -> float | None:
        found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]*)", self.every or "", re.ASCII)
        return float(found[1]) * _SECONDS.get(found[2], 0) if found else None

    def _check_shape(self) -> None:
        columns = self.long_columns
        if self.long is not None and (len(set(columns)) < max(2, len(columns)) or not all(columns)):
            raise InputError(f'long is "{self.long}", but it must name two columns, such as "tag,value".')
        if both := set(self.by) & set(columns):
            raise InputError(f'"{both.pop()}" is named by both by and long, but it can have only one role.')
        if self.every is not None and (self.every_seconds or 0) < _SECONDS["ms"]:
            raise InputError(
                f'every is "{self.every}", but it must be a span such as 500ms, 10s, 5m, 1h or 1d.'
            )
        for condition in self.where:
            if "=" not in condition[1:]:
                raise InputError(
                    f'where is "{condition}", but it must be COLUMN=VALUE, such as "site=north".'
                )
