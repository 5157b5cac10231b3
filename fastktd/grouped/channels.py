"""Channels to uncorrelated components, strongest first, and back."""

import numpy as np

from fastktd.arrays import Bools, Doubles, Floats

# Channels up to this many are all kept: dropping one would save little.
FEW_CHANNELS = 4
# Energy outside the subspace is signal once it is this many standard deviations above the noise's.
_UNUSUAL = 6
_MOST_UNDERSTATED = 1.1
# Channels more than this many times fainter than the strongest are taken to be in other units.
_FAINT = 32


def principal_axes(values: Floats) -> tuple[Doubles, Floats]:
    """The mean squares of the channels' principal components, and a row of weights for each."""
    if len(values) == 1:
        return np.ones(1), np.ones((1, 1), np.float32)
    flat = values.reshape(len(values), -1)
    runs = np.array_split(flat, -(-flat.size // (1 << 20)), axis=1)
    moments = sum((run @ run.T).astype(np.float64) for run in runs) / flat.shape[1]
    powers, axes = np.linalg.eigh(moments)
    return powers[::-1], np.ascontiguousarray(axes.T[::-1], np.float32)


def mixed(weights: Floats, values: Floats) -> Floats:
    """Each row of `weights` applied to the channels of `values`."""
    if weights.shape == (1, 1):
        return values if weights[0, 0] == 1 else values * weights[0, 0]
    return (weights @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def signal_subspace(values: Floats) -> Floats:
    """The principal axes that stand out of unit white noise (the Marchenko–Pastur edge)."""
    powers, axes = principal_axes(values)
    edge = (1 + np.sqrt(len(values) / values[0].size)) ** 2
    # Where most components are noise alone, they show if its level was put a little low.
    edge *= np.clip(np.median(powers), 1, _MOST_UNDERSTATED)
    return axes[: max(FEW_CHANNELS, np.count_nonzero(powers > edge))]


def add_outliers(estimate: Floats, values: Floats, subspace: Floats, inside: Floats) -> None:
    """Give back what lies outside `subspace` at the few places where that is clearly not noise."""
    spare = len(values) - len(subspace)
    if not spare:
        return
    outside = np.einsum("c...,c...->...", values, values) - np.einsum(
        "c...,c...->...", inside, inside
    )
    unusual = outside > spare + _UNUSUAL * np.sqrt(2 * spare)
    rest = values[:, unusual] - subspace.T @ inside[:, unusual]
    estimate[:, unusual] += rest * (1 - spare / np.maximum((rest**2).sum(0), spare))


def evening_units(values: Floats, observed: Bools) -> Floats:
    """A divisor for each channel that lifts the faint ones to within sight of the strongest."""
    spatial = tuple(range(1, values.ndim))
    if len(values) == 1:
        return np.ones((1,) * values.ndim, np.float32)
    counts = np.maximum(observed.sum(spatial, keepdims=True), 1)
    sizes = np.abs(values).sum(spatial, keepdims=True) / counts
    return np.where(sizes > 0, np.minimum(sizes * _FAINT / max(sizes.max(), 1e-30), 1), 1).astype(
        np.float32
    )
