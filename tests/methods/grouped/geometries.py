"""Awkward passes for the kernels' tests, and the references that a pass visits."""

from itertools import product

import numpy as np

from fastktd.methods.grouped.sweep import Sweep

#: The data's shape, Sweep(patch, stride, window, sampling, number), and the size of a group.
GEOMETRIES = {
    "signal": ((211,), Sweep((19,), (7,), (37,), (2,), 1), 13),
    "picture": ((23, 41), Sweep((5, 7), (4, 5), (6, 17), (1, 1), 2), 21),
    "wide patches": ((14, 39), Sweep((7, 11), (5, 9), (5, 16), (2, 3), 3), 67),
    "volume": ((7, 9, 22), Sweep((3, 2, 5), (3, 3, 6), (3, 4, 9), (1, 1, 2), 0), 18),
    "series": ((4, 5, 6, 13), Sweep((2, 3, 1, 3), (2, 2, 3, 5), (2, 3, 3, 5), (1,) * 4, 4), 7),
    "wide window": ((24, 45), Sweep((3, 4), (9, 11), (19, 37), (1, 1), 1), 30),
    "every candidate": ((5, 6), Sweep((3, 3), (1, 2), (3, 4), (1, 1), 0), 12),
}


def searches(canvas, sweep):
    """The sets of tiles that a pass launches, each set in parallel."""
    launched = {}
    sweep.run(canvas, lambda _, search, found: launched.update({id(search): search}), 1, float)
    return list(launched.values())


def owned(search, task, table):
    """The sum over the axes of `table`, for each block of a tile."""
    shares = (table[axis, first:last] for axis, (first, last) in enumerate(search.tiles[task]))
    return np.array([sum(parts) for parts in product(*shares)])


def corner(canvas, base):
    place = []
    for stride in canvas.strides:
        along, base = divmod(int(base), stride)
        place.append(along)
    return tuple(place)


def references(canvas, sweep):
    """The corner of each reference, with that of its window."""
    return [
        (corner(canvas, base), corner(canvas, origin))
        for search in searches(canvas, sweep)
        for task in range(len(search.tiles))
        for bases, origin in zip(
            owned(search, task, search.bases), owned(search, task, search.origins), strict=True
        )
        for base in bases[bases >= 0]
    ]


def coarse(shape, seed=0):
    """Small whole numbers, whose distances are exact in the bits that matching keeps."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)
