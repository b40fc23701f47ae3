"""Which variables are the components of the vector, or the scalar fields."""

import re
from collections.abc import Hashable, Iterator, Sequence

import xarray as xr

from anabranch.errors import InputError
from anabranch.fields.axes import own_name, role_of
from anabranch.fields.selection import listing

_COMPONENT_DIMS = {"component", "components", "comp", "vector", "channel", "channels", "uv", "xy", "xyz"}
_SPELLINGS = [
    ("u", "v", "w"),
    ("x", "y", "z"),
    ("eastward", "northward", "upward"),
    ("east", "north", "up"),
    ("zonal", "meridional", "vertical"),
    ("u_eastward", "v_northward", "w"),
    ("zocrtx", "mecrty", "vecrtz"),
]
_MOTION = re.compile(r"wind|wnd|vel|current|flow|^[uv]_?[xy]$", re.IGNORECASE)
_NOT_FIELDS = re.compile(
    r"(.*_)?([tuvf]?mask|flags?|bnds|bounds|vertices)(_.*)?|(x|nav_)?(lat(itude)?|lon(g|gitude)?)([_#].*)?|"
    r"e[123][tuvwf](_.*)?|mapfac_.*|[xyz]_(rho|[uvw]|psi|vert)|cell_thickness|thkcello",
    re.IGNORECASE,
)
# What WRF, ROMS and NEMO step forward in time, among the many diagnostics that they also write.
_STATE = re.compile(r"T|QVAPOR|[UVW]|temp|salt|[uv]|[tsuv]oce|thetao|[suv]o|vo(temper|saline|zocrtx|mecrty)")
REFUSAL = "refusal"  # the attribute of a variable that cannot be served, should it be asked for


