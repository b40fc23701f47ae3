"""Particle image velocimetry, one vector a line: OpenPIV, TSI Insight, DaVis, and plain x, y, u, v."""

import io
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from anabranch import InputError

_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_TITLE = re.compile(r"(.*?)\s*(?:[\[(](.*)[\])]|\s(\S+/\S+|[mcu]?m|pixels?|px))?")
_LONGEST_HEADER = 4_000  # characters of a line: the search for its titles takes the square of that
_MOTION = r"(vel(ocity)?|disp(lacement)?|comp(onent)?)"
_COLUMNS = {
    "x": r"x|x.?(pos|coord)[a-z]*|(pos|coord)[a-z]*.?x",
    "y": r"y|y.?(pos|coord)[a-z]*|(pos|coord)[a-z]*.?y",
    "u": rf"u|[uv].?x|dx|{_MOTION}.?[ux]|[ux].?{_MOTION}",
    "v": rf"v|[uv].?y|dy|{_MOTION}.?[vy]|[vy].?{_MOTION}",
    "good": r"chc|is.?valid|valid|vector type",
    "bad": r"flags?|mask(ed)?|invalid|status|outlier|rejected",
}


def _is_data(line: str) -> bool:
    cells = re.findall(r'[^\s,;"]+', line)
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers >= max(2, 0.6 * len(cells)) and not line.startswith("# ")


def _separator(line: str) -> str:
    """Commas come last, since with any other separator they may be decimal commas."""
    if ";" in line:
        return ";"
    if re.search(r",\s", line) or ("," in line and len(line.split()) < 4):
        return ","
    return "\t" if "\t" in line and " " not in line else r"\s+"


def _names_x_and_y(columns: list[tuple[str, str]]) -> bool:
    return all(any(re.fullmatch(_COLUMNS[role], name) for name, _ in columns) for role in "xy")


def _columns(header: list[str], separator: str, count: int) -> list[tuple[str, str]]:
    """The (name, units) of each column, as far as the header gives them."""
    text = " ".join(header)
    if text.startswith("#DaVis"):
        quoted = re.findall(r'"([^"]*)"', text)
        quoted = quoted if len(quoted) > 1 else ["", ""]
        names = "xyzuv" if "3D" in text and count >= 6 else "xyuv"
        return [(name, quoted[-1] if name in "uv" else quoted[1]) for name in names]
    # A line of units may stand under the names.
    if len(header) > 1 and not _names_x_and_y(_columns(header[-1:], separator, count)):
        named, units = _columns(header[-2:-1], separator, count), re.split(separator, header[-1].strip(" #%"))
        if _names_x_and_y(named) and len(named) == len(units) and "=" not in header[-1]:
            stated = [unit.strip(' "[]()') for unit in units]
            return [(name, unit or own) for (name, own), unit in zip(named, stated, strict=True)]
    if tecplot := re.search(r'VARIABLES\s*=((?:\s*"[^"]*"\s*,?)+)', text, re.IGNORECASE):
        titles = re.findall(r'"([^"]*)"', tecplot[1])
    elif header and separator in header[-1]:
        titles = header[-1].split(separator)
    else:
        titles = re.findall(r"[^\s,;#%]+(?:\s*[\[(].*?[\])])?", header[-1] if header else "")
    matches = [_TITLE.fullmatch(title.strip(' "\t#%')) for title in titles]
    return [(match[1].lower(), match[2] or match[3] or "") for match in matches if match]


def _table(path: Path, body: str, start: int, separator: str) -> pd.DataFrame:
    """Indexed by line number. Columns that hold any text are left as text."""
    if "#" in body:
        body = re.sub(r"(?m)^# .*", "", body)
    body = body.replace("\N{MINUS SIGN}", "-")
    if separator != "," and "." not in body:
        body = body.replace(",", ".")
    options = {"header": None, "skipinitialspace": True, "skip_blank_lines": False, "low_memory": False}
    try:
        table = pd.read_csv(io.BytesIO(body.encode()), sep=separator, **options)
    except pd.errors.ParserError as error:
        line = re.search(r"line (\d+)", str(error))
        where = f", line {start + int(line[1]):,}" if line else ""
        raise InputError(
            f"{path.name}{where}: the number of columns changes. Save one table a file."
        ) from None
    table.index += start + 1
    return table.dropna(how="all") if table[0].hasnans else table


def _numbers(path: Path, column: pd.Series, gaps: bool = True) -> np.ndarray:
    values = column.to_numpy()
    if values.dtype == float and (gaps or np.isfinite(values).all()):
        return values
    numbers = pd.to_numeric(column.map(str) if values.dtype == object else column, errors="coerce").astype(
        float
    )
    wrong = numbers.isna() & column.notna() if gaps else ~np.isfinite(numbers)
    if wrong.any():
        line = wrong.idxmax()
        found = "is empty" if pd.isna(column[line]) else f'holds "{column[line]}"'
        raise InputError(
            f"{path.name}, line {line:,}: column {column.name + 1} {found}, but a number is needed."
        )
    return numbers.to_numpy()


