"""Orthonormal bases with one factor for each axis, and smooth spectra within them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from fastktd.methods.lowrank.tiles import DENSE_SIDE
from fastktd.runtime.arrays import Array, Doubles, Floats, Indices

# Past this index a spectrum is smoothed over a width that grows only as its square root, so that
# a long axis resolves its daily and weekly peaks.
_SHARP_FROM = 64
# On a long axis, neighbours within this share of the smoothing width are pooled first.
_BIN_WIDTH = 1 / 3


def along(matrix: Array, values: Array, axis: int) -> Array:
    """`matrix` applied to every fibre of `values` along `axis`."""
    before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    if math.prod(after) == 1:
        product = values.reshape(-1, length) @ matrix.T
    else:
        product = matrix @ values.reshape(math.prod(before), length, -1)
    return product.reshape(*before, len(matrix), *after)


def gram(values: Array, axis: int) -> Doubles:
    fibres = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    return (fibres @ fibres.T).astype(np.float64)


@lru_cache(maxsize=16)
def cosines(length: int) -> Doubles:
    return fft.dct(np.eye(length), axis=0, norm="ortho")


def principal_axes(products: Doubles, stationarity: float = 0) -> tuple[Doubles, Doubles]:
    """Eigenvalues, falling, and eigenvectors in rows, of a Gram matrix.

    It is first moved by the share `stationarity` toward its diagonal in the cosine basis.
    """
    if stationarity:
        waves = cosines(len(products))
        stationary = (waves.T * np.sum(waves @ products * waves, axis=1)) @ waves
        products = products + stationarity * (stationary - products)
    powers, vectors = np.linalg.eigh(products)
    return np.maximum(powers[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


@dataclass(frozen=True)
class Factor:
    """One axis's basis: the rows of `matrix`; without one, cosines or else the identity."""

    matrix: Array | None = None
    cosine: bool = False

    @classmethod
    def fixed(cls, length: int, ordered: bool, dtype: type = np.float32) -> "Factor":
        dense = ordered and length <= DENSE_SIDE
        return cls(cosines(length).astype(dtype) if dense else None, ordered)

    @property
    def ranked(self) -> bool:
        """Whether neighbouring coefficients are more alike than distant ones."""
        return self.matrix is not None or self.cosine

    def forward(self, values: Array, axis: int) -> Array:
        if self.matrix is not None:
            return along(self.matrix, values, axis)
        return fft.dct(values, axis=axis, norm="ortho") if self.cosine else values

    def backward(self, core: Array, axis: int) -> Array:
        if self.matrix is not None:
            return along(self.matrix.T, core, axis)
        return fft.idct(core, axis=axis, norm="ortho") if self.cosine else core


def forward(basis: Sequence[Factor], values: Array) -> Array:
    for axis, factor in enumerate(basis):
        values = factor.forward(values, axis)
    return values


def backward(basis: Sequence[Factor], core: Array) -> Array:
    for axis, factor in enumerate(basis):
        core = factor.backward(core, axis)
    return core


@lru_cache(maxsize=32)
def _smoother(length: int, width: float) -> tuple[Indices, Indices, Floats]:
    """Where bins of coefficients start, their sizes, and the weights that mix their sums."""
    index = np.arange(1.0, length + 1)
    place = np.cumsum(np.sqrt(1 + index / _SHARP_FROM) / (index + 0.5)) / width
    bins = place // _BIN_WIDTH if length > DENSE_SIDE else index
    _, starts, sizes = np.unique(bins, return_index=True, return_counts=True)
    centres = place[starts + sizes // 2]
    distances = np.abs(centres[:, None] - centres)
    weights = np.exp(-0.5 * distances**2) * (distances < 7)  # the rest would make denormals
    return starts, sizes, (weights / (weights @ sizes)[:, None]).astype(np.float32)


def smoothed(basis: Sequence[Factor], power: Array, width: float) -> Array:
    """`power` averaged over coefficients whose indices differ by about the share `width`."""
    for axis, factor in enumerate(basis):
        if not factor.ranked:
            power = power.mean(axis, keepdims=True)
            continue
        starts, sizes, weights = _smoother(power.shape[axis], width)
        if len(starts) == power.shape[axis]:
            power = along(weights, power, axis)
        else:
            power = along(weights, np.add.reduceat(power, starts, axis), axis).repeat(sizes, axis)
    return power
