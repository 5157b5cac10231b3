"""The ridge, squared-TV and integral (TI) terms, as weights on frequencies."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastktd.kernels.fourier import frequencies
from fastktd.runtime.arrays import Doubles, Floats, Shape

# The values of γ that a tile may choose: from no visible smoothing to little but its mean.
_GAMMAS = np.array([0, *np.geomspace(1e-3, 64, 33)])


def roughness(size: int) -> Doubles:
    """|2πξ|² along one axis: the weight of the squared derivative."""
    return frequencies(size) ** 2


def integral(size: int) -> Doubles:
    """|2πξ|⁻² along one axis. A constant has no periodic integral, so ξ = 0 weighs nothing."""
    return np.concatenate([[0], 1 / roughness(size)[1:]])


def over_tile(rows: Floats, tile: Shape) -> Doubles:
    """The sum over axes of weights given end to end: (count, row) to (count, entries)."""
    sums = np.zeros((len(rows), 1))
    for along in np.split(rows, np.cumsum(tile)[:-1], axis=1):
        sums = (sums[:, :, None] + along[:, None]).reshape(len(rows), -1)
    return sums


def _row(along: list[Doubles]) -> Doubles:
    return np.concatenate(along, axis=-1)


@lru_cache(maxsize=4)
def _risk_tables(tile: Shape, zeta: float) -> tuple[Floats, Doubles]:
    """For each γ, the squared share of each frequency that 1/w removes, and twice its trace."""
    weights = Priors(0, zeta=zeta).weights(_GAMMAS[None], tile)[0].T
    kept = 1 / (1 + over_tile(weights, tile))
    return np.square(1 - kept, dtype=np.float32), 2 * kept.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Priors:
    """α on the factors, γ and ζ on the model, and `own_*` (filters, axes) on each filter's part.

    With `gamma=None` each tile chooses its own, for white noise of standard deviation 1.
    With `relative`, α weighs on the factors of each tile at unit RMS, whatever its contrast.
    """

    alpha: float
    gamma: float | None = 0.0
    zeta: float = 0.0
    own_gamma: Doubles | float = 0.0
    own_zeta: Doubles | float = 0.0
    relative: bool = False

    def ridges(self, mean_squares: Doubles, modes: int) -> Floats:
        """α for tiles that had those `mean_squares` before they were brought to unit RMS."""
        power = 0 if self.relative else 1 / modes - 1
        return (self.alpha * mean_squares**power).astype(np.float32)

    def gammas(self, spectra: Floats, mean_squares: Doubles, tile: Shape) -> Doubles | float:
        """γ for tiles with those `spectra` (packs, entries, lanes) at unit RMS.

        Unless it is given, it minimises Stein's unbiased estimate of the error of the filter 1/w.
        """
        if self.gamma is not None:
            return self.gamma
        removed, traces = _risk_tables(tile, self.zeta)
        risks = removed @ np.square(spectra) * mean_squares[:, None] + traces
        return _GAMMAS[np.argmin(risks, axis=1)]

    def weights(self, gammas: Floats | Doubles, tile: Shape) -> Floats:
        """Each axis's part of w − 1, (packs, row, lanes), for `gammas` (packs, lanes)."""
        rough, flat = (_row([term(size) for size in tile]) for term in (roughness, integral))
        return (gammas[:, None] * rough[:, None] + self.zeta * flat[:, None]).astype(np.float32)

    def own_weights(self, filters: int, tile: Shape) -> Floats:
        """Each axis's weight on each filter's output, (filters, row)."""
        gamma, zeta = (
            np.broadcast_to(each, (filters, len(tile))) for each in (self.own_gamma, self.own_zeta)
        )
        along = [
            np.outer(gamma[:, axis], roughness(size)) + np.outer(zeta[:, axis], integral(size))
            for axis, size in enumerate(tile)
        ]
        return _row(along).astype(np.float32)
