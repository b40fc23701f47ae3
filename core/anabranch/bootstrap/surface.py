"""The plane or sphere that a field lies on: its metric, and second-order differences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anabranch.errors import InputError
from anabranch.fields.grid import EARTH_RADIUS, Grid, is_even

# The solve runs on an even grid as fine as the finest step. This bounds its growth along an axis.
MOST_REFINEMENT = 16


@dataclass(frozen=True, eq=False)
class Surface:
    """x and y are lengths on a plane. On a sphere, which has a `radius`, they are radians."""

    x: np.ndarray
    y: np.ndarray
    radius: float | None = None
    periodic: bool = False
    closed: bool = False  # the whole sphere
    stretch: np.ndarray | None = None  # of a map: the true length of a unit of x, and of y, at each node

    @classmethod
    def of(cls, grid: Grid, scales: tuple[float, ...]) -> "Surface":
        """Lengths are in the velocity's own unit, so curl and divergence come out per unit of time."""
        if grid.periodic and not is_even(np.append(grid.x, grid.x[0] + 360)):
            raise InputError(
                "The longitudes go round the globe in uneven steps. Choose a part with --region."
            )
        if grid.spherical:
            x, y = np.radians(grid.x), np.radians(grid.y.clip(-90, 90))
            return cls(x, y, EARTH_RADIUS / scales[0], grid.periodic, grid.whole_globe)
        return cls(grid.x / scales[0], grid.y / scales[1], stretch=grid.stretch)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @cached_property
    def _last_latitude(self) -> float:
        """Rows beyond this one, an eighth of a step from the pole, count as the pole itself."""
        return np.pi / 2 - np.diff(self.y).min() / 8

    @cached_property
    def poles(self) -> list[tuple[int, int]]:
        """The index of each row at a pole, with that of its neighbour."""
        ends = [(0, 1), (-1, -2)] if self.radius else []
        return [(row, beside) for row, beside in ends if abs(self.y[row]) > self._last_latitude]

    @cached_property
    def cosines(self) -> np.ndarray:
        """For each row, how much shorter a step in x is than at the equator. Never quite 0."""
        if not self.radius:
            return np.ones(len(self.y))
        return np.cos(self.y.clip(-self._last_latitude, self._last_latitude))

    @cached_property
    def conformal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising y and x on a map that keeps angles, and so Poisson's equation. A sphere's is Mercator's."""
        if self.radius:
            return np.arcsinh(np.sin(self.y) / self.cosines), self.x
        return self.y * np.sign(self.y[1] - self.y[0]), self.x * np.sign(self.x[1] - self.x[0])

    @cached_property
    def even_axes(self) -> list[np.ndarray]:
        """The even y and x of that map on which the solve runs. A grid's own axis serves if it can."""
        axes = self.conformal_axes
        uniform = [is_even(axes[0]) if self.radius else self._steps[0], self._steps[1]]
        steps = [
            (a[-1] - a[0]) / (len(a) - 1) if u else np.diff(a).min()
            for a, u in zip(axes, uniform, strict=True)
        ]
        even = []
        for name, axis, step, serves in zip("yx", axes, steps, uniform, strict=True):
            first, last = axis[0], axis[-1]
            if self.closed and name == "y":  # the caps beyond the outer rows hold sources too
                last = np.arcsinh(np.tan(self._last_latitude))
                first, serves = -last, False
            # A node stands for its cell only while cells are nearly square.
            pieces = 1 if self.periodic and name == "x" else np.ceil(step / (2.01 * min(steps)))
            count = round((last - first) / step * pieces) + 1
            if count > MOST_REFINEMENT * max(len(axis), 128):
                raise InputError(
                    f"The grid is too uneven: its longest step along {name} is "
                    f"{np.diff(axis).max() / min(steps):,.0f} times its shortest step. Choose a more even "
                    "part with --region, or interpolate the field to a grid of nearly square cells."
                )
            even.append(axis if serves and count == len(axis) else np.linspace(first, last, count))
        return even

    @cached_property
    def areas(self) -> np.ndarray:
        """Each node's area, relative to the mean."""
        areas = np.outer(np.gradient(self.y) * self.cosines, np.gradient(self.x))
        if self.stretch is not None:
            areas *= self.stretch.prod(axis=0)
        return areas / areas.mean()

    @cached_property
    def _steps(self) -> list[float | None]:
        """Along y and x; None for an uneven axis."""
        return [float(a[-1] - a[0]) / (len(a) - 1) if is_even(a) else None for a in (self.y, self.x)]

    def _by_row(self, factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        return values * factors[:, None].astype(values.dtype) if self.radius else values

    def _derivative(self, values: np.ndarray, axis: int, out: np.ndarray | None = None) -> np.ndarray:
        """Along y (-2) or x (-1). On an even axis this is `numpy.gradient` in a third of its time."""
        out, step = np.empty(values.shape, values.dtype) if out is None else out, self._steps[axis]
        if step is None:
            out[...] = np.gradient(values, (self.y, self.x)[axis], axis=axis, edge_order=2)
            return out
        # One flat subtraction, which is wrong only at the two edges.
        flat, apart = values.ravel(), values.shape[-1] if axis == -2 else 1
        np.subtract(flat[2 * apart :], flat[: -2 * apart], out=out.reshape(-1)[apart:-apart])
        line, slope = values.swapaxes(0, axis), out.swapaxes(0, axis)
        if self.periodic and axis == -1:
            slope[0], slope[-1] = line[1] - line[-1], line[0] - line[-2]
        else:
            slope[0] = 4 * line[1] - 3 * line[0] - line[2]
            slope[-1] = 3 * line[-1] - 4 * line[-2] + line[-3]
        out *= 0.5 / step
        return out

    def gradient(self, potential: np.ndarray) -> np.ndarray:
        """Shape (2, ny, nx)."""
        slope = np.empty((2, *self.shape))
        self._derivative(potential, -1, slope[0])
        self._derivative(potential, -2, slope[1])
        if self.radius:
            slope[0] /= self.cosines[:, None]
            slope /= self.radius
        elif self.stretch is not None:
            slope /= self.stretch
        for row, beside in self.poles:  # east and north at a pole are the limits along each meridian
            slope[0, row] = 2 * slope[0, beside] - slope[0, 2 * beside - row]
        return slope

    def divergence(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Of one field or a stack of them: the last two axes are y and x."""
        if self.stretch is not None:
            wide, high = self.stretch.astype(u.dtype)
            return (self._derivative(high * u, -1) + self._derivative(wide * v, -2)) / (wide * high)
        flux = self._derivative(u, -1)
        flux += self._derivative(self._by_row(np.cos(self.y), v), -2)
        flux = self._by_row(1 / ((self.radius or 1) * self.cosines), flux)
        for row, beside in self.poles:
            ring = flux[..., beside, :]
            flux[..., row, :] = ring.mean(axis=-1, keepdims=True) if self.periodic else ring
        return flux

    def curl(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.divergence(v, -u)
