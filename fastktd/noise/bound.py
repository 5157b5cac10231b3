"""An upper bound on the noise, from how tightly the data gathers at zero under a filter.

Adding signal to Gaussian noise can only spread a filter's output (Anderson's inequality). So the
narrowest peak under any filter is at least as wide as the noise. Differences find it between the
strokes of text and between point sources, and a tapered cosine transform between tones.
"""

from functools import cache, reduce

import numpy as np

from fastktd.noise.floor import ramp, ratio
from fastktd.noise.tiles import Tiles, cosines
from fastktd.runtime.arrays import Array, Doubles, Floats, Shape

_ENTRIES = 1 << 14  # of each channel
_MOST_WEIGHT = 0.95  # a quantile: the few tiles above it are mostly a bright object's edges
_SHOWN = 0.5  # of the model's variance, in a tile that counts
_LOWEST = 0.9  # a quantile of the floor; above it lie the lowest frequencies, which hold slopes
_START = 0.4  # the quantile from which the search for a peak begins
# A peak's width is the root mean square within this many widths, over that of a Gaussian there.
_REACH, _WITHIN_REACH = 2.5, 0.955
_ROUNDS = 6
_TAPER = 0.5  # Kaiser's β for each entry of a side
# A filter that passes under this share of the noise measures mostly what leaks from the rest.
_FAINT = 0.1
_STEP_SHARE = 0.7  # counts with noise of this many steps still tie with most of their neighbours
# Neighbours differ this often, beside entries further apart: in drawings, and in counts.
_RESTLESS = (0.55, 0.85)


@cache
def _filters(shape: Shape) -> list[Floats]:
    """Banks of filters of unit length, one to a column."""
    long = [axis for axis, n in enumerate(shape) if n > 1]
    banks: list[Array] = []
    for axes in dict.fromkeys([*((axis,) for axis in long), tuple(long[-2:])]):
        factors: list[Array] = [
            np.diff(np.eye(n), int(axis in axes)) for axis, n in enumerate(shape)
        ]
        banks.append(reduce(np.kron, factors))
    factors = [np.kaiser(n, _TAPER * n) for n in shape]
    taper = reduce(np.kron, factors)
    tapered = taper[:, None] * cosines(shape)[:, 1:]
    banks.append(tapered - np.outer(taper / taper.sum(), tapered.sum(0)))
    banks.append(cosines(shape)[:, 1:])
    return [(bank / np.linalg.norm(bank, axis=0)).astype(np.float32) for bank in banks]


def _peak_variance(squares: Floats) -> float:
    """The variance of the peak at zero among the values whose `squares` are given."""
    ranked = np.sort(squares, None)
    sums = np.cumsum(ranked, dtype=float)
    variance = 4 * float(ranked[int(_START * ranked.size)])
    for _ in range(_ROUNDS):
        count = np.searchsorted(ranked, np.float32(_REACH**2 * variance), "right")
        variance = sums[count - 1] / count / _WITHIN_REACH**2
    return variance


def _step(entries: Floats) -> float:
    """The step between whole numbers, if ties may hide noise; 0 in a drawing."""
    values = np.unique(entries)
    if values.size < 3:
        return 0
    near, far = (np.mean(entries[:, 1:] != other) for other in (entries[:, :-1], entries[:, :0:-1]))
    return float(np.diff(values[:4]).min() * ramp(ratio(near, far), _RESTLESS))


def bounds(tiles: Tiles, levels: Doubles, spectra: Doubles) -> tuple[Doubles, Doubles]:
    """For each channel, the most that the noise's standard deviation can be.

    First as a share of the model's, which is `spectra` times each tile's `levels`; then for white
    noise of one level.
    """
    size, banks = tiles.entries.shape[2], _filters(tiles.shape)
    spectra = np.minimum(spectra, np.quantile(spectra, _LOWEST, axis=1, keepdims=True))
    passed = [spectra @ np.square(cosines(tiles.shape).T @ bank) for bank in banks]
    wanted = max(_ENTRIES // size // (1 + len(levels) // 8), 8)
    shares, whites = np.ones(len(levels)), np.zeros(len(levels))
    for channel, own in enumerate(levels):
        # Tiles count in proportion to the noise that the model would take from them.
        # Those far quieter than it has nothing to lose, and say nothing of the others.
        shown = tiles.entries[channel].var(1) / (own * spectra[channel, 1:].mean())
        live = np.isfinite(own) & (shown >= min(_SHOWN, shown.max()))
        if not live.any():
            continue
        sums = (live * np.minimum(own, np.quantile(own[live], _MOST_WEIGHT))).cumsum()
        chosen = np.unique(np.searchsorted(sums, (np.arange(wanted) + 0.5) * sums[-1] / wanted))
        entries, level = tiles.entries[channel, chosen], own[chosen, None]
        variance = level * spectra[channel, 1:].mean()
        found = []
        for bank, through in zip(banks, passed, strict=True):
            squares = np.square((entries - entries[:, :1]) @ bank)
            strong = through[channel] >= _FAINT * through[channel].max()
            relative = squares[:, strong] / (level * through[channel, strong])
            found.append((_peak_variance(relative.astype(np.float32)), _peak_variance(squares)))
        hidden = (_STEP_SHARE * _step(entries)) ** 2
        peaks = np.maximum(np.min(found, 0), (hidden / np.median(variance), hidden))
        shares[channel], whites[channel] = np.sqrt(peaks)
    return shares, whites
