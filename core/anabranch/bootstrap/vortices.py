"""The circulation round a box, and the centres of vortices, each with its standard error."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anabranch.bootstrap.decomposition import Parts
from anabranch.bootstrap.noise import Noise, step_lengths
from anabranch.fields import Grid

MOST_VORTICES, MOST_TRIED = 8, 16
LEAST_PEAK = 0.15
"""Of the strongest curl in the field."""
LEAST_SIGNAL = 6.0
"""Standard errors by which a vortex's smoothed curl stands out. Noise alone does not reach it."""
LEAST_ROTATION = 0.25
"""The velocity gradient's determinant, where solid rotation has 1 and a shear layer 0."""
REACH = 3.5
"""Of a Gaussian window, in standard deviations."""
FINEST = 0.001
"""The error of a centre in a field with no noise, in nodes. It comes from cutting the window off."""


@dataclass(frozen=True)
class Circulation:
    """Round a box of nodes, from x towards y. `gaps` counts the path's vectors that had to be filled in."""

    value: float
    error: float
    box: tuple[float, float, float, float]
    gaps: int


@dataclass(frozen=True)
class Vortex:
    """A peak of the curl, smoothed to the vortex's own size, in the grid's coordinates."""

    x: float
    y: float
    x_error: float
    y_error: float
    circulation: Circulation


