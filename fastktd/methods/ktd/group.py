"""The patterns of one size, with their intensities."""

import math

import numpy as np

from fastktd.kernels import kronecker
from fastktd.kernels.dense import buffer
from fastktd.kernels.kronecker import row_width, whole_vectors
from fastktd.methods.ktd.padding import Padding
from fastktd.runtime import threads
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.simd import LANES


class Group:
    """One term fold(A Xᵀ) − lift of the model, on one shifted tiling.

    `patterns` (X) has `count` columns of unit norm. It and `intensities` (A) are padded with
    columns of zero to whole vectors. The caller gives A its first values.
    """

    def __init__(
        self, padding: Padding, size: Shape, shift: Shape, patterns: Floats, lift: float = 0.0
    ) -> None:
        self.size, self.overhang, self.lift = size, padding.overhang(size, shift), np.float32(lift)
        self.tiles, self.grid = padding.tiling(size, self.overhang)
        self.tasks = math.ceil(self.tiles.corners.size / self.tiles.per_task)
        places, self.count = patterns.shape
        width = row_width(self.count)
        self.patterns = buffer(places, width)
        self.patterns[:] = np.pad(patterns, [(0, 0), (0, width - self.count)])
        self.intensities = buffer(self.tiles.corners.size, width)
        # One spare vector keeps workers off each other's cache lines.
        self.scratch = buffer(threads.workers(), whole_vectors(places) + LANES)

    def add_to(self, padded: Floats, sign: int = 1) -> None:
        """padded += sign · (fold(A Xᵀ) − lift)."""
        places, width = self.patterns.shape
        transposed = buffer(width, whole_vectors(places))
        transposed[:, :places], transposed[:, places:] = sign * self.patterns.T, 0
        kronecker.add_product(
            self.tasks,
            self.tiles,
            self.intensities,
            transposed,
            sign * self.lift,
            padded.ravel(),
            self.scratch,
        )
