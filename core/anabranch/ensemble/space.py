"""The coordinates that paths are traced and compared in, and the way to and from those of the grid."""

import numpy as np

from anabranch.fields import EARTH_RADIUS, Fields, units

DELTA_SHARE = 0.15
NEAREST_TO_POLE = 89.9999  # at the pole itself, east has no direction


class Geometry:
    """A Cartesian grid measured from its centre, or a sphere in km with the grid's middle on the X axis.

    Attributes:
        axes: The nodes along x, y and maybe z as the tracer takes them: radians on a sphere, with the
            first column repeated at the end of a periodic grid and a row at or past each pole in reach.
        compared: How many of a position's leading components count in distances. Levels count only on a
            Cartesian grid whose z is a length, since a delta of hundreds of km dwarfs any height.
        factors: What turns u, v and w into these coordinates' units per unit of `Fields.times`.
    """

    def __init__(self, fields: Fields) -> None:
        self.grid = grid = fields.grid
        x_units = str(fields.data["x"].attrs.get("units", ""))
        self.radius = EARTH_RADIUS / 1000 if grid.spherical else 0.0
        self.units = "km" if grid.spherical else x_units
        x = np.append(grid.x, grid.x[0] + 360) if grid.periodic else grid.x
        axes = [x, self._with_poles(grid.y), *([] if grid.z is None else [grid.z])]

        names = [str(fields.data[axis].attrs.get("units", "")) for axis in "xyz"[: len(axes)]]
        in_x_units = [1.0 if name == x_units else _ratio(name, x_units) for name in names]
        self.compared = 3 if grid.spherical or (len(axes) == 3 and in_x_units[2]) else 2
        self._centre = np.array([(axis[0] + axis[-1]) / 2 for axis in axes])
        self._scale = np.array([factor or 1.0 for factor in in_x_units])
        self.factors = np.array(fields.scales) * self._scale
        if grid.spherical:
            self._centre[1], self._scale[:2] = 0, np.pi / 180
            self.factors[:2] = np.array(fields.scales[:2]) / 1000
        self.axes = [(axis - self._centre[k]) * self._scale[k] for k, axis in enumerate(axes)]

    @property
    def sides(self) -> tuple[float, float]:
        """The lengths of the domain along x and y. On a sphere, x is taken along the middle latitude."""
        width, height = (float(np.ptp(axis)) for axis in self.axes[:2])
        if not self.radius:
            return width, height
        middle = (self.axes[1][0] + self.axes[1][-1]) / 2
        return width * self.radius * float(np.cos(middle)), min(height, np.pi) * self.radius

    @property
    def default_delta(self) -> float:
        return float(f"{DELTA_SHARE * min(self.sides):.4g}")

    def place(self, coordinates: np.ndarray) -> np.ndarray:
        """Positions (..., 2 to 4) from the grid's coordinates (..., 2 or 3), which come as x, y, z."""
        local = (coordinates - self._centre) * self._scale
        if not self.radius:
            return local
        east, north = (
            local[..., 0],
            np.radians(np.clip(coordinates[..., 1], -NEAREST_TO_POLE, NEAREST_TO_POLE)),
        )
        point = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
        return np.concatenate([self.radius * point, local[..., 2:]], axis=-1)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        """The reverse of `place`. Longitudes are in the grid's own range."""
        parts = list(np.moveaxis(positions, -1, 0))
        if self.radius:
            x, y, z = parts[:3]
            parts[:3] = np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))
        found = np.empty((*positions.shape[:-1], len(parts)))
        # An axis at a time: NumPy broadcasts slowly along a last axis this short.
        for k, part in enumerate(parts):
            np.multiply(part, 1 / self._scale[k], out=found[..., k])
            found[..., k] += self._centre[k]
        return found

    @property
    def own_nodes(self) -> tuple[slice, slice]:
        """The rows and columns of `axes` that are the grid's."""
        south = int(self._gap(self.grid.y[:2], -90) > 0)
        return slice(south, south + len(self.grid.y)), slice(len(self.grid.x))

    def close(self, values: np.ndarray) -> None:
        """Fills the seam and the poles of `values` (..., y, x, components), whose `own_nodes` are set."""
        if not self.grid.periodic:
            return
        rows, east = self.own_nodes[0], self.axes[0][:-1]
        for end, ring, edge, pole in (
            (0, rows.start, self.grid.y[:2], -90),
            (-1, rows.stop - 1, self.grid.y[:-3:-1], 90),
        ):
            if (gap := self._gap(edge, pole)) >= 0:
                # The pole has one vector, the ring's mean, which each longitude sees from its own side.
                turn, near = np.exp(1j * np.sign(pole) * east), values[..., ring, :-1, :]
                mean = ((near[..., 0] + 1j * near[..., 1]) * turn).mean(axis=-1, keepdims=True) / turn
                cap = np.broadcast_to(near.mean(axis=-2, keepdims=True), near.shape).copy()
                cap[..., 0], cap[..., 1] = mean.real, mean.imag
                values[..., end, :-1, :] = near + (cap - near) / gap if gap else cap
        values[..., -1, :] = values[..., 0, :]

    def _gap(self, edge: np.ndarray, pole: float) -> float:
        """How many rows the pole is from the outer of two latitudes, or -1 if it is out of reach."""
        gap = round(float(abs((pole - edge[0]) / (edge[1] - edge[0]))), 3)
        return min(gap, 1.0) if self.grid.periodic and gap <= 1.01 else -1.0

    def _with_poles(self, y: np.ndarray) -> np.ndarray:
        # A whole row further out keeps an even axis even. `close` makes the value at the pole come out right.
        south = [min(2 * y[0] - y[1], -90)] if self._gap(y[:2], -90) > 0 else []
        north = [max(2 * y[-1] - y[-2], 90)] if self._gap(y[:-3:-1], 90) > 0 else []
        return np.concatenate([south, y, north])


def _ratio(unit: str, other: str) -> float | None:
    metres, other_metres = units.metres(unit), units.metres(other)
    return metres / other_metres if metres and other_metres else None