def _data_variables(dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """Without their coordinates, which take xarray far longer to look up."""
    return {name: dataset.variables[name] for name in dataset.data_vars}


def split_components(dataset: xr.Dataset) -> xr.Dataset:
    """Splits a variable that has a component dimension into `name_x`, `name_y`, `name_z`."""
    for name, array in _data_variables(dataset).items():
        dim = next((dim for dim in array.dims if str(dim).lower() in _COMPONENT_DIMS), None)
        if dim is not None and array.sizes[dim] <= 16:
            suffixes = "xyz"[: array.sizes[dim]] if array.sizes[dim] in (2, 3) else range(array.sizes[dim])
            stem = str(name).rstrip("_")
            parts = {f"{stem}_{end}": array.isel({dim: i}) for i, end in enumerate(suffixes)}
            dataset = dataset.drop_vars([name]).assign(parts)
    return dataset


def gridded(dataset: xr.Dataset) -> list[str]:
    """The numeric variables with at least two dimensions."""
    return [
        str(name) for name, a in _data_variables(dataset).items() if a.ndim >= 2 and a.dtype.kind in "fiub"
    ]


def check_named(dataset: xr.Dataset, names: Sequence[str]) -> None:
    for name in names:
        if name not in gridded(dataset):
            raise InputError(f'There is no gridded variable "{name}". {_inventory(dataset)}')
        if refusal := dataset.variables[name].attrs.get(REFUSAL):
            raise InputError(refusal)
    if len(set(names)) < len(names):
        raise InputError(f"--fields names a variable twice: {','.join(names)}.")


def _inventory(dataset: xr.Dataset) -> str:
    if names := gridded(dataset):
        return f"The input holds {listing(names, 30)}."
    if any(array.ndim == 1 and array.size > 4 for array in dataset.data_vars.values()):
        return (
            "The input holds only lists of points (a reduced Gaussian grid, a mesh or stations). "
            "Interpolate them to a regular grid first."
        )
    return "The input holds no numeric variable with two or more dimensions."


def _siblings(name: str) -> Iterator[tuple[str, str]]:
    """What the second and third components would be called, if `name` were the first."""
    for first, second, third in _SPELLINGS:
        for match in re.finditer(first, name):
            start, end = match.span()
            if start == 0 or end == len(name) or not (name[start - 1].isalpha() and name[end].isalpha()):
                yield name[:start] + second + name[end:], name[:start] + third + name[end:]


def _dims(dataset: xr.Dataset, name: str, least: int = 1) -> set[str]:
    return {own_name(dim) for dim, size in dataset.variables[name].sizes.items() if size >= least}


def _candidates(dataset: xr.Dataset) -> list[tuple[str, ...]]:
    names = [name for name in gridded(dataset) if not _NOT_FIELDS.fullmatch(name)]
    lower = {name.lower(): name for name in names}
    standard = {name: str(dataset.variables[name].attrs.get("standard_name", "")) for name in names}
    dims = {name: _dims(dataset, name) for name in names}
    found = []
    for u in names:
        pairs = [(lower[v], lower.get(w)) for v, w in _siblings(u.lower()) if v in lower]
        if not pairs and _MOTION.search(standard[u]):
            wanted = {v for v, _ in _siblings(standard[u])}
            pairs = [(v, None) for v in names if standard[v] in wanted and dims[v] == dims[u]]
        for v, w in pairs:
            vertical = [
                n for n in names if re.match("upward_.*velocity|lagrangian_tendency_of_air_p", standard[n])
            ]
            w = w or next((n for n in vertical if dims[n] == dims[u]), None)
            if {u.lower(), v.lower()} != {"x", "y"}:
                found.append((u, v, w) if w and dims[w] == dims[u] else (u, v))
    return list(dict.fromkeys(found))


def find_vector(dataset: xr.Dataset, wanted_dims: Sequence[str], notes: list[str]) -> tuple[str, ...]:
    """The names of u, v and, if there is one, w. `wanted_dims` are those that the user chose from."""
    candidates = _candidates(dataset)
    if not candidates:
        raise InputError(
            f"No pair of variables looks like u and v. {_inventory(dataset)} Name them: --fields U,V."
        )

    def rank(names: tuple[str, ...]) -> tuple[bool, ...]:
        u = dataset[names[0]]
        roles = {role_of(dataset, dim)[0] for dim, size in u.sizes.items() if size > 1}
        wants_level = any(role_of(dataset, dim)[0] == "z" for dim in wanted_dims)
        return (
            all(dim in _dims(dataset, names[0]) for dim in wanted_dims if dim in dataset.dims),
            _dims(dataset, names[0]) == _dims(dataset, names[1]),
            names[0].lower() == "u",
            bool(
                _MOTION.search(
                    f"{names[0]} {u.attrs.get('standard_name', '')} {u.attrs.get('long_name', '')}"
                )
            ),
            ("z" in roles) == wants_level,
        )

    if len(candidates) == 1:
        return candidates[0]
    ranks = {names: rank(names) for names in candidates}
    best = [names for names in candidates if ranks[names] == max(ranks.values())]
    if len(best) > 1:
        raise InputError(f"The input holds more than one vector field. Pass {_options(best)}.")
    others = [names for names in candidates if names != best[0]]
    if others and best[0][0].lower() != "u":
        notes.append(f"Using {best[0][0]} and {best[0][1]}. For another vector, pass {_options(others)}.")
    return best[0]


def _options(candidates: Sequence[tuple[str, ...]]) -> str:
    return " or ".join(f"--fields {','.join(names[:2])}" for names in candidates)


def find_scalars(dataset: xr.Dataset, mask: str | None, notes: list[str]) -> tuple[str, ...]:
    """The variables on the grid with the most nodes, without masks, bounds and coordinates."""
    names = [name for name in gridded(dataset) if name != mask and not _NOT_FIELDS.fullmatch(name)]
    if not names:
        raise InputError(f"No variable looks like a field. {_inventory(dataset)}")
    largest = _dims(dataset, max(names, key=lambda name: dataset.variables[name].size), 2)
    if others := [name for name in names if _dims(dataset, name, 2) != largest]:
        notes.append(f"Left out, since they lie on other dimensions: {listing(others)}. --fields chooses.")
    names = [name for name in names if name not in others]
    state = [name for name in names if _STATE.fullmatch(name)]
    if largest & {"bottom_top", "s_rho", "deptht"} and len(names) > 6 and len(state) > 1:
        rest = listing([name for name in names if name not in state])
        notes.append(f"Using the model's state: {listing(state)}. --fields chooses among these and {rest}.")
        return tuple(state)
    return tuple(names)
