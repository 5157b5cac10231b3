"""The patterns of one size with their intensities, and their multiplicative updates."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastktd.arrays import Bools, Doubles, Floats, Shape
from fastktd.kernels import kronecker, threads
from fastktd.kernels.kronecker import whole_vectors
from fastktd.kernels.simd import LANES
from fastktd.ktd.canvas import Canvas

# At a damping of 1, the observed entries at which an update takes half its step: in one tile for
# intensities, and at one place of all tiles for patterns, whose errors repeat in every tile.
_HALF_STEP_IN_TILE, _HALF_STEP_AT_PLACE = 16, 4000

_NO_SMOOTHING = np.empty((2, 0, 0), np.float32)


@dataclass(frozen=True)
class Penalties:
    ridge: float = 0.0  # λ
    smoothness: float = 0.0  # γ
    damping: float = 0.0


@lru_cache(maxsize=16)
def laplacian_bands(length: int) -> Floats:
    """LᵀL for the paper's Laplacian, with entry (i, i + d) at [i, d + 2]."""
    rows = np.tile(np.array([1, -2, 1], np.float32), (length, 1))
    rows[0], rows[-1] = (0, -2, 2), (2, -2, 0)
    bands = np.zeros((length + 2, 5), np.float32)
    for left, right in np.ndindex(3, 3):
        bands[left : left + length, right - left + 2] += rows[:, left] * rows[:, right]
    return bands[1:-1]


class Group:
    """One term fold(A Xᵀ) − lift of the model, on one shifted tiling.

    `patterns` (X) has `count` columns of unit norm. It and `intensities` (A) are padded with
    columns of zero to whole vectors. The caller gives A its first values.
    """

    def __init__(
        self, canvas: Canvas, size: Shape, shift: Shape, patterns: Floats, lift: float = 0.0
    ) -> None:
        self.size, self.overhang, self.lift = size, canvas.overhang(size, shift), np.float32(lift)
        self.tiles, self.grid = canvas.tiling(size, self.overhang)
        self.tasks = math.ceil(self.tiles.corners.size / self.tiles.per_task)
        places, self.count = patterns.shape
        width = whole_vectors(self.count)
        self.patterns = np.zeros((places, width), np.float32)
        self.patterns[:, : self.count] = patterns
        self.intensities = np.empty((self.tiles.corners.size, width), np.float32)
        # One spare vector keeps workers off each other's cache lines.
        self.scratch = np.empty((threads.workers(), 2 * whole_vectors(places) + LANES), np.float32)
        self._places = np.empty((threads.workers(), places + LANES), np.int64)
        self._sums = np.empty((self.tasks, 2, places, width), np.float32)
        self._squares = np.empty(self.tasks)
        self._smoothing = _NO_SMOOTHING

    def add_to(self, canvas: Floats, sign: int = 1) -> None:
        """canvas += sign · (fold(A Xᵀ) − lift)."""
        places, width = self.patterns.shape
        transposed = np.zeros((width, whole_vectors(places)), np.float32)
        transposed[:, :places] = sign * self.patterns.T
        kronecker.add_product(
            self.tasks,
            self.tiles,
            self.intensities,
            transposed,
            sign * self.lift,
            canvas,
            self.scratch,
        )

    def smoothing(self, smoothness: float) -> Floats:
        """γQ⁺A and γQ⁻A, where Q = Q⁺ − Q⁻ = Σ_n L_nᵀL_n over the axes that the patterns span."""
        if not smoothness:
            return _NO_SMOOTHING
        if not self._smoothing.size:
            self._smoothing = np.empty((2, *self.intensities.shape), np.float32)
        self._smoothing.fill(0)
        for axis, length in enumerate(self.grid):
            if length > 1 and self.size[axis] > 1:
                bands = laplacian_bands(length) * np.float32(smoothness)
                stride = math.prod(self.grid[axis + 1 :])
                kronecker.add_laplacian_products(
                    self.tasks, self.tiles, self.intensities, bands, stride, self._smoothing
                )
        return self._smoothing

    def penalty(self, penalties: Penalties) -> Doubles:
        """λ‖A_p‖² + γ Σ_n ‖A_p ×_n L_n‖² for each pattern p."""
        intensities, result = self.intensities, np.zeros(self.patterns.shape[1])
        if penalties.ridge:
            result += penalties.ridge * np.einsum("jp,jp->p", intensities, intensities, dtype=float)
        if penalties.smoothness:
            positive, negative = self.smoothing(penalties.smoothness)
            positive -= negative
            result += np.einsum("jp,jp->p", intensities, positive, dtype=float)
        return result

    def update(
        self, residual: Floats, observed: Bools, seen: int, penalties: Penalties
    ) -> tuple[float, float]:
        """Update A, then X, then normalise X, keeping `residual` true at its `seen` entries.

        Returns the cost's two parts: half the squared residual, and half this group's penalty.
        """
        self._update_intensities(residual, observed, penalties)
        penalty = self.penalty(penalties)
        self._update_patterns(penalty, seen, penalties.damping)
        norms = np.linalg.norm(self.patterns, axis=0)
        self.patterns[:, : self.count] /= norms[: self.count]
        kronecker.subtract_observed(
            self.tasks,
            self.tiles,
            observed,
            residual,
            self.intensities,
            self.patterns,
            norms,
            self._squares,
            self._places,
        )
        return float(self._squares.sum()) / 2, float(penalty @ norms**2) / 2

    def _update_intensities(self, residual: Floats, observed: Bools, penalties: Penalties) -> None:
        kronecker.update_intensities(
            self.tasks,
            self.tiles,
            observed,
            residual,
            self.intensities,
            self.patterns,
            self.smoothing(penalties.smoothness),
            np.float32(penalties.ridge),
            np.float32(penalties.damping * _HALF_STEP_IN_TILE / len(self.patterns)),
            self._sums,
            self.scratch,
            self._places,
        )

    def _update_patterns(self, penalty: Doubles, seen: int, damping: float) -> None:
        """X ← X ∘ [Tᵀ A]₊ ⊘ (Mᵀ A + X diag(penalty)), with the step shortened by `damping`.

        Normalising moves a pattern's norm into its intensities, so X answers for their penalty.
        """
        descent, below = self._sums.sum(0, dtype=float)
        charge = self.patterns * penalty
        below += charge
        below *= 1 + damping * _HALF_STEP_AT_PLACE * len(self.patterns) / max(seen, 1)
        change = np.divide(descent - charge, below, out=np.zeros_like(below), where=below > 0)
        self.patterns *= np.maximum(1 + change, kronecker.LEAST_RATIO)


def sweep(
    groups: list[Group], residual: Floats, observed: Bools, seen: int, penalties: Penalties
) -> float:
    """Update each group in turn against what the others leave, and return the cost."""
    parts = [group.update(residual, observed, seen, penalties) for group in groups]
    return parts[-1][0] + sum(penalty for _, penalty in parts)
