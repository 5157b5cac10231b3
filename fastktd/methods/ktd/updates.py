"""The multiplicative updates, on observed entries only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastktd.kernels import kronecker_updates as kernels
from fastktd.kernels.dense import buffer
from fastktd.methods.ktd.group import Group
from fastktd.runtime.arrays import Bools, Doubles, Floats

# At a damping of 1, the observed entries at which an update takes half its step: in one tile for
# intensities, and at one place of all tiles for patterns, whose errors repeat in every tile.
_HALF_STEP_IN_TILE, _HALF_STEP_AT_PLACE = 16, 4000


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


class Updater:
    """Fits one group to a residual, in buffers that are made once."""

    def __init__(self, group: Group, observed: Bools, penalties: Penalties) -> None:
        self.group, self.penalties = group, penalties
        places, width = group.patterns.shape
        self._factors = (group.tiles, (True,) * width, group.intensities, group.patterns)
        self._entries = kernels.Entries.empty(group.tiles, group.tasks)
        kernels.list_observed(group.tasks, *self._factors, self._entries, observed.ravel())
        self._seen_per_place = max(self._entries.counts.sum(), 1) / places
        self._sums = buffer(group.tasks, 2, places, width)
        self._squares, self._roughness = np.empty(group.tasks), buffer(group.tasks, width)
        self.smoothing = buffer(2, len(group.intensities) * bool(penalties.smoothness), width)
        axes = np.flatnonzero((np.minimum(group.grid, group.size) > 1) & bool(penalties.smoothness))
        self._lines = np.zeros((len(axes), 2), np.int64)
        self._bands = np.zeros((len(axes), max(group.grid), 5), np.float32)
        for line, bands, axis in zip(self._lines, self._bands, axes, strict=True):
            line[:] = group.grid[axis], math.prod(group.grid[axis + 1 :])
            bands[: line[0]] = laplacian_bands(group.grid[axis]) * penalties.smoothness

    def penalty(self) -> Doubles:
        """λ‖A_p‖² + γ Σ_n ‖A_p ×_n L_n‖² for each pattern p, over the axes that patterns span.

        Also sets `smoothing` to γQ⁺A and γQ⁻A, where Q⁺ − Q⁻ = Σ_n L_nᵀL_n.
        """
        group, ridge = self.group, np.float32(self.penalties.ridge)
        if not ridge and not self.smoothing.size:
            return np.zeros(group.patterns.shape[1])
        kernels.apply_laplacians(
            group.tasks,
            group.tiles,
            group.intensities,
            self._lines,
            self._bands,
            ridge,
            self.smoothing,
            self._roughness,
        )
        return self._roughness.sum(0, dtype=float)

    def update(self, residual: Floats) -> tuple[float, float]:
        """Update A, then X, then normalise X, keeping `residual` true at the observed entries.

        Returns the cost's two parts: half the squared residual, and half this group's penalty.
        """
        group, residual = self.group, residual.ravel()
        self._update_intensities(residual)
        penalty = self.penalty()
        self._update_patterns(penalty)
        norms = np.linalg.norm(group.patterns, axis=0)
        group.patterns[:, : group.count] /= norms[: group.count]
        kernels.refresh_residual(
            group.tasks, *self._factors, self._entries, residual, norms, self._squares
        )
        return float(self._squares.sum()) / 2, float(penalty @ norms**2) / 2

    def _update_intensities(self, residual: Floats) -> None:
        if self.smoothing.size:
            self.penalty()
        kernels.update_intensities(
            self.group.tasks,
            *self._factors,
            self._entries,
            residual,
            self.smoothing,
            np.float32(self.penalties.ridge),
            np.float32(self.penalties.damping * _HALF_STEP_IN_TILE / len(self.group.patterns)),
            self._sums,
        )

    def _update_patterns(self, penalty: Doubles) -> None:
        """X ← X ∘ [Tᵀ A]₊ ⊘ (Mᵀ A + X diag(penalty)), with the step shortened by the damping.

        Normalising moves a pattern's norm into its intensities, so X answers for their penalty.
        """
        descent, below = self._sums.sum(0)
        charge = self.group.patterns * penalty
        below = below + charge
        below *= 1 + self.penalties.damping * _HALF_STEP_AT_PLACE / self._seen_per_place
        change = np.divide(descent - charge, below, out=np.zeros_like(below), where=below > 0)
        self.group.patterns *= np.maximum(1 + change, kernels.LEAST_RATIO)


def sweep(updaters: Sequence[Updater], residual: Floats) -> float:
    """Update each group in turn against what the others leave, and return the cost."""
    parts = [updater.update(residual) for updater in updaters]
    return parts[-1][0] + sum(penalty for _, penalty in parts)
