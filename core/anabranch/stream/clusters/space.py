"""One space's lasting state: its threshold, its clusters and what it remembers of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.variables import Variable
from anabranch.simd import WIDTH
from anabranch.stream.clusters.one_space import SPACE, Kept
from anabranch.stream.density.looks import FLAGS, UNCHANGED, Landscape
from anabranch.stream.density.survey import Survey
from anabranch.stream.explain import nearest_points, scaled
from anabranch.stream.ids.assignment import CLUSTER, MOST_SLOTS
from anabranch.stream.results import FULL_SPACE, SubspaceSummary

FIRST_SLOTS = 4


@dataclass(slots=True)
class SpaceState:
    """`memory` follows the order of `variables`. `columns` finds them in the current groups."""

    id: int
    variables: tuple[Variable, ...]
    state: NDArray[np.void]
    clusters: NDArray[np.void]
    memory: NDArray[np.float64]
    columns: NDArray[np.int64]
    landscape: Landscape

    @classmethod
    def new(cls, id: int, variables: tuple[Variable, ...]) -> "SpaceState":
        state = np.zeros(1, SPACE)
        state["id"] = id
        width = len(variables)
        clusters, memory = np.zeros(FIRST_SLOTS, CLUSTER), np.zeros((FIRST_SLOTS, width, WIDTH))
        return cls(id, variables, state, clusters, memory, np.arange(width), Landscape())

    @property
    def slots(self) -> int:
        return int(self.state["slots"][0])

    @property
    def kept(self) -> Kept:
        return (
            self.state,
            self.clusters,
            self.memory,
            self.columns,
            self.landscape.landmarks,
            self.landscape.peaks,
        )

    @property
    def nbytes(self) -> int:
        return self.memory.nbytes + self.landscape.landmarks.nbytes

    def look(self, survey: Survey) -> bool:
        """Looks for peaks in the sample. Returns whether `kept` has changed."""
        found = self.landscape.look(survey, self.columns, subspace=self.id != FULL_SPACE)
        if found != UNCHANGED:
            self.state["just_looked"], self.state["of_flags"] = True, found == FLAGS
        return found != UNCHANGED

    def grow(self) -> None:
        used, slots = self.slots, min(max(FIRST_SLOTS, 2 * len(self.clusters)), MOST_SLOTS)
        clusters, memory = np.zeros(slots, CLUSTER), np.zeros((slots, len(self.variables), WIDTH))
        clusters[:used], memory[:used] = self.clusters[:used], self.memory[:used]
        self.clusters, self.memory = clusters, memory

    def take_variables(
        self, variables: tuple[Variable, ...], values: NDArray[np.float64], profile: NDArray[np.float64]
    ) -> None:
        """In a new variable, each remembered record takes the value of the record most like it in `values`.

        `values` is a group in the new `variables`, and `profile` the last group's, in the old ones.
        """
        before = {name: index for index, name in enumerate(self.variables)}
        kept = [index for index, name in enumerate(variables) if name in before]
        sources = [before[variables[index]] for index in kept]
        slots = self.slots
        memory = np.full((len(self.memory), len(variables), WIDTH), np.nan)
        if slots and 0 < len(kept) < len(variables):
            remembered = self.memory[:slots, sources].transpose(0, 2, 1).reshape(-1, len(kept))
            shared = profile[:, sources]
            likes = nearest_points(scaled(remembered, shared), scaled(values[kept].T, shared), 1)
            memory[:slots] = values[:, likes.reshape(slots, WIDTH)].transpose(1, 0, 2)
        memory[:, kept] = self.memory[:, sources]
        if len(kept) < len(variables):
            self.landscape = Landscape()
        elif self.landscape.peaks.size:
            self.landscape.landmarks = np.ascontiguousarray(self.landscape.landmarks[:, sources])
        self.memory, self.variables, self.columns = memory, variables, np.arange(len(variables))

    def enter_window(self, mark: int) -> None:
        """Starts the counts of clusters and outliers again, unless they are for the window of this mark."""
        state = self.state[0]
        if state["window"] != mark:
            state["window"], state["window_clusters"], state["window_outliers"] = mark, 0, 0

    def forget_window(self) -> None:
        self.state["window"] = self.clusters["counted_in"] = 0

    def summary(self) -> SubspaceSummary:
        state = self.state[0]
        clusters, outliers = int(state["window_clusters"]), int(state["window_outliers"])
        return SubspaceSummary(self.id, list(self.variables), clusters, outliers, bool(state["correlated"]))
