"""The geometry of a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

EARTH_RADIUS = 6_371_000.0  # metres


def is_even(coordinates: np.ndarray) -> bool:
    """Whether every node lies within 2% of a step of where even spacing puts it: files round coordinates."""
    if len(coordinates) < 3:
        return True
    step = (coordinates[-1] - coordinates[0]) / (len(coordinates) - 1)
    strays = coordinates - coordinates[0] - step * np.arange(len(coordinates))
    return bool(np.abs(strays).max() <= 0.02 * abs(step))


@dataclass(frozen=True, eq=False)
class Grid:
    """Node coordinates, as strictly rising float64 arrays.

    On a `spherical` grid x is longitude and y latitude, in degrees; longitudes rise through the seam
    (170, 180, 190). It is `periodic` when they go all the way round; the first column is not repeated.

    >>> grid = Grid(x=np.linspace(0, 2, 5), y=np.linspace(0, 1, 3))
    >>> grid.shape, grid.even
    ((3, 5), True)
    """

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray | None = None
    spherical: bool = False
    periodic: bool = False
    curvilinear: bool = False  # x and y are then typical distances along the grid's lines
    measure: Callable[[], np.ndarray | None] | None = None

    @cached_property
    def stretch(self) -> np.ndarray | None:
        """(2, y, x): the true length of a unit of x, and of y, on a projected or curvilinear grid."""
        return self.measure() if self.measure else None

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """The coordinates by name, in array order: (z,) y, x."""
        return ({} if self.z is None else {"z": self.z}) | {"y": self.y, "x": self.x}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes.values())

    @property
    def even(self) -> bool:
        return all(is_even(axis) for axis in self.axes.values())

    @property
    def whole_globe(self) -> bool:
        """Periodic, and within about one row of both poles."""
        reach = 1.01 * np.diff(self.y).max()
        return bool(self.periodic and self.y[0] - reach <= -90 and self.y[-1] + reach >= 90)

    def __str__(self) -> str:
        kind = "curvilinear" if self.curvilinear else "Cartesian"
        if self.spherical:
            extent = "global" if self.whole_globe else "zonal band" if self.periodic else "regional"
            kind = f"latitude-longitude, {extent}"
        return f"{' x '.join(map(str, self.shape[::-1]))} nodes, {kind}, {'even' if self.even else 'uneven'}"