def _roles(path: Path, table: pd.DataFrame, names: list[str]) -> dict[str, list[int]]:
    """The columns that play each role: by their names, or else in OpenPIV's order."""
    found = {
        role: [i for i, name in enumerate(names[: table.shape[1]]) if re.fullmatch(pattern, name)]
        for role, pattern in _COLUMNS.items()
    }
    if all(found[role] for role in "xyuv"):
        # The two components are spelt alike: "V" beside "Vx" and "Vy" is the speed.
        pairs = [(i, j) for i in found["u"] for j in found["v"] if len(names[i]) == len(names[j])]
        pairs = pairs or list(product(found["u"], found["v"]))
        plain = [(i, j) for i, j in pairs if names[i] + names[j] == "uv"]
        if len(pairs := plain or pairs) > 1:
            choices = " or ".join(f"{names[i]}, {names[j]}" for i, j in pairs[:4])
            raise InputError(f"{path.name} has more than one vector: {choices}. Keep one of them.")
        found["u"], found["v"] = ([column] for column in pairs[0])
        return found
    count = table.shape[1]
    if count < 4 or len(names) == count or (len(names) > count and any(found[role] for role in "xyuv")):
        held = ", ".join(names) or f"{count} columns"
        raise InputError(f"{path.name} has {held}. A PIV table needs the columns x, y, u and v.")
    # Further columns are flags if they hold only 0 and 1, or else signal to noise.
    flags = [i for i in range(4, count) if table[i].isin((0, 1)).all() and table[i].mean() < 0.5]
    if count > 4 + len(flags) and table[2].nunique() == 1:
        raise InputError(
            f"{path.name}: column 3 is constant, so it may be z or u. Name the columns in a first line."
        )
    return {"x": [0], "y": [1], "u": [2], "v": [3], "good": [], "bad": flags}


def _axis(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grid lines among positions that may differ in their last digits, and the line of each position."""
    distinct = np.unique(positions)
    gaps = np.diff(distinct)
    lines = distinct[np.append(True, gaps > 1e-3 * gaps.max(initial=0))]
    line = np.searchsorted(lines, positions, "right") - 1
    # Where whole lines are left out of an even grid, they are put back as missing.
    steps = np.diff(lines) / np.diff(lines).min(initial=np.inf)
    if (
        1 < steps.max(initial=0).round() <= len(lines)
        and np.abs(steps - steps.round()).max() < 0.02
        and np.median(steps.round()) == 1
    ):
        places = np.r_[0, np.cumsum(steps.round()).astype(int)]
        return np.interp(np.arange(places[-1] + 1), places, lines), places[line]
    return lines, line


def open_piv(path: Path) -> list[xr.Dataset]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        above = []
        while (first := file.readline()) and not _is_data(first):
            above.append(first[:_LONGEST_HEADER].removesuffix("\n"))
        body = first + file.read()
    if not body:
        raise InputError(
            f"{path.name} holds no lines of numbers. A PIV table is UTF-8 text: x, y, u, v a line."
        )
    header, separator = [line for line in above if line.strip(" \t,;")], _separator(first.strip())
    if re.search(r"(F|DATAPACKING)\s*=\s*BLOCK", " ".join(header), re.IGNORECASE):
        raise InputError(f"{path.name} is a Tecplot file in BLOCK order. Save it in POINT order.")
    table = _table(path, body, len(above), separator)
    columns = _columns(header, separator, table.shape[1])
    found = _roles(path, table, [name for name, _ in columns])
    x, y, u, v = (_numbers(path, table[found[role][0]], gaps=role in "uv") for role in "xyuv")
    bad = ~(np.maximum(np.abs(u), np.abs(v)) < 9e9)  # from there up, Insight means "no vector"
    for column in found["good"]:
        bad |= _numbers(path, table[column]) <= 0
    for column in found["bad"]:
        bad |= np.nan_to_num(_numbers(path, table[column])) != 0
    if re.search(r"davis|\bvelocity u \[", " ".join(header), re.IGNORECASE):  # DaVis 10 does not name itself
        bad |= (u == 0) & (v == 0)
    (xs, across), (ys, row) = _axis(x), _axis(y)
    if len(xs) * len(ys) > 10 * len(x):
        raise InputError(
            f"{path.name}: its {len(x):,} points are scattered. Interpolate them to a grid first."
        )
    nodes = row * len(xs) + across
    if np.bincount(nodes).max() > 1:
        raise InputError(
            f"{path.name} has more than one vector at a position. Save one frame or plane a file."
        )
    values = np.full((2, len(ys), len(xs)), np.nan)
    for plane, component in zip(values, (u, v), strict=True):
        plane.put(nodes, np.where(bad, np.nan, component))
    stated = {i: {"units": unit} for i, (_, unit) in enumerate(columns) if unit}
    x_units, y_units, u_units, v_units = (stated.get(found[role][0], {}) for role in "xyuv")
    variables = {"u": (("y", "x"), values[0], u_units), "v": (("y", "x"), values[1], v_units)}
    return [xr.Dataset(variables, {"x": ("x", xs, x_units), "y": ("y", ys, y_units)})]
