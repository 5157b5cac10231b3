"""Denoising: shrinkage in several bases, blended by Stein's unbiased risk estimate (SURE).

The noise is white with a standard deviation of 1. Which axes have an order need not be known:
cosines along an axis without one remove little, and so get little weight.
"""

import math

import numpy as np

from fastktd.methods.lowrank import bases
from fastktd.methods.lowrank.bases import Factor
from fastktd.methods.lowrank.tiles import DENSE_SIDE, Tiling, each_tile
from fastktd.numerics.stacking import best_blend
from fastktd.runtime.arrays import Box, Doubles, Floats
from fastktd.runtime.progress import Report

# The smoothing of a spectrum, as a share of the index.
_WIDTH = 0.3
# The size of the nudge, in units of the noise, that measures how closely a result follows it.
_NUDGE = 0.05


def clean(values: Floats, report: Report) -> Floats:
    result, tiling = np.zeros_like(values), Tiling(values.shape, range(1, values.ndim))

    def cleaned(box: Box, report: Report) -> Doubles:
        noisy = values[box]
        return _clean_tile(np.atleast_1d(noisy.squeeze()).astype(np.float64)).reshape(noisy.shape)

    for box, tile in each_tile(cleaned, tiling.boxes(), values.size, report):
        result[box] += tile * tiling.fade(box)
    return result


def _clean_tile(noisy: Doubles) -> Doubles:
    mean = noisy.mean()
    noisy = noisy - mean
    nudge = np.random.default_rng(0).choice([-_NUDGE, _NUDGE], noisy.shape)
    removed = _removed(noisy)
    # Each estimate's divergence, by Monte Carlo: the entries' worth of noise that it lets through.
    passed = noisy.size + (removed - _removed(noisy + nudge)) @ nudge.ravel() / _NUDGE**2
    passed += 1 - min(passed.min(), 0)  # a constant moves no weight, and keeps every risk positive
    weights = best_blend((removed @ removed.T).astype(np.float64) + passed + passed[:, None])
    return mean + noisy - (weights.astype(np.float32) @ removed).reshape(noisy.shape)


def _removed(noisy: Doubles) -> Floats:
    """What each estimate takes for noise, in rows."""
    waves = [Factor.fixed(n, True, np.float64) for n in noisy.shape]
    learnt, shrunk, rows = [Factor()] * noisy.ndim, noisy, []
    for axis in sorted(range(noisy.ndim), key=noisy.shape.__getitem__):
        fibres = noisy.size // noisy.shape[axis]
        if noisy.shape[axis] <= min(fibres, DENSE_SIDE):
            powers, vectors = bases.principal_axes(bases.gram(noisy, axis))
            learnt[axis] = Factor(vectors)
            shrink = (vectors.T * _singular_gains(powers / fibres, len(powers) / fibres)) @ vectors
            shrunk = bases.along(shrink, shrunk, axis)  # along this axis and the shorter ones
            rows.append((noisy - shrunk).astype(np.float32))
    mixed = [[*learnt[:axis], waves[axis], *learnt[axis + 1 :]] for axis in range(noisy.ndim)]
    rows += [_wiener_noise(noisy, basis) for basis in (learnt, waves, *mixed)]
    return np.reshape(rows, (len(rows), -1))


def _singular_gains(powers: Doubles, aspect: float) -> Doubles:
    """The shrinkage of singular values with the least squared error (Gavish and Donoho, 2017)."""
    powers = np.maximum(powers, (1 + math.sqrt(aspect)) ** 2)
    return np.sqrt(np.maximum((powers - aspect - 1) ** 2 - 4 * aspect, 0)) / powers


def _wiener_noise(noisy: Doubles, basis: list[Factor]) -> Floats:
    core = bases.forward(basis, noisy)
    power = core**2
    pilot = 1 - 1 / np.maximum(bases.smoothed(basis, power, _WIDTH), 1)
    signal = bases.smoothed(basis, power * pilot**2, _WIDTH / 2)
    return bases.backward(basis, core / (1 + signal)).astype(np.float32)
