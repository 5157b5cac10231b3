"""What is added to each group's covariance, for all that a few patches cannot tell."""

from functools import lru_cache

import numpy as np

from fastktd.kernels.dense import matrices
from fastktd.methods.grouped.canvas import Canvas
from fastktd.methods.grouped.presets import FillPass
from fastktd.methods.grouped.shapes import Domain
from fastktd.runtime.arrays import Floats, Indices, Shape

_PAIRS, _PAIR_REACH = 512, 2


@lru_cache(maxsize=16)
def _exponential(patch: Shape, lengths: tuple[float, ...]) -> Floats:
    """exp(−distance) between the entries of a patch, with each axis in units of its length."""
    places = np.indices(patch).reshape(len(patch), -1) / np.array(lengths)[:, None]
    squares = sum(np.subtract.outer(along, along) ** 2 for along in places.astype(np.float32))
    return np.exp(-np.sqrt(squares))


def _pooled_covariance(
    plane: Floats, canvas: Canvas, patch: Shape, offsets: Indices, banded: bool
) -> Floats:
    """The covariance of differences between nearby patches all over `plane`, each of unit size."""
    one = canvas.corners(patch, _PAIRS)
    shifts = np.random.default_rng(0).integers(-_PAIR_REACH, _PAIR_REACH + 1, one.shape)
    shifts[:, :banded] = 0
    other = (one + shifts).clip(0, np.subtract(canvas.shape, patch))
    differences = np.subtract(
        *(plane[(p @ canvas.strides)[:, None] + offsets] for p in (one, other))
    )
    sizes = np.sqrt(np.square(differences).mean(1, keepdims=True))
    # Rounding errors in flat parts must not be scaled up to count as structure.
    differences /= np.maximum(sizes, np.float32(1e-5))
    return differences.T @ differences / len(differences)


def prior(
    plane: Floats, canvas: Canvas, domain: Domain, patch: Shape, offsets: Indices, step: FillPass
) -> Floats:
    """The prior covariance, in a buffer shaped like the kernel's own."""
    size = offsets.size
    result = matrices(1, size, size)[0]
    lengths = tuple(step.length * anisotropy for anisotropy in domain.anisotropy)
    result[:size, :size] = np.float32(step.prior) * _exponential(patch, lengths)
    if step.pooled:
        result[:size, :size] += step.pooled * _pooled_covariance(
            plane, canvas, patch, offsets, domain.banded
        )
    return result
