"""InfluxDB's line protocol. Arrow splits a block of lines at once, and Python reads each series once."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch_connectors.batches import StatedRole
from anabranch_connectors.config.reading import MAX_COLUMNS, piece_rows
from anabranch_connectors.formats import series
from anabranch_connectors.formats.contract import Content, Format, filled_lines
from anabranch_connectors.formats.inputs import ByteBlock
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.records.pieces import EXCERPT_CHARACTERS, Flaw, Piece

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?|[-+]?\d+[iu]"
_FIELD = rf"""[^ ,=]+=(?:{_NUMBER}|"[^ ,="]*"|[tTfF]|[tT]rue|TRUE|[fF]alse|FALSE)"""
_LINE = rf"^[^ ,]+(?:,[^ ,=]+=[^ ,=]+)* +{_FIELD}(?:,{_FIELD})*(?: +-?\d{{1,19}})?$"
_FORM = "it is not line protocol, which is: measurement,tag=text field=1.5,other=2i timestamp"
_ESCAPED = re.compile(r"""(?<==)"((?:[^"\\\n]|\\.)*+)"(?=[ ,\r\n])|\\([ ,=])""")
_UNESCAPED = re.compile(r'\\(["\\])')
# While a line is split, separators that are escaped or quoted are hidden as these control characters.
# So is all white space but the space, at which Arrow would split too.
_BLANKS = "\t\v\f"
_HIDE = str.maketrans(' ,="' + _BLANKS, "\1\2\3\4\5\6\7")
_SHOW = {hidden: shown for shown, hidden in _HIDE.items()}


def _hidden(match: re.Match[str]) -> str:
    if match[2]:
        return match[2].translate(_HIDE)
    return '"' + _UNESCAPED.sub(r"\1", match[1]).translate(_HIDE) + '"'


def _masked(text: str) -> str:
    return _ESCAPED.sub(_hidden, text) if '"' in text or "\\" in text else text


def _recognises(content: Content) -> bool:
    lines = content.head[: 1 << 16].decode(errors="replace").splitlines()
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    return bool(re.match(_LINE, _masked(first + "\n").strip()))


def _read(content: Content) -> Iterator[Piece]:
    for block in content.blocks():
        yield from _pieces(block, content.columns.options.by)


def _pieces(block: ByteBlock, by: tuple[str, ...]) -> Iterator[Piece]:
    text = _masked(block.data.decode(errors="replace"))
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text]), "\n").values)
    is_good = _flags(pc.match_substring_regex(lines, _LINE))
    is_record = ~_flags(pc.starts_with(lines, "#")) & (_numbers(pc.binary_length(lines)) > 0)
    flaws = [
        Flaw(block.first + at, _FORM, lines[at].as_py()[:EXCERPT_CHARACTERS].translate(_SHOW))
        for at in np.flatnonzero(is_record & ~is_good).tolist()
    ]
    places = np.flatnonzero(is_record & is_good)
    if not len(places):
        if flaws:
            yield Piece(pa.table({}), places, flaws)
        return
    for blank in filter(text.__contains__, _BLANKS):
        lines = pc.replace_substring(lines, blank, blank.translate(_HIDE))
    parts = pc.ascii_split_whitespace(lines.take(as_arrow(places)))
    starts = _numbers(parts.offsets)
    is_timed, starts = np.diff(starts) == 3, starts[:-1]
    seconds = np.full(len(places), np.nan)
    stamps = parts.values.take(as_arrow(starts[is_timed] + 2)).cast(pa.float64())
    seconds[is_timed] = series.epoch_seconds(_numbers(stamps))
    heads = parts.values.take(as_arrow(starts)).dictionary_encode()
    known = [_series(head, by) for head in heads.dictionary.to_pylist()]
    fields = pc.split_pattern(parts.values.take(as_arrow(starts + 1)), ",")
    owners = _numbers(pc.list_parent_indices(fields))
    names, columns, cells = _fields(fields.values, _numbers(heads.indices)[owners], known)
    numbers, is_text = _values(cells)
    named = dict.fromkeys(name for keys, *_ in known for name in keys)
    shared = {name: pa.array([keys.get(name) for keys, *_ in known]).take(heads.indices) for name in named}
    shared |= {series.TIME: as_arrow(seconds)} if is_timed.any() else {}
    texts = np.unique(columns[is_text]).tolist()
    roles: dict[str, StatedRole] = dict.fromkeys(names, "value")
    roles |= {**{names[column]: "text" for column in texts}, series.TIME: "time", series.SOURCE: "key"}
    step = piece_rows(len(names))
    for start in range(0, len(places), step):
        part, count = slice(*owners.searchsorted([start, start + step])), min(step, len(places) - start)
        values = np.full((len(names), count), np.nan)
        values[columns[part], owners[part] - start] = numbers[part]
        table = {name: array.slice(start, count) for name, array in shared.items()}
        table |= {names[column]: as_arrow(values[column]) for column in np.unique(columns[part]).tolist()}
        for column in texts:
            shown: list[str | None] = [None] * count
            for at in (np.flatnonzero(columns[part] == column) + part.start).tolist():
                shown[owners[at] - start] = cells[at].as_py().strip('"').translate(_SHOW)
            table[names[column]] = pa.array(shown, pa.string())
        numbered = block.first + places[start : start + step]
        mine = len(flaws) if start + step >= len(places) else sum(flaw.line < numbered[-1] for flaw in flaws)
        yield Piece(pa.table(table), numbered, flaws[:mine], roles=roles)
        flaws = flaws[mine:]


