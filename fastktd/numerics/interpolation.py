"""Plain interpolation: a normalised blur, coarser where it must be, and lines along an axis."""

from collections.abc import Sequence

import numpy as np

from fastktd.kernels.convolution import convolve_axis, gaussian_taps
from fastktd.kernels.interpolation import bridge_rows
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Bools, Box, Doubles, Floats

# The blur's width as a share of the mean spacing of observed entries: about half the spacing
# reaches the nearest few and no further.
_WIDTH_PER_SPACING = 0.42
# Past this a blur is slow, and the coarser levels give the same result.
_WIDEST = 2.5
# The blurred weight at which a level and the next coarser one count equally.
_HALF_TRUST = 1e-3
# A series' memory is measured at these lags, for as long as its correlation is above the next.
_LAGS, _CORRELATED, _FEWEST_PAIRS = (1, 4, 16, 64), 0.5, 50


def blur(values: Floats, width: float | Sequence[float], axes: Sequence[int]) -> Floats:
    """A Gaussian blur of standard deviation `width` along `axes`, with zeros beyond the ends."""
    for axis, along in zip(axes, np.broadcast_to(width, len(axes)), strict=True):
        values = convolve_axis(values, gaussian_taps(along), axis)
    return values


def _twice(box: Box, axes: Sequence[int]) -> Box:
    """Where a piece of a halved array lies in the whole one."""
    return tuple(
        slice(2 * span.start, 2 * span.stop) if axis in axes else span
        for axis, span in enumerate(box)
    )


