"""Channels to uncorrelated components, strongest first, and back."""

import numpy as np

from fastktd.numerics.interpolation import halve
from fastktd.problem.sampling import probes
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Bools, Box, Doubles, Floats

_RUN_ENTRIES = 1 << 20  # summed in float32 at a time
# A basis vector this near to the noise's edge is itself mostly noise.
_EDGE_MARGIN = 1.05
_POOLINGS = 4
_RIDGE = 1e-4  # above the rounding of float32 sums
_PROBES, _DETAIL_LAG = 1 << 12, 3
# A component holds real detail with this share of the first one's; most photos have one such.
_DETAILED, _MOST_DETAILED = 0.04, 3
# Energy outside the subspace is signal once it is this many standard deviations above the noise's.
_UNUSUAL = 6
# Channels more than this many times fainter than the strongest are taken to be in other units.
_FAINT = 32


def principal_axes(values: Floats) -> tuple[Doubles, Floats]:
    """The variances of the channels' principal components, and a row of weights for each."""
    if len(values) == 1:
        return np.ones(1), np.ones((1, 1), np.float32)
    flat = values.reshape(len(values), -1)
    means = flat.mean(1, keepdims=True)
    runs = (run - means for run in np.array_split(flat, -(-flat.size // _RUN_ENTRIES), axis=1))
    moments = sum((run @ run.T).astype(np.float64) for run in runs)
    variances, axes = np.linalg.eigh(moments / flat.shape[1])
    return variances[::-1], np.ascontiguousarray(axes.T[::-1], np.float32)


def detail_axes(values: Floats) -> tuple[Floats, int]:
    """The principal axes of the channels' changes nearby, and how many of them hold real detail."""
    flat = values.reshape(len(values), -1)
    places = probes(flat.shape[1], _PROBES)
    across = _DETAIL_LAG * (values.shape[-1] + 1 if values.ndim > 2 else 1)
    variances, axes = principal_axes(flat[:, places] - flat[:, (places + across) % flat.shape[1]])
    return axes, max(
        int(np.count_nonzero(variances[:_MOST_DETAILED] > _DETAILED * variances[0])), 1
    )


def mixed(weights: Floats, values: Floats, out: Floats | None = None) -> Floats:
    """Each row of `weights` applied to the channels of `values`."""
    if weights.shape == (1, 1) and weights[0, 0] == 1:
        return values if out is None else sharing.copy(values, out)
    shape = len(weights), *values.shape[1:]
    result = np.empty(shape, np.result_type(weights, values)) if out is None else out

    def mix(box: Box) -> None:
        result[box] = np.tensordot(weights, values[box], 1)

    sharing.each(mix, sharing.pieces(values.shape, whole=1))
    return result


def signal_subspace(values: Floats) -> Floats:
    """Orthonormal mixes of the channels that hold all that stands out of unit white noise.

    A component stands out if it passes the Marchenko–Pastur edge. Faint, smooth ones do so only
    once neighbours are pooled, so the search is repeated on what is left at ever coarser scales.
    """
    found, rest = [], np.eye(len(values), dtype=np.float32)
    for level in range(_POOLINGS):
        variances, axes = principal_axes(values)
        edge = _EDGE_MARGIN * (1 + np.sqrt(len(values) / values[0].size)) ** 2
        strong = max(int(np.count_nonzero(variances > edge)), level == 0)
        found.append(axes[:strong] @ rest)
        long = [axis for axis in range(1, values.ndim) if values.shape[axis] > 1]
        if strong >= len(values) - 1 or values[0].size >> len(long) < 2 * len(values):
            break
        pooled = halve(values[:, *(slice(max(n - n % 2, 1)) for n in values.shape[1:])], long)
        values = mixed(axes[strong:] * np.float32(0.5 ** (len(long) / 2)), pooled)
        rest = axes[strong:] @ rest
    return np.concatenate(found)


def add_outside(estimate: Floats, values: Floats, subspace: Floats) -> None:
    """Give back what `subspace` leaves out and is not noise.

    That is the means, rare spectra, and what the denoised components predict: noise tilted the
    subspace that was found from it.
    """
    flat, target = values.reshape(len(values), -1), estimate.reshape(len(values), -1)
    spare, means = len(values) - len(subspace), flat.mean(1, keepdims=True)
    components = subspace @ target
    components -= components.mean(1, keepdims=True)
    gram = (components @ components.T).astype(np.float64)
    gram += np.diag(_RIDGE * np.diag(gram) + len(values))
    moments = flat @ components.T - means * components.sum(1)
    moments -= subspace.T @ (subspace @ moments)
    tilt = np.linalg.solve(gram, moments.T).T.astype(np.float32)
    target += means - subspace.T @ (subspace @ means)
    step = -(-_RUN_ENTRIES // len(values))
    for start in range(0, flat.shape[1], step):
        predicted = tilt @ components[:, start : start + step]
        target[:, start : start + step] += predicted
        rest = flat[:, start : start + step] - means - predicted
        rest -= subspace.T @ (subspace @ rest)
        energy = np.einsum("ci,ci->i", rest, rest)
        unusual = np.flatnonzero(energy > spare + _UNUSUAL * np.sqrt(2 * spare))
        target[:, start + unusual] += rest[:, unusual] * (1 - spare / energy[unusual])


def channel_scales(values: Floats, observed: Bools) -> Floats:
    """A divisor for each channel that lifts the faint ones to within sight of the strongest."""
    axes, boxes = tuple(range(1, values.ndim)), sharing.pieces(values.shape, whole=1)
    sums = sharing.each(lambda box: np.abs(values[box]).sum(axes), boxes)
    sizes = np.sum(sums, 0) / [max(np.count_nonzero(seen), 1) for seen in observed]
    units = np.where(sizes > 0, np.minimum(sizes * _FAINT / max(sizes.max(), 1e-30), 1), 1)
    return units.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
