"""Even noise that was then clipped to a range, which pulls means away from the range's ends."""

from dataclasses import dataclass

import numpy as np

from fastktd.noise.brightness import along, increasing
from fastktd.noise.floor import ratio
from fastktd.noise.model import Curve, frozen
from fastktd.runtime.arrays import Doubles, Floats

_PILE = 3  # an end is a limit if it is this many times as common as the next value
_PILE_SHARE = 0.005  # and holds this share of the entries
_DEPTHS = np.linspace(0, 4, 13)  # of a true value inside a limit, in standard deviations


def _moments() -> tuple[Doubles, Doubles]:
    """The mean and variance of max(depth + unit noise, 0) at each of `_DEPTHS`."""
    draws = np.linspace(-6, 6, 601)
    weights = np.exp(-0.5 * draws**2) / np.exp(-0.5 * draws**2).sum()
    values = np.maximum(_DEPTHS[:, None] + draws, 0)
    return values @ weights, values**2 @ weights - (values @ weights) ** 2


_MEANS, _VARIANCES = _moments()


@dataclass(frozen=True)
class Limits:
    """Where each channel's entries pile up: (channels, 1). An open end is infinitely far."""

    low: Doubles
    high: Doubles

    @classmethod
    def of(cls, entries: Floats) -> "Limits | None":
        ends = []
        for sign in (1, -1):
            values = sign * entries[..., :: max(entries.shape[2] // 7, 1)].reshape(len(entries), -1)
            end = values.min(1, keepdims=True)
            nearest = np.where(values > end, values, np.inf).min(1, keepdims=True)
            pile, beside = ((values == v).mean(1, keepdims=True) for v in (end, nearest))
            piled = pile > np.maximum(_PILE * beside, _PILE_SHARE)
            ends.append(sign * np.where(piled, end.astype(float), -np.inf))
        return cls(*ends) if np.isfinite(ends).any() else None

    def showing(self, means: Doubles, sigma: Doubles) -> Doubles:
        """The share of the variance that clipping leaves where entries average `means`."""
        depth = ratio(np.minimum(means - self.low, self.high - means), sigma)
        return np.interp(depth, _MEANS, _VARIANCES)

    def undone(self, curve: Curve, channel: int, sigma: float, share: float) -> Curve:
        """`curve`, with `share` of the limits' pull taken off on its way back."""
        low, high = self.low[channel, 0], self.high[channel, 0]
        near = sigma * _DEPTHS < (high - low) / 2
        depths, pulls = sigma * _DEPTHS[near], sigma * (_MEANS - _DEPTHS)[near]
        # Means still nearer to a limit than a true value on it gives are put on the limit.
        depths, means = np.r_[0, depths], np.r_[-sigma, depths + pulls]
        means, true = (
            np.r_[low + means, high - means[::-1]],
            np.r_[low + depths, high - depths[::-1]],
        )
        finite = np.isfinite(means)
        if not (sigma and finite.any()):
            return curve
        means, pulls = means[finite], means[finite] - true[finite]
        denoised, restored = map(np.array, curve[2:])
        points = np.unique(np.r_[restored, means, means[0] - sigma, means[-1] + sigma])
        inward, points = increasing(along(points, restored, denoised), points)
        back = points - share * np.interp(points, means, pulls)
        return curve._replace(denoised=frozen(inward), restored=frozen(back))
