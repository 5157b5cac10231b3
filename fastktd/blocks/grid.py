"""Cutting an array into blocks, each with a margin that it shares with its neighbours."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from statistics import median_low
from typing import NamedTuple

from fastktd.runtime.arrays import Shape

#: The entries in a block: enough that margins add little work, and under a gigabyte to restore.
BLOCK_ENTRIES = 1 << 24
# A block is at least this many margins long, or most of the work would be thrown away.
_LEAST_MARGINS = 4
# Dask's chunks are joined up to this share of a block, while this many are left to run at once.
_JOINED_SHARE, _FEWEST_JOINED = 1 / 8, 16
_PART_STEP = 16  # the parts of an oversized block are multiples of this long

Region = tuple[slice, ...]
Chunks = tuple[Shape, ...]


def shape_of(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


def within(region: Region, outer: Region) -> Region:
    """Where `region` lies in an array that holds only `outer`."""
    pairs = zip(region, outer, strict=True)
    return tuple(slice(span.start - o.start, span.stop - o.start) for span, o in pairs)


class Block(NamedTuple):
    core: Region  # what the block's result is used for
    padded: Region  # what it is computed from


@dataclass(frozen=True)
class Grid:
    """Blocks that lie between `edges` along each axis of an array of `shape`."""

    shape: Shape
    edges: tuple[Shape, ...]
    margin: Shape

    @classmethod
    def merging(cls, chunks: Chunks, margin: Shape) -> "Grid":
        """Dask's `chunks`, joined where `margin` would add much to their work."""
        shape, usual = tuple(map(sum, chunks)), tuple(max(median_low(c), 1) for c in chunks)
        share = min(_JOINED_SHARE, math.prod(shape) / _FEWEST_JOINED / BLOCK_ENTRIES)
        wanted, edges = cls.growing(shape, usual, margin, share=share).edges, []
        for sizes, length, (_, least, *_), reach in zip(chunks, shape, wanted, margin, strict=True):
            kept = [0]
            for edge in accumulate(sizes):
                if edge - kept[-1] >= least and edge < length - reach:
                    kept.append(edge)
            edges.append((*kept, length))
        return cls(shape, tuple(edges), margin)

    @classmethod
    def growing(
        cls,
        shape: Shape,
        unit: Shape,
        margin: Shape,
        region: Region | None = None,
        share: float = 1,
    ) -> "Grid":
        """Blocks of whole `unit`s and up to `share` of `BLOCK_ENTRIES`, that tile `region`."""
        region = region or tuple(slice(0, length) for length in shape)
        lengths = shape_of(region)
        sizes = [
            min(max(math.ceil(_LEAST_MARGINS * reach / step), 1) * step, length)
            for length, step, reach in zip(lengths, unit, margin, strict=True)
        ]
        while True:
            grown = [min(s + u, n) for s, u, n in zip(sizes, unit, lengths, strict=True)]
            room = share * BLOCK_ENTRIES / math.prod(sizes)
            axes = [a for a, size in enumerate(sizes) if size < grown[a] <= size * room]
            if not axes:
                break
            axis = max(axes, key=lambda a: (margin[a] / sizes[a], a))  # the most wasteful
            sizes[axis] = grown[axis]
        pairs = zip(region, sizes, strict=True)
        return cls(shape, tuple((*range(r.start, r.stop, s), r.stop) for r, s in pairs), margin)

    @property
    def chunks(self) -> Chunks:
        return tuple(tuple(b - a for a, b in pairwise(edges)) for edges in self.edges)

    def block(self, index: Shape) -> Block:
        core = tuple(slice(e[i], e[i + 1]) for e, i in zip(self.edges, index, strict=True))
        padded = tuple(
            slice(max(span.start - reach, 0), min(span.stop + reach, length))
            for span, reach, length in zip(core, self.margin, self.shape, strict=True)
        )
        return Block(core, padded)

    def __iter__(self) -> Iterator[Block]:
        return map(self.block, product(*(range(len(edges) - 1) for edges in self.edges)))

    def __len__(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.edges)


def parts_of(block: Block, shape: Shape, margin: Shape) -> list[Block]:
    """`block` itself, or smaller ones if it is too large to restore at once."""
    if math.prod(shape_of(block.core)) <= 2 * BLOCK_ENTRIES:
        return [block]
    return list(Grid.growing(shape, (_PART_STEP,) * len(shape), margin, block.core))