class VortexGauge:
    """Measures one field. Each figure is a weighted sum of its vectors, whose variance the noise gives."""

    def __init__(self, grid: Grid, parts: Parts, noise: Noise) -> None:
        self.grid, self._parts, self._noise = grid, parts, noise
        self._dy, self._dx = np.broadcast_arrays(*step_lengths(parts.surface))

    def circulation(self, rows: np.ndarray, columns: np.ndarray) -> Circulation:
        window = self._window(rows, columns)
        along, up = self._dx[window], self._dy[window]
        along[:, [0, -1]] /= 2
        up[[0, -1]] /= 2
        weights = np.zeros((2, *along.shape))
        weights[0, 0], weights[0, -1] = along[0], -along[-1]
        weights[1, :, -1], weights[1, :, 0] = up[:, -1], -up[:, 0]
        (x0, y0), (x1, y1) = (self._place(rows[end], columns[end]) for end in (0, -1))
        return Circulation(
            value=float((weights * self._parts.filled[:, window[0], window[1]]).sum()),
            error=float(np.sqrt(self._noise.covariance(weights[None], window)[0, 0])),
            box=(x0, x1, y0, y1),
            gaps=int(self._parts.masked[window][weights.any(axis=0)].sum()),
        )

    def vortices(self) -> list[Vortex]:
        """Those with the strongest curl, from the strongest."""
        parts = self._parts
        curl = parts.surface.curl(*parts.filled) if parts.masked.any() else parts.curl
        side = 2 * max(2, min(curl.shape) // 40) + 1
        modes = ("reflect", "wrap" if self.grid.periodic else "reflect")
        smooth = ndimage.uniform_filter(ndimage.uniform_filter(curl, side, mode=modes), side, mode=modes)
        stride = side // 2
        size = np.abs(smooth[::stride, ::stride])
        peaks = (size == ndimage.maximum_filter(size, 5, mode=modes)) & (size > LEAST_PEAK * size.max())
        found: list[Vortex] = []
        for peak in stride * np.argwhere(peaks)[np.argsort(-size[peaks])[:MOST_TRIED]]:
            x, y = self._place(*peak)
            boxes = (
                vortex.circulation.box for vortex in found if vortex.circulation.value * smooth[*peak] > 0
            )
            if len(found) == MOST_VORTICES or any(
                x0 <= x <= x1 and y0 <= y <= y1 for x0, x1, y0, y1 in boxes
            ):
                continue
            if vortex := self._vortex(curl, peak, _half_widths(smooth, *peak)):
                found.append(vortex)
        return found

    def _vortex(self, curl: np.ndarray, peak: np.ndarray, radii: np.ndarray, moves: int = 2) -> Vortex | None:
        room = np.minimum(peak, np.array(curl.shape) - 1 - peak)
        room[1] = curl.shape[1] // 2 if self.grid.periodic else room[1]
        widths = np.minimum(0.8 * radii, room / REACH)
        if widths.min() < 1:
            return None
        rows, columns = _around(peak, np.minimum(REACH * widths + 2, room))
        window, centre = self._window(rows, columns), peak.astype(float)
        near = curl[window]
        for _ in range(12):  # Newton's method
            down, across = _gaussians(rows, centre[0], widths[0]), _gaussians(columns, centre[1], widths[1])
            sums = down @ near @ across.T
            bend = np.array([[sums[2, 0], sums[1, 1]], [sums[1, 1], sums[0, 2]]])
            if bend[0, 0] * sums[0, 0] >= 0 or bend[0, 0] * bend[1, 1] <= bend[0, 1] ** 2:
                return None
            inverse = np.linalg.inv(bend)
            move = (inverse @ (sums[1, 0], sums[0, 1])).clip(-widths / 2, widths / 2)
            centre -= move
            if np.abs(move).max() < 0.01:
                break
        dy, dx = self._dy[*peak], self._dx[*peak]
        u, v = down[:2] @ self._parts.filled[:, window[0], window[1]] @ across[:2].T
        rotation = 4 * (u[0, 1] * v[1, 0] - u[1, 0] * v[0, 1]) / (dx * dy * sums[0, 0] ** 2)
        if rotation < LEAST_ROTATION or (np.abs(centre - peak) > radii).any():
            return None
        if moves and (np.abs(centre - peak) > 1 + widths / 4).any():  # The window must lie round the centre.
            return self._vortex(curl, centre.round().astype(int) % curl.shape, radii, moves - 1)
        # Summing by parts moves the curl's differences on to the weights.
        weights = np.array(
            [
                [-np.outer(down[j + 1], across[i]) / dy, np.outer(down[j], across[i + 1]) / dx]
                for j, i in ((1, 0), (0, 1), (0, 0))
            ]
        )
        covariance = self._noise.covariance(weights, window)
        if not sums[0, 0] ** 2 >= LEAST_SIGNAL**2 * covariance[2, 2]:
            return None
        errors = np.sqrt(np.diag(inverse @ covariance[:2, :2] @ inverse) + FINEST**2)
        (x, y), (x_beside, y_beside) = self._place(*centre), self._place(*(centre + errors))
        circulation = self.circulation(*_around(peak, np.minimum(2 * radii, room)))
        return Vortex(x=x, y=y, x_error=x_beside - x, y_error=y_beside - y, circulation=circulation)

    def _window(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        return rows[:, None], columns % len(self.grid.x)

    def _place(self, row: float, column: float) -> tuple[float, float]:
        """x and y at a place between nodes."""
        x, y = self.grid.x, self.grid.y
        along = (
            x[0] + 360 * column / len(x) if self.grid.periodic else np.interp(column, np.arange(len(x)), x)
        )
        return float(along), float(np.interp(row, np.arange(len(y)), y))


def _around(peak: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
    return [np.arange(at - int(far), at + int(far) + 1) for at, far in zip(peak, reach, strict=True)]


def _gaussians(nodes: np.ndarray, centre: float, width: float) -> np.ndarray:
    """A Gaussian over the nodes, and its first two derivatives by its centre."""
    offsets = (nodes - centre) / width
    bell = np.exp(-0.5 * offsets**2)
    return np.array([bell, bell * offsets / width, bell * (offsets**2 - 1) / width**2])


def _half_widths(smooth: np.ndarray, row: int, column: int) -> np.ndarray:
    """The nodes along y and x over which a peak falls to half its height."""
    widths = []
    for line, at in ((smooth[:, column], row), (smooth[row], column)):
        low = np.flatnonzero(line / line[at] < 0.5) - at
        sides = [side.min() for side in (low[low > 0], -low[low < 0]) if len(side)]
        widths.append(sum(sides) / len(sides) if sides else len(line))
    return np.array(widths, float)
