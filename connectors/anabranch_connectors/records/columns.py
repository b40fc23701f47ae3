"""Each column's role in a stream. The roles last from batch to batch, and from one request to the next."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.variables import MAX_VARIABLES
from anabranch_connectors.batches import StatedRole
from anabranch_connectors.config.reading import MAX_COLUMNS, ReadOptions
from anabranch_connectors.records import numbers, times
from anabranch_connectors.records.pieces import quoted

Role = Literal["empty", "variable", "text", "time", "clock", "label", "left_out"]

SETTLED_AFTER = 1_000
"""A column is a variable or text by its first values, however many requests they arrive in."""
CALM_VALUES, TURNED_AFTER = 20, 100
"""Text in a variable is rare with this many numbers on either side. So much of it in a row makes it text."""
STRAY_SHARE, STRAY_SPELLINGS = 0.05, 2
INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")
MOST_NAMED = 8
_VERSION = re.compile(r"(.*[ _.-])?(firmware|fw|version|revision)", re.I)
_IDENTIFIER = re.compile(
    r"(.*[^a-z])?((u|uu|gu)?id|(s|d|src|dst|source|dest|local|remote)?port|(orig|resp)_p|seq|sequence|serial)"
    r"([ _.-]?(no|nr|num|number))?"
)


@dataclass(slots=True)
class Column:
    """One column's role, and what it rests on.

    Attributes:
        notation: A variable's decimal mark, or a time's format or unit.
        seen: How many values were looked at. `numbers` of them were numbers, and `strays` samples the rest.
        dressed: Its numbers are spelt in ways that Arrow does not read, such as "true", "45%" or "1,234.5".
        calm: A variable's numbers since its last text, and `run` its texts since its last number.
        unread: Some of that text which was read as a gap.
        stated: The role that the format gave it.
    """

    role: Role = "empty"
    reason: str = "holds no values"
    notation: str | None = None
    seen: int = 0
    numbers: int = 0
    strays: list[str] = field(default_factory=list)
    dressed: bool = False
    calm: int = CALM_VALUES
    run: int = 0
    unread: str | None = None
    stated: StatedRole | None = None

    @property
    def is_variable(self) -> bool:
        return self.role == "variable" and self.run < TURNED_AFTER

    @property
    def has_enough_numbers(self) -> bool:
        few_spellings = len(self.strays) <= STRAY_SPELLINGS and 2 * self.numbers >= self.seen
        return self.numbers > 0 and (few_spellings or self.numbers >= (1 - STRAY_SHARE) * self.seen)


@dataclass(slots=True)
class Columns:
    """What is known of one stream's columns. Reading updates it, and msgspec can store it.

    `header`, `separator`, `zone` and `short_rows` (how many fields its shorter records have) are those of the
    last table of text, for a later part that has no header. `first_times` shows which way a feed runs.
    `lenient` lets the options name columns that have not come, as a stream's first records may lack some.
    The first `earlier` of `known` came with earlier input, and may be forgotten.
    """

    options: ReadOptions = field(default_factory=ReadOptions)
    known: dict[str, Column] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    separator: str | None = None
    decimal: str | None = None
    lenient: bool = False
    short_rows: list[int] = field(default_factory=list)
    zone: str | None = None
    first_times: list[float] = field(default_factory=list)
    earlier: int = 0

    def named(self, *roles: Role) -> list[str]:
        return [name for name, column in self.known.items() if column.role in roles]

    @property
    def variables(self) -> list[str]:
        return [name for name, column in self.known.items() if column.is_variable]

    @property
    def left_out(self) -> dict[str, str]:
        """Each column that is not a variable, with the reason."""
        absent = {
            name: f"no such column has come, though the {option} setting names it"
            for option, name in self._asked()
            if self._find(name) is None
        }
        return absent | {
            name: column.reason or f"numbers at first, but now text such as {quoted(column.unread)}"
            for name, column in self.known.items()
            if not column.is_variable and not (column.role == "empty" and name.startswith("Unnamed: "))
        }

    def notice(self) -> str:
        """A few lines that say which columns are used, which are not, and why."""
        count = len(self.variables)
        lines = [f"Using {count:,} variable{'s' * (count != 1)}: {listed(self.variables)}."]
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(name)
        lines += [f"Not {listed(names)}: {reason.rstrip('.')}." for reason, names in by_reason.items()]
        return "\n".join(lines + self.unread())

    def unread(self) -> list[str]:
        """A sentence on each variable in which text was read as a gap."""
        return [
            f"{quoted(name)} holds text such as {quoted(column.unread)} among its numbers, read as gaps."
            for name, column in self.known.items()
            if column.unread is not None and column.is_variable
        ]

    def is_plain_number(self, name: str, mark: str) -> bool:
        """Whether a parser may read this column straight into numbers, with that decimal mark."""
        column = self.known[name]
        settled = column.role == "variable" and column.seen >= SETTLED_AFTER
        return settled and not column.dressed and column.notation in (None, mark)

    def begin_table(self, header: list[str], separator: str, zone: str | None = None) -> None:
        if separator != self.separator:
            # Another kind of file may spell its numbers another way.
            self.decimal = None
            for name in self.variables:
                self.known[name].notation = None
        if header != self.header:
            self.short_rows, self.zone = [], None
        self.header, self.separator, self.zone = header, separator, zone or self.zone
        self.meet(header)

    def meet(self, names: Sequence[str]) -> None:
        """Takes note of new columns, and gives them the roles that the options ask for."""
        new = [name for name in names if name not in self.known]
        if not new:
            return
        if len(self.known) + len(new) > MAX_VARIABLES:
            self._forget_absent(set(names))
        if len(self.known) + len(new) > MAX_COLUMNS:
            raise InputError(f"it brings the stream to over {MAX_COLUMNS:,} columns, which is the limit.")
        self.known.update((name, Column()) for name in new)
        for option, wanted in self._asked():
            if (name := self._find(wanted)) not in new:
                continue
            if stated := self._stated_by(option, wanted):
                self._state(self.known[name], stated)
            elif option in FIXED_ROLES:
                self.known[name] = Column(*FIXED_ROLES[option])

    def _forget_absent(self, present: set[str]) -> None:
        """Keys that came and went must leave room for new ones. One that comes back is learnt again."""
        learnt = set(self.named("empty", "variable", "text")) - present
        absent = [
            name
            for name in list(self.known)[: self.earlier]
            if name in learnt and not self.known[name].stated
        ]
        # The oldest go, down to half the limit, so that this is seldom needed.
        for name in absent[: max(0, len(present | learnt) - MAX_VARIABLES // 2)]:
            del self.known[name]
            self.earlier -= 1

    def _stated_by(self, option: str, wanted: str) -> StatedRole | None:
        if option == "long":
            return "value" if wanted == self.options.long_columns[-1] else "name"
        return "key" if option == "by" else None

    def _state(self, column: Column, stated: StatedRole) -> None:
        if column.role == "empty" and stated in FIXED_ROLES:
            column.role, column.reason, column.seen = *FIXED_ROLES[stated], SETTLED_AFTER
        column.stated = stated

    def take_stated(self, roles: dict[str, StatedRole]) -> None:
        """A format's word holds for a column whose role neither the options nor its values have given yet."""
        for name, stated in roles.items():
            column = self.known.get(name)
            if column is None or (stated in ("time", "label") and getattr(self.options, stated)):
                continue
            overruled = (
                self.options.by if stated == "key" else stated in ("name", "value") and self.options.long
            )
            if column.stated is None and column.role != "left_out":
                self._state(column, "text" if overruled else stated)

    def require_asked(self) -> None:
        """Refuses an option that names no column, since a misspelt label would be learnt from."""
        for option, wanted in self._asked():
            if not self.lenient and self._find(wanted) is None:
                raise InputError(
                    f"--{option} names the column {quoted(wanted)}, "
                    f"but the columns are {listed(list(self.known), 50)}."
                )

    def _asked(self) -> list[tuple[str, str]]:
        options = self.options
        asked = [
            *(("ignore", name) for name in options.ignore),
            ("time", options.time),
            ("label", options.label),
            *(("only", name) for name in options.only),
            *(("where", name) for name in options.conditions),
            *(("by", name) for name in options.by),
            *(("long", name) for name in options.long_columns),
        ]
        return [(option, name) for option, name in asked if name is not None]

    def _find(self, wanted: str) -> str | None:
        """By name, by name in another letter case, or by position."""
        if wanted in self.known:
            return wanted
        for name in self.known:
            if name.casefold() == wanted.strip().casefold():
                return name
        if re.fullmatch(r"-?[0-9]{1,5}", wanted) and -len(self.header) <= int(wanted) < len(self.header):
            return self.header[int(wanted)]
        return None

    def learn(self, cells: dict[str, pa.Array]) -> dict[str, NDArray[np.bool_]]:
        """Gives roles to the columns that have none yet, or too few values to be sure of theirs.

        For each column whose role changed on the way, returns the rows at which it was a variable.
        """
        turning = {}
        for name, array in cells.items():
            column = self.known[name]
            if array.null_count == len(array):
                continue
            is_open = column.role in ("empty", "variable", "text") and column.seen < SETTLED_AFTER
            if is_open and (turns := self._learn_role(name, column, array)):
                to_come = len(turns) - np.searchsorted(turns, np.arange(len(array)), "right")
                turning[name] = (to_come % 2 == 1) != column.has_enough_numbers
        if len(self.variables) > MAX_VARIABLES:
            raise InputError(f"it has {len(self.variables):,} variables, and the limit is {MAX_VARIABLES:,}.")
        return turning

    def _learn_role(self, name: str, column: Column, cells: pa.Array) -> list[int]:
        """Returns the rows at which it turned from a variable to text, or back."""
        if name in INDEX_NAMES and (is_numeric(cells) or self._plain_numbers(cells) is not None):
            column.role, column.reason = "left_out", "the file's row index"
        elif not is_numeric(cells) and cells.type != pa.string():
            column.role, column.reason = "left_out", f"holds {cells.type} values, not numbers or text"
        elif column.role == "empty" and not column.stated and self._is_identifier(name, cells):
            self._state(column, "identifier")
        elif column.role == "empty" and not column.stated and _VERSION.fullmatch(name):
            column.role, column.reason, column.seen = "text", "a version, shown as text", SETTLED_AFTER
        elif column.role == "empty" and not self._is_wanted(name, column, cells):
            column.role, column.reason = "left_out", "not among those that --only names"
        else:
            turns = list(self._count_values(column, cells))
            if column.has_enough_numbers:
                column.role, column.reason = "variable", ""
            elif column.seen:
                column.role, column.reason = "text", _text_reason(name, column)
            return turns
        return []

    def _is_wanted(self, name: str, column: Column, cells: pa.Array) -> bool:
        """Text is left out later, by the stream's owner, since it may turn out to name a fleet's keys."""
        if not self.options.only or column.stated == "value":
            return True
        is_text = numbers.kinds([_first(cells)], self.options.missing)[0] is False
        return is_text or any(self._find(wanted) == name for _, wanted in self._asked())

    def _is_identifier(self, name: str, cells: pa.Array) -> bool:
        """By its name, if its first value is whole. `--only` keeps it a variable."""
        if not _IDENTIFIER.fullmatch(times.words(name)) or name in map(self._find, self.options.only):
            return False
        is_current = name[-1] in "dD" and self._find(name[:-1] + "q") is not None  # a motor's id and iq
        return not is_current and bool(re.fullmatch(r"\d+|0x[\da-f]+", _first(cells).strip().lower()))

    def _count_values(self, column: Column, cells: pa.Array) -> Iterator[int]:
        if column.numbers == column.seen:
            wanted, count = SETTLED_AFTER - column.seen, None
            if (values := self._plain_numbers(cells)) is not None:
                count = min(wanted, int(np.count_nonzero(~np.isnan(values))))
            elif not self.options.missing and numbers.are_bare_numbers(first := cells.drop_null()[:wanted]):
                count = len(first)
            if count is not None:
                column.seen = column.numbers = column.seen + count
                return
        rows = np.flatnonzero(numbers.floats(cells.is_valid()))
        cells, was_variable = numbers.strings(cells.drop_null()), column.has_enough_numbers
        for start in range(0, len(cells), SETTLED_AFTER):
            texts = cells[start : start + SETTLED_AFTER].to_pylist()
            for at, is_number in enumerate(numbers.kinds(texts, self.options.missing)):
                if is_number is None:
                    continue
                # Ports may be in hex for a while, but a column that starts so holds codes.
                is_number = is_number or bool(
                    column.numbers and re.match(numbers.HEXADECIMAL, texts[at].lower())
                )
                column.seen, column.numbers = column.seen + 1, column.numbers + is_number
                if not is_number and len(column.strays) <= STRAY_SPELLINGS:
                    column.strays = list(dict.fromkeys([*column.strays, texts[at][:100]]))
                if column.numbers and was_variable != column.has_enough_numbers:
                    was_variable = not was_variable
                    if column.seen > 1:
                        yield int(rows[start + at])
                if column.seen == SETTLED_AFTER:
                    return

    def _plain_numbers(self, cells: pa.Array) -> np.ndarray | None:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return numbers.floats(cells)
        return None


