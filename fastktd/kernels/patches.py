"""Gathering and blending of patches, for any number of axes.

Data lies on a flat, padded canvas. A patch is a base index plus a table of flat offsets, and is
moved in runs of up to RUN entries along the last axis.
"""

from typing import NamedTuple

import numpy as np

from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import at, load, put, splat, store

#: The entries of a plane that one task of an entry-by-entry kernel takes.
SPAN = 1 << 14


class Patch(NamedTuple):
    offsets: Indices  # of each entry, from the base
    run_offsets: Indices  # of each run, from the base
    run_columns: Indices  # where each run starts among the patch's entries
    run_tapers: Floats  # (runs, RUN): the weights in blending, zero past a run's end
    run_masks: Indices  # a byte of ones for each entry of a run


@step
def gather(
    rows: Floats, canvas: Floats, plane: int, bases: Indices, count: int, patch: Patch
) -> None:
    """Copy the patches at `plane + bases[:count]` to `rows`, with zeros after each."""
    offsets, columns = patch.run_offsets, patch.run_columns
    for run in range(offsets.size):
        source, target = plane + at(offsets, run), at(columns, run)
        for member in range(count):
            store(
                rows, target + member * rows.shape[1], load(canvas, source + at(bases, member), RUN)
            )
    for member in range(count):
        store(rows, member * rows.shape[1] + patch.offsets.size, splat(0, RUN))


@inlined
def blend(
    sums: Floats, base: int, rows: Floats, row: int, weight: np.float32, patch: Patch
) -> None:
    """Add `rows[row]`, times `weight` and the taper, to the patch at `base`."""
    for run in range(patch.run_offsets.size):
        place = base + at(patch.run_offsets, run)
        values = load(rows, row * rows.shape[1] + at(patch.run_columns, run), RUN) * weight
        store(sums, place, load(sums, place, RUN) + values * load(patch.run_tapers, run * RUN, RUN))


@kernel
def _clear(task: int, worker: int, canvas: Floats) -> None:
    start, stop = task * SPAN, min((task + 1) * SPAN, canvas.shape[1])
    for plane in range(0, canvas.size, canvas.shape[1]):
        for i in range(plane + start, plane + stop):
            put(canvas, i, 0)


def clear(canvas: Floats) -> None:
    """Zero a (channels, plane) canvas, each part from the worker that will blend into it."""
    _clear(-(-canvas.shape[1] // SPAN), canvas)
