"""The plain words in which the engine says what changed."""

import math
from collections.abc import Sequence
from functools import lru_cache

from anabranch.intake.variables import Variable


def listing(names: Sequence[Variable], most: int = 3) -> str:
    """ "a, b and c", or "a, b, c and 4 more". A column that has only a number is called "variable 7"."""
    return _listing(tuple(names[: most + 1]), len(names), most)


@lru_cache(4_096)
def _listing(first: tuple[Variable, ...], total: int, most: int) -> str:
    words = [str(name) for name in first]
    prefix = ""
    if len(words) > 1 and all(map(str.isdigit, words)):
        prefix = "variables "
    else:
        words = [f"variable {word}" if word.isdigit() else word for word in words]
    if total > most + 1:
        words[most] = f"{total - most} more"
    return prefix + " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, step: float = 0.0, sure: int = 15) -> str:
    """Four digits, or as many as show a difference of `step`. Whole numbers keep `sure` digits, if more."""
    value = 0.0 if abs(value) < 1e-6 * step else value
    digits = 4 if not (step > 0 and value) else min(max(math.ceil(math.log10(abs(value) / step)) + 2, 3), 15)
    if 10**digits <= abs(value) < 1e15:
        return f"{float(f'{value:.{max(digits, sure)}g}'):,.0f}"
    return f"{value:,.{digits}g}"


def sentence(clauses: list[str]) -> str:
    text = "; ".join(clauses)
    # A variable's name keeps its own case.
    return f"{'V' + text[1:] if text.startswith(('variable ', 'variables ')) else text}."


def opening_sentence(blocks: list[list[Variable]], valleys: list[Variable], variables: int) -> str:
    subspaces = len(blocks) + bool(valleys)
    found = counted(subspaces, "subspace") if subspaces else "no subspace"
    return f"The stream began with {counted(variables, 'variable')} and {found}."


def outlier_predicate(
    variable: Variable, subspace: Sequence[Variable] | None, breaks: bool, value: float
) -> str:
    """What follows the number of records. `value` is the variable's in the worst of them."""
    name, worst = listing([variable]), f" (at worst {number(value)})." if math.isfinite(value) else "."
    if subspace is None:
        return f"lay far from every cluster, mostly in {name}{worst}"
    if breaks:
        others = listing([other for other in subspace if other != variable])
        return f"had {name} far from what {others} would predict{worst}"
    return f"lay apart only in the subspace of {listing(subspace)}, mostly in {name}{worst}"


def cluster_sentence(
    clusters: int, cluster: int, records: int, variables: list[Variable], subspace: Sequence[Variable] | None
) -> str:
    what = f"A new cluster ({cluster})" if clusters == 1 else f"{clusters:,} new clusters"
    where = "" if subspace is None else f" in the subspace of {listing(subspace)}"
    apart = f", set apart by {listing(variables)}" if variables else ""
    return f"{what} appeared{where} with {counted(records, 'record')}{apart}."
