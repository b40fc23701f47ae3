"""Numbers and gaps, as people and spreadsheets spell them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

GAPS = (
    *("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "\\N"),
    *("NA", "N/A", "n.a.", "<NA>", "NaN", "-NaN", "NaT", "NULL", "None", "nil", "missing"),
    *("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
FLOAT, INTEGER, TEXT = pa.float64(), pa.int64(), pa.string()
_arrow_type = cache(pa.from_numpy_dtype)
PROBED_CELLS = 32
APOSTROPHE = "\N{RIGHT SINGLE QUOTATION MARK}"
HEXADECIMAL = "^0x[0-9a-f]{1,16}$"
THOUSANDS = {".": ",", ",": "."}
PADDING = " \t\0\"'%$€£\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{THOUSANDS[mark]} '{APOSTROPHE}]\d{{3}})+"
    return rf"^[+-]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?$|^[+-]?inf(?:inity)?$"


_LOOSE_NUMBER = re.compile(
    r"(?!(?:[12]?\d?\d\.){3}[12]?\d?\d$)"  # an IP address is no number with points between its thousands
    r"[(+\N{MINUS SIGN}-]?(?:\d+(?:[.,'\s]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:(?:e[+-]?|d[+-])\d+)?[)-]?"
    r"|[+-]?inf(?:inity)?|true|false"
)
NUMBER = {mark: _pattern(mark) for mark in THOUSANDS}


@lru_cache(maxsize=64)
def gap_spellings(missing: tuple[str, ...]) -> list[str]:
    """Each spelling of a gap, in the usual letter cases."""
    return sorted({case(gap) for gap in (*GAPS, *missing) for case in (str, str.lower, str.upper)})


@lru_cache(maxsize=64)
def _lower_gaps(missing: tuple[str, ...]) -> frozenset[str]:
    return frozenset(gap.strip(PADDING).lower() for gap in (*GAPS, *missing))


def gap_numbers(missing: Iterable[str]) -> list[float]:
    """Those that are numbers, so that -999 also matches -999.0."""
    return [
        float(gap.replace(",", "."))
        for gap in missing
        if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", gap, re.I | re.A)
    ]


def tidied(cells: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    """Strings in one plain form (lower case, no padding, a leading minus), with null for gaps."""
    cells = pc.utf8_lower(pc.utf8_trim(cells, PADDING))
    gaps = pa.array(list(_lower_gaps(missing)), pa.string())
    cells = pc.if_else(pc.is_in(cells, gaps), pa.scalar(None, pa.string()), cells)
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    for pattern, plain in (
        (r"^\(\$?([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2"),
        (r"(\d)d([+-]\d+)$", r"\1e\2"),  # as Fortran writes exponents
        ("^true$", "1"),
        ("^false$", "0"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


def _matching(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.fill_null(pc.match_substring_regex(cells, pattern), False))


def parsed(cells: pa.Array, mark: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The values of tidied cells, and which of them hold something that is neither a number nor a gap."""
    good = _matching(cells, NUMBER[mark])
    plain = pc.replace_substring_regex(cells.filter(good), rf"[{THOUSANDS[mark]} '{APOSTROPHE}]", "")
    values = np.full(len(cells), np.nan)
    values[good] = floats(pc.replace_substring(plain, ",", "."))
    others = ~good & np.asarray(cells.is_valid())
    if others.any() and (is_hex := _matching(cells, HEXADECIMAL)).any():
        values[is_hex] = floats(cells.filter(is_hex).cast(pa.uint64()))
        others &= ~is_hex
    return values, others


def plainly_parsed(cells: pa.Array, mark: str, missing: tuple[str, ...]) -> NDArray[np.float64]:
    """The fast way, for digits and gaps alone. Raises `pa.ArrowInvalid` for anything else."""
    if mark == ",":
        # No cell changes its length, so all are respelt at once. A point must fail, as it may part thousands.
        present, offsets, text = cells.buffers()
        respelt = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b".,", b"_.")))
        cells = pa.Array.from_buffers(
            cells.type, len(cells), [present, offsets, respelt], offset=cells.offset
        )
    with suppress(pa.ArrowInvalid):
        return floats(cells)
    return floats(pc.if_else(pc.is_in(cells, pa.array(gap_spellings(missing))), None, cells))


def without_empty(cells: pa.Array) -> pa.Array:
    """Null in place of each empty string."""
    filled = pc.binary_length(cells).cast(pa.bool_())
    return cells if filled.false_count == 0 else pc.if_else(filled, cells, None)


def floats(cells: pa.Array) -> NDArray[np.float64]:
    """Numbers, booleans or plainly spelt strings, with NaN for null. Raises `pa.ArrowInvalid` for others."""
    if cells.type == INTEGER and len(cells) and not cells.null_count:
        # NumPy converts in half of Arrow's time.
        return np.frombuffer(cells.buffers()[1], np.int64, len(cells), 8 * cells.offset).astype(np.float64)
    if cells.type != FLOAT:
        if len(cells) > PROBED_CELLS and pa.types.is_string(cells.type):
            # Arrow words an error for every cell that is no number, so text is best refused by its start.
            cells[:PROBED_CELLS].cast(FLOAT)
        cells = cells.cast(FLOAT, safe=False)
    if not len(cells):
        return np.empty(0)
    # Read from the buffers, because `to_numpy` imports pandas, which takes as long as a small file does.
    present, data = cells.buffers()
    values = np.frombuffer(data, np.float64, len(cells), 8 * cells.offset)
    if not cells.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")
    return np.where(bits[cells.offset : cells.offset + len(cells)], values, np.nan)


def as_arrow(values: NDArray[np.number]) -> pa.Array:
    """Without `pa.array`, which imports pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), [None, buffer])


def strings(cells: pa.Array) -> pa.Array:
    """Lists and the like become JSON."""
    try:
        return cells.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values = cells.to_pylist()
        return pa.array([None if value is None else json.dumps(value, default=str) for value in values], TEXT)


def are_bare_numbers(cells: pa.Array) -> bool:
    """Whether each string is just a number, with either decimal mark. Much faster than `kinds`."""
    bare = pc.match_substring_regex(cells, r"^-?[0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?$")
    return bool(bare.true_count == len(cells))


def kinds(cells: list[str], missing: tuple[str, ...]) -> list[bool | None]:
    """For each cell: True for a number in either notation, False for text and None for a gap."""
    gaps = _lower_gaps(missing)
    found: dict[str, bool | None] = dict.fromkeys(cells)
    for cell in found:
        plain = cell.strip(PADDING).lower()
        found[cell] = None if plain in gaps else bool(_LOOSE_NUMBER.fullmatch(plain))
    return [found[cell] for cell in cells]
