"""The method's options and limits."""

import math
from dataclasses import dataclass
from typing import Literal

from anabranch.errors import InputError

MAX_GROUP_SIZE = 1_000_000
MAX_GROUP_VALUES = 200_000_000
MIN_GROUP_SIZE = 30
"""A smaller group is labelled against the model and teaches it nothing."""
DEFAULT_GROUP_SIZE = 1_000


@dataclass(frozen=True, slots=True)
class StreamSettings:
    """Options of `SubspaceStream`. None is needed.

    Attributes:
        method: "default", or "paper" for the literal algorithm, which needs both thresholds.
        subspaces: False clusters the full space only.
        threshold: Links records this close, in scaled units (a variable's usual range is 1).
            Learnt for each space when None.
        threshold_scale: Multiplies the learnt threshold. Under 1 parts clusters, over 1 joins them.
        variable_threshold: Links variables whose distance, 1 - |r|, is at most this. 0.4 when None.
        accept_after: Groups after which a lasting shift is the new normal, for the service's detector.
        seed: Chooses the records that are sampled and remembered.
    """

    method: Literal["default", "paper"] = "default"
    subspaces: bool = True
    threshold: float | None = None
    threshold_scale: float = 1.0
    variable_threshold: float | None = None
    accept_after: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in ("default", "paper"):
            raise InputError(f'The method is "{self.method}", but it must be "default" or "paper".')
        for name in ("threshold", "threshold_scale", "accept_after"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} is {value}, but it must be a finite number above 0.")
        if self.variable_threshold is not None and not 0 < self.variable_threshold < 1:
            raise InputError(
                f"variable_threshold is {self.variable_threshold}, but it must lie between 0 and 1: "
                "it is a limit on 1 - |r|."
            )
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed is {self.seed}, but it must lie between 0 and {2**32 - 1}.")
        if self.method == "paper" and (self.threshold is None or self.variable_threshold is None):
            raise InputError(
                "The paper's method learns no threshold. Give both threshold and variable_threshold."
            )


def check_group_teaches(size: int) -> None:
    if size < MIN_GROUP_SIZE:
        raise InputError(f"The group size is {size}, but a group under {MIN_GROUP_SIZE} teaches nothing.")


def group_size_for(records: int) -> int:
    """The default group size for a file of this length: smaller where 1,000 would give too few groups."""
    for size in (DEFAULT_GROUP_SIZE, 500, 200, 100):
        if records >= 15 * size:
            return size
    return max(MIN_GROUP_SIZE, min(60, records))


def check_size(variables: int, records: int) -> None:
    most = min(MAX_GROUP_SIZE, MAX_GROUP_VALUES // variables)
    if not 0 < records <= most:
        raise InputError(
            f"The group has {records:,} records, but with {variables:,} variables it needs 1 to {most:,}."
        )
