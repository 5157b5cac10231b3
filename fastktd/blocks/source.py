"""An array that is read a region at a time, with its masks, and a sample of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fastktd.blocks.grid import Block, Region, shape_of
from fastktd.numerics.tiling import window_shape
from fastktd.problem.axes import Layout
from fastktd.problem.containers import unlabelled
from fastktd.problem.description import Description
from fastktd.problem.masks import aligned_shape, find_gaps, given_masks
from fastktd.problem.problem import NOTHING_OBSERVED, Problem, numeric, prepare
from fastktd.runtime.arrays import Array, Bools, Shape

# Enough for a steady estimate of the noise, and quick to read.
_SAMPLE_ENTRIES = 1 << 21
# Along each axis the sample joins up to this many runs, none so short that the joins matter.
_MOST_RUNS, _SHORTEST_RUN = 4, 64
_JPEG_SIDE = 8

#: A region in memory, as the keywords of `prepare`. The masks have the data's shape.
Piece = dict[str, Any]


class _SampleScore(NamedTuple):
    """How good a sample some region would make; the better compares greater."""

    has_data: bool
    has_gaps: bool  # or needs none
    varied: int  # the observed entries that differ from the first


def cut(piece: Piece, region: Region) -> Piece:
    return piece | {name: piece[name][region] for name in ("data", *given_masks(piece))}


def with_axes(mask: Any, shape: Shape) -> Any:
    """`mask` as `shape`, which differs only in axes of length 1. Not all Dask arrays reshape."""
    squeezed = mask[(*(slice(None) if length > 1 else 0 for length in mask.shape), ...)]
    return squeezed[tuple(slice(None) if length > 1 else None for length in shape)]


class Source(ABC):
    """`data` and the masks need only `shape`, `dtype` and slicing."""

    def __init__(self, data: Any, description: Description) -> None:
        numeric(np.empty(0, data.dtype))
        self.data = data
        self.layout = Layout.of(
            data.shape, description["channel_axis"], description["unordered_axes"]
        )
        self.masks = {name: unlabelled(mask) for name, mask in given_masks(description).items()}
        self.aligned = {
            name: aligned_shape(name, mask.shape, data.shape, self.layout.channel_axis)
            for name, mask in self.masks.items()
        }
        self.keywords = {
            "nodata": description["nodata"],
            "channel_axis": self.layout.channel_axis,
            "unordered_axes": self.layout.unordered_axes,
        }

    @property
    def whole_channels(self) -> Shape:
        """The margin that keeps channels together, and is otherwise none."""
        lengths = enumerate(self.layout.shape)
        return tuple(n if axis == self.layout.channel_axis else 0 for axis, n in lengths)

    @abstractmethod
    def each[Result](self, function: Callable[[Piece, Block], Result]) -> Iterable[Result]:
        """`function` of every block of a grid with `whole_channels`, in any order."""

    def _fetched(self, slices: Any) -> Any:
        """Nested slices of the arrays, in memory."""
        return slices

    def _mask_slice(self, name: str, region: Region) -> Any:
        mask = self.masks[name]
        spans = (span for span, n in zip(region, self.aligned[name], strict=True) if n > 1)
        part = mask[tuple(next(spans) if n > 1 else slice(0, 1) for n in mask.shape)]
        return with_axes(part, tuple(map(min, self.aligned[name], shape_of(region))))

    def read(self, regions: list[Region]) -> list[Piece]:
        slices = [
            {"data": self.data[region]} | {n: self._mask_slice(n, region) for n in self.masks}
            for region in regions
        ]
        return [
            arrays
            | {name: np.broadcast_to(arrays[name], arrays["data"].shape) for name in self.masks}
            | self.keywords
            for arrays in self._fetched(slices)
        ]

    def sample(self, with_gaps: bool = False) -> Problem:
        """A bounded mosaic of regions from all over the array; all of it, if it is small.

        Only if that shows nothing to go by (no data, one value, or no gap when `with_gaps`)
        is the whole array searched for a region that does.
        """
        lengths = window_shape(_SAMPLE_ENTRIES, self.layout.shape, self.layout.channel_axis)
        piece = self._mosaic(list(map(_spread_runs, lengths, self.layout.shape)))
        if lengths != self.layout.shape and not all(_score(piece, with_gaps)[0]):
            piece = self._searched(lengths, with_gaps)
        return prepare(**piece)

    def _searched(self, lengths: Shape, with_gaps: bool) -> Piece:
        """The region of `lengths` round the most telling place in the array."""
        found = sorted(self.each(partial(_best_place, with_gaps=with_gaps)))
        if not found[-1][0].has_data:
            raise ValueError(NOTHING_OBSERVED)
        places = [found[-1][1]]
        if not found[-1][0].has_gaps:  # any gaps are whole blocks: try the first one's corner
            places += [place for score, place in found if score.has_gaps][:1]
        pieces = []
        for place in places:
            last = np.subtract(self.layout.shape, lengths)
            starts = np.clip(np.subtract(place, np.array(lengths) // 2), 0, last).tolist()
            pieces += self.read([tuple(map(slice, starts, np.add(starts, lengths).tolist()))])
        return max(pieces, key=lambda piece: _score(piece, with_gaps)[0])

    def _mosaic(self, runs: list[list[slice]]) -> Piece:
        pieces = self.read(list(product(*runs)))
        return self.keywords | {
            name: _joined([piece[name] for piece in pieces], tuple(map(len, runs)))
            for name in ("data", *self.masks)
        }


def _spread_runs(total: int, length: int) -> list[slice]:
    count = 1 if total == length else min(max(total // _SHORTEST_RUN, 1), _MOST_RUNS)
    size = total // count
    starts = [(length * (2 * i + 1) // count - size) // 2 for i in range(count)]
    if count > 1:  # the blocks of a JPEG stay on one grid
        size, starts = size - size % _JPEG_SIDE, [start - start % _JPEG_SIDE for start in starts]
    return [slice(start, start + size) for start in starts]


def _joined(tiles: list[Array], counts: Shape) -> Array:
    """One array of `tiles`, which are listed in C order."""
    join: Any = np.ma.concatenate if np.ma.isMaskedArray(tiles[0]) else np.concatenate
    for axis, count in reversed(list(enumerate(counts))):
        tiles = [join(tiles[i : i + count], axis) for i in range(0, len(tiles), count)]
    return tiles[0]


def _score(piece: Piece, with_gaps: bool) -> tuple[_SampleScore, Bools]:
    """How good a sample `piece` would make, and the entries that a sample should lie round."""
    data = numeric(piece["data"])
    observed, gaps = np.empty(data.shape, bool), np.empty(data.shape, bool)
    masks = {name: mask != 0 for name, mask in given_masks(piece).items()}
    find_gaps(
        data, masks | {"masked": np.ma.getmaskarray(piece["data"])}, piece["nodata"], observed, gaps
    )
    varied = observed & (data != data.flat[observed.argmax()])
    count, has_gaps = int(np.count_nonzero(varied)), with_gaps and bool(gaps.any())
    score = _SampleScore(bool(observed.any()), has_gaps or not with_gaps, count)
    if has_gaps:  # the edges of gaps, since the middle of a wide one shows no data
        edges = (np.roll(gaps, shift, axis) for axis in range(gaps.ndim) for shift in (-1, 1))
        if (edge := observed & reduce(np.logical_or, edges)).any():
            return score, edge
    return score, varied if count else observed


def _best_place(piece: Piece, block: Block, with_gaps: bool) -> tuple[_SampleScore, Shape]:
    """A block's score, and a place in it to sample round."""
    score, marked = _score(piece, with_gaps)
    places = np.flatnonzero(marked)
    place = np.unravel_index(places[places.size // 2] if places.size else 0, marked.shape)
    return score, tuple(int(i) + span.start for i, span in zip(place, block.core, strict=True))