@lru_cache(maxsize=65_536)
def _series(head: str, by: tuple[str, ...]) -> tuple[dict[str, str], str, str]:
    """The columns that name its machine, its measurement, and the end of its variables' names."""
    measurement, *pairs = head.split(",")
    tags = {
        tag.translate(_SHOW): value.translate(_SHOW) for tag, _, value in (p.partition("=") for p in pairs)
    }
    keys, suffix = series.identify(tags, by)
    return keys, measurement.translate(_SHOW), suffix


def _fields(
    fields: pa.Array, heads: NDArray[np.int64], known: list[tuple[dict[str, str], str, str]]
) -> tuple[list[str], NDArray[np.int64], pa.Array]:
    """The variables' names, and each field's variable and cell."""
    halves = pc.split_pattern(fields, "=").values
    keys = halves.take(as_arrow(np.arange(0, len(halves), 2))).dictionary_encode()
    spelt = [key.translate(_SHOW) for key in keys.dictionary.to_pylist()]
    kinds: dict[tuple[str, str], int] = {}
    kind_of = np.array([kinds.setdefault(one[1:], len(kinds)) for one in known], np.int64)
    pairs = as_arrow(kind_of[heads] * len(spelt) + _numbers(keys.indices)).dictionary_encode()
    if len(pairs.dictionary) > MAX_COLUMNS:
        raise InputError(f"it has over {MAX_COLUMNS:,} series of one machine, which is the limit. Pass --by.")
    listed = list(kinds)
    found = (divmod(pair, len(spelt)) for pair in pairs.dictionary.to_pylist())
    names = [series.variable_name(listed[kind][0], spelt[key], listed[kind][1]) for kind, key in found]
    # A variable may not take the name of the time or of the key.
    names = [name + "_" * (name in (series.TIME, series.SOURCE)) for name in names]
    # "a.b value=1" and "a b=1" are one variable.
    distinct = {name: column for column, name in enumerate(dict.fromkeys(names))}
    columns = np.array([distinct[name] for name in names])[_numbers(pairs.indices)]
    return list(distinct), columns, halves.take(as_arrow(np.arange(1, len(halves), 2)))


def _values(cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each cell's number, and whether it is text instead."""
    offsets, data = np.frombuffer(cells.buffers()[1], np.int32), np.frombuffer(cells.buffers()[2], np.uint8)
    initials = data[offsets[cells.offset : cells.offset + len(cells)]]
    is_text, is_word = initials == ord('"'), initials > ord("9")
    numbers = np.where(is_word, initials | 32 == ord("t"), np.nan)
    if len(rest := np.flatnonzero(~is_text & ~is_word)):
        digits = cells if len(rest) == len(cells) else cells.take(as_arrow(rest))
        numbers[rest] = _numbers(pc.ascii_trim(digits, "iu+").cast(pa.float64()))
    return numbers, is_text


def _numbers(array: pa.Array) -> np.ndarray:
    return np.from_dlpack(array)  # Not by `to_numpy`, which imports pandas.


def _flags(array: pa.Array) -> NDArray[np.bool_]:
    return _numbers(array.cast(pa.uint8())).view(bool)


LINE_PROTOCOL = Format(
    read=_read,
    recognises=_recognises,
    media_types=("application/x-influxdb-line-protocol",),
    suffixes=(".lp",),
    split=lambda message: [line for line in filled_lines(message) if not line.startswith(b"#")],
)