TEXT_REASON = "text, shown with the records"
FIXED_ROLES: dict[str, tuple[Role, str]] = {
    "ignore": ("left_out", "ignored as asked"),
    "time": ("time", "the records' time"),
    "label": ("label", "the label, scored against and never learnt from"),
    "key": ("text", "says what each record is of"),
    "name": ("text", "names each record's variable"),
    "identifier": ("text", "an identifier, shown with the records"),
    "text": ("text", "text, as its format states"),
}


def is_numeric(cells: pa.Array) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return cells.type == numbers.FLOAT or any(test(cells.type) for test in tests)


def _first(cells: pa.Array) -> str:
    return str(numbers.strings(cells.drop_null()[:1])[0].as_py())


def _text_reason(name: str, column: Column) -> str:
    if column.numbers:
        return mixed_reason(column.strays[0])
    if times.is_named_like_time(name) and re.search(r"\d\D+\d", column.strays[0]):
        return f"text such as {quoted(column.strays[0])}, which is no whole date in a form that is known"
    if re.fullmatch(r"[<>~]?[+-]?\d+([.,]\d+)? ?[^\d\s]{1,5}", column.strays[0]):
        return f"text such as {quoted(column.strays[0])}, which is not a plain number"
    return TEXT_REASON


def mixed_reason(stray: str) -> str:
    return f"numbers mixed with text such as {quoted(stray)}. If that text marks a gap, pass it to --missing"


def listed(names: Sequence[str], most: int = MOST_NAMED) -> str:
    shown = ", ".join(quoted(name) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