def halve(values: Array, axes: Sequence[int]) -> Array:
    """Sums of neighbouring pairs along each of `axes`; for booleans, whether either is true."""
    shape = [-(-n // 2) if axis in axes else n for axis, n in enumerate(values.shape)]
    result = np.empty(shape, values.dtype)

    def halve_piece(box: Box) -> None:
        piece = values[_twice(box, axes)]
        for axis in axes:
            before = (slice(None),) * axis
            odd = piece[(*before, slice(1, None, 2))]
            piece = piece[(*before, slice(0, None, 2))].copy()
            piece[(*before, slice(odd.shape[axis]))] += odd
        result[box] = piece

    sharing.each(halve_piece, sharing.pieces(result.shape, weight=2 ** len(axes)))
    return result


def double(values: Floats, shape: tuple[int, ...], axes: Sequence[int]) -> Floats:
    """Each entry twice along each of `axes`, cut to `shape`."""
    lengths = [shape[axis] if axis in axes else n for axis, n in enumerate(values.shape)]
    result = np.empty(lengths, values.dtype)

    def double_piece(box: Box) -> None:
        piece, target = values[box], result[_twice(box, axes)]
        for axis in reversed(axes):
            piece = piece.repeat(2, axis)
        target[...] = piece[*map(slice, target.shape)]

    sharing.each(double_piece, sharing.pieces(values.shape, weight=2 ** len(axes)))
    return result


def _spread(sums: Floats, weights: Floats, widths: dict[int, float]) -> Floats:
    """blur(sums) / blur(weights), leaning on a half-size level where the weights run out.

    Overwrites `weights`.
    """
    axes = [axis for axis in widths if sums.shape[axis] > 1]
    if not axes:
        return np.divide(sums, np.maximum(weights, 1e-30), dtype=np.float32)
    if min(sharing.mapped(np.min, weights)) < _HALF_TRUST:
        coarser, trust = {axis: max(widths[axis] / 2, 1) for axis in axes}, np.float32(_HALF_TRUST)
        coarse = _spread(halve(sums, axes), halve(weights, axes), coarser)
        coarse = double(sharing.update(coarse, np.multiply, trust), sums.shape, axes)
        sums = sharing.update(coarse, np.add, sums)
        del coarse
        sharing.update(weights, np.add, trust)
    estimate = blur(sums, [widths[axis] for axis in axes], axes)
    del sums
    return sharing.update(estimate, np.divide, blur(weights, [widths[a] for a in axes], axes))


def _keep_observed(values: Floats, observed: Bools, out: Floats) -> None:
    """For `values` that are zero elsewhere. Sums have no branch for random gaps to defeat."""
    out *= ~observed
    out += values


def rough_fill(
    values: Floats,
    observed: Bools,
    axes: Sequence[int] | None = None,
    stretch: float | Sequence[float] = 1,
) -> Floats:
    """`values` with its unobserved entries, which must be zero, interpolated along `axes`.

    By default those are all axes but the first, which holds channels. `stretch` widens the blur
    along each. A slice with nothing observed stays zero.
    """
    axes = range(1, values.ndim) if axes is None else axes
    if 0 not in axes and (observed == observed[:1]).all():
        observed = observed[:1]
    share = max(int(np.count_nonzero(observed)), 1) / observed.size
    spacing = share ** (-1 / max(sum(values.shape[axis] > 1 for axis in axes), 1))
    widths = np.minimum(_WIDTH_PER_SPACING * spacing * np.broadcast_to(stretch, len(axes)), _WIDEST)
    weights = sharing.copy(observed, np.empty(observed.shape, np.float32))
    estimate = _spread(values, weights, dict(zip(axes, widths, strict=True)))
    return sharing.elementwise(_keep_observed, values, observed, out=estimate)


def guess(values: Floats, observed: Bools, ordered: Sequence[int]) -> Floats:
    """`values` interpolated along the `ordered` axes; an empty series is the others' mean."""
    estimate = rough_fill(values, observed, ordered)
    known = observed.any(tuple(ordered), keepdims=True)
    for axis in range(1, values.ndim):
        if axis not in ordered and not known.all():
            counts = known.sum(axis, keepdims=True, dtype=np.float32)
            means = estimate.sum(axis, where=known, keepdims=True) / np.maximum(counts, 1)
            np.copyto(estimate, means, where=~known)
            known = known | (counts > 0)
    return estimate


def _decay_rates(values: Floats, observed: Bools, within: Sequence[int]) -> Doubles:
    """The slowest decay per step of the last axis that each series shows; 0 where it shows none."""

    def mean(terms: Array, chosen: Bools) -> tuple[Doubles, Bools]:
        count = np.count_nonzero(chosen, axis=tuple(within), keepdims=True)
        sums = (terms * terms * chosen).sum(tuple(within), np.float64, keepdims=True)
        return sums / np.maximum(count, 1), count >= _FEWEST_PAIRS

    variance = mean(values, observed)[0] + 1e-30
    rates, open_ = np.full(variance.shape, np.inf), np.ones(variance.shape, bool)
    for lag in _LAGS:
        pairs = observed[..., lag:] & observed[..., :-lag]
        change, measured = mean(values[..., lag:] - values[..., :-lag], pairs)
        correlation = np.maximum(1 - change / (2 * variance), 1e-3)
        counts = measured & open_ & (np.isinf(rates) | (correlation > _CORRELATED))
        np.minimum(rates, -np.log(correlation) / lag, out=rates, where=counts)
        open_ &= ~measured | (correlation > _CORRELATED)
    return np.where(np.isinf(rates), 0, rates)


def bridged(values: Floats, observed: Bools, axis: int, ordered: Sequence[int]) -> Floats:
    """Centred `values` with lines across their gaps along `axis`, and steady trends continued.

    A line sags to zero as fast as its series forgets, so that a downpour at the edge of a long gap
    does not flood it. Empty fibres are filled along all `ordered` axes.
    """
    rows, seen = np.moveaxis(values, axis, -1).copy(), np.moveaxis(observed, axis, -1).copy()
    within = [other - (other > axis) for other in ordered if other != axis]
    rates = np.broadcast_to(_decay_rates(rows, seen, [*within, -1]), (*rows.shape[:-1], 1))
    length = rows.shape[-1]
    bridge_rows(rows.reshape(-1, length), seen.reshape(-1, length), rates.flatten())
    if within and not (reached := seen.any(-1, keepdims=True)).all():
        rows = rough_fill(rows, np.broadcast_to(reached, rows.shape), within)
    return np.moveaxis(rows, -1, axis)
