"""A fitted LRD, as the user sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastktd.methods.lrd.solver import Fit
from fastktd.runtime.arrays import Array, Doubles, Floats, Indices
from fastktd.runtime.threads import budget


@dataclass(frozen=True, eq=False)
class LRDModel:
    """What `LRD.fit` returns.

    Each tile of each channel is ``mean + Σ_m filters[m] ∗ Σ_r factors[0][m, r] ∘ factors[1][m, r]
    ∘ …``, where ∗ is circular convolution about the filter's middle tap. The array is the mean of
    the tiles, weighted by the outer product of `windows`.

    Attributes
    ----------
    restore : callable
        Takes an array of shape (channels, *other axes), in the units of the factors, to the
        data's own units and order of axes.
    """

    _fit: Fit = field(repr=False)
    restore: Callable[[Floats], Array] = field(repr=False)

    @property
    def filters(self) -> list[Doubles]:
        """The filters D_m, each of unit norm."""
        return [taps.copy() for taps in self._fit.filters]

    @property
    def factors(self) -> list[Floats]:
        """X⁽ⁿ⁾ for each axis but the channels', shaped (tiles, filters, rank, tile's side)."""
        factors = self._fit.spatial_factors()
        scales = self._fit.by_tile(self._fit.scales) ** (1 / len(factors))
        return [each * scales[:, None, None, None] for each in factors]

    @property
    def means(self) -> Floats:
        """The mean of each tile."""
        return self._fit.by_tile(self._fit.means).copy()

    @property
    def gammas(self) -> Floats:
        """The weight of squared TV in each tile."""
        return self._fit.by_tile(self._fit.gammas).copy()

    @property
    def corners(self) -> Indices:
        """Each tile's channel and first index along each axis. Tiles reach past the borders."""
        tiling = self._fit.tiling
        starts = np.arange(tiling.channels), *(axis.starts for axis in tiling.axes)
        return np.stack(np.meshgrid(*starts, indexing="ij"), axis=-1).reshape(-1, len(starts))

    @property
    def windows(self) -> list[Doubles]:
        """A tile's blending weights along each axis."""
        return [axis.window for axis in self._fit.tiling.axes]

    @property
    def costs(self) -> Doubles:
        """The cost after each sweep, summed over tiles."""
        return np.array(self._fit.costs)

    @property
    def parameter_count(self) -> int:
        """The numbers that define the model: factors, means and filter taps."""
        _, components, row, _ = self._fit.factors.shape
        taps = sum(each.size for each in self._fit.filters)
        return len(self._fit.corners) * (components * row + 1) + taps

    def reconstruct(self, *, threads: int | None = None) -> Array:
        """The model's value at every entry, as floats in the data's units and shape."""
        with budget(threads):
            return self.restore(self._fit.blended())
