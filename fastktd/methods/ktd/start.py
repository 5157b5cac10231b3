"""A nonnegative start from the singular vectors of an estimate's unfoldings."""

import math
from dataclasses import dataclass

import numpy as np

from fastktd.kernels import kronecker
from fastktd.kernels.dense import buffer
from fastktd.kernels.kronecker import row_width, whole_vectors
from fastktd.methods.ktd.group import Group
from fastktd.methods.ktd.padding import Padding
from fastktd.runtime.arrays import Floats, Shape

# The leading singular vectors settle long before every tile has been seen.
_SAMPLE_ENTRIES, _FEWEST_TILES, _MOST_TILES = 1 << 18, 256, 4096
# Tiles of more contrast than this quantile are scaled down to it, so that no wild entry rules.
_CONTRAST_QUANTILE = 0.98
# A pattern's least entry, against its mean: multiplicative updates cannot leave zero.
_LEAST_ENTRY = 0.01


def sample_tiles(padding: Padding, estimate: Floats, size: Shape) -> Floats:
    """Rows of the unfoldings of `estimate` at every shift, each without its mean."""
    count = np.clip(_SAMPLE_ENTRIES // math.prod(size), _FEWEST_TILES, _MOST_TILES)
    windows = np.lib.stride_tricks.sliding_window_view(estimate[padding.inside], size)
    corners = np.random.default_rng(0).integers(windows.shape[: len(size)], size=(count, len(size)))
    rows = windows[tuple(corners.T)].reshape(count, -1)
    rows -= rows.mean(1, keepdims=True)
    contrast = np.sqrt(np.einsum("jk,jk->j", rows, rows))
    limit = np.quantile(contrast, _CONTRAST_QUANTILE) or np.float32(1)
    return rows * (limit / np.maximum(contrast, limit))[:, None]


def typical_step(rows: Floats, size: Shape) -> float:
    """The root-mean-square difference between neighbours in the tiles `rows`."""
    tiles = rows.reshape(-1, *size)
    squares = [np.mean(np.diff(tiles, axis=a + 1) ** 2) for a, k in enumerate(size) if k > 1]
    return math.sqrt(np.mean(squares)) if squares else 0.0


def _singular_vectors(rows: Floats) -> Floats:
    """The right singular vectors as columns, leading first."""
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(rows, full_matrices=False).Vh.T
    return np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1]


@dataclass(frozen=True)
class Basis:
    """Patterns 1 ± v / peak for leading singular vectors v; an odd one out is flat."""

    size: Shape
    patterns: Floats  # of unit norm
    directions: Floats  # ±v; this and the rest are padded to whole vectors
    peaks: Floats
    norms: Floats  # of the patterns before they were normalised

    @classmethod
    def of(cls, rows: Floats, size: Shape, count: int) -> "Basis":
        places = rows.shape[1]
        vectors = _singular_vectors(rows)[:, : count // 2]
        vectors = vectors - vectors.mean(0)
        directions = buffer(whole_vectors(places), row_width(count))
        directions.fill(0)
        paired = 2 * vectors.shape[1]
        directions[:places, 0:paired:2], directions[:places, 1:paired:2] = vectors, -vectors
        # A unit vector's peak is at least this; only what centring has emptied falls short.
        peaks = np.maximum(np.abs(directions).max(0), places**-0.5) / (1 - _LEAST_ENTRY)
        patterns = 1 + directions[:places] / peaks
        norms = np.linalg.norm(patterns, axis=0)
        patterns /= norms
        norms[count:] = 0
        return cls(size, patterns[:, :count], directions, peaks, norms)

    def start(
        self, padding: Padding, remainder: Floats, shift: Shape, threshold: float, lift: float
    ) -> Group:
        """A group that matches `remainder`, which is left holding what the group does not."""
        group = Group(padding, self.size, shift, self.patterns, lift)
        padding.mirror(remainder)
        kronecker.start_intensities(
            group.tasks,
            group.tiles,
            remainder.ravel(),
            self.directions,
            self.peaks,
            self.norms,
            group.count,
            np.float32(threshold),
            group.lift,
            group.intensities,
            group.scratch,
        )
        group.add_to(remainder, -1)
        return group
