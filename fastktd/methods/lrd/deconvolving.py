"""What LRD chooses differently when it sees its model through a blur."""

from dataclasses import dataclass

import numpy as np

from fastktd.methods.lrd.filters import delays
from fastktd.methods.lrd.priors import Priors, over_tile
from fastktd.numerics.blur import Inverse
from fastktd.numerics.psf import reach
from fastktd.runtime.arrays import Doubles, Floats, Shape

# By the number of blurred axes, a tile's least and greatest side; between them, so many reaches.
_SIDES, _SIDE_PER_REACH = ((128, 4096), (24, 96), (12, 32)), 5
# The values of γ that a tile may choose, in units of 1 / the linear estimate's error variance.
_GAMMAS = np.geomspace(0.15, 600, 13)


def tile_sides(inverse: Inverse) -> Shape:
    limits = _SIDES[len(inverse.axes) - 1]
    sides = np.clip(_SIDE_PER_REACH * np.array(reach(inverse.data.psf)), *limits).tolist()
    return tuple(side if axis in inverse.axes else 1 for axis, side in enumerate(sides, 1))


@dataclass(frozen=True, kw_only=True)
class BlurPriors(Priors):
    psf: Doubles
    error: float

    def gammas(self, spectra: Floats, mean_squares: Doubles, tile: Shape) -> Doubles | float:
        """Unless γ is given, it minimises Stein's estimate of the error of the blurred model."""
        if self.gamma is not None:
            return self.gamma
        response = self.psf
        for size in tile:
            response = np.tensordot(response, delays(len(response), size), (0, 0))
        gains, gammas = np.abs(response).ravel() ** 2 + 1e-12, _GAMMAS / self.error
        kept = gains / (gains + over_tile(self.weights(gammas[None], tile)[0].T, tile))
        power = np.square(spectra) * mean_squares[:, None]
        risks = (1 - kept) ** 2 @ power + kept.sum(1, keepdims=True)
        return gammas[risks.argmin(1)]
