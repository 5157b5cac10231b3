"""A bounded sample of small tiles of observed entries, and their cosine transforms."""

import math
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Doubles, Floats, Indices, Shape

# A tile's side by its number of axes: small enough to fit between edges, and with enough
# frequencies to tell signal from noise.
_SIDES = {1: 16, 2: 8, 3: 6, 4: 4, 5: 3}
_SMALL_SIDE = 4
# Entries sampled in all, which up to this many channels share: a level is good to about 2%.
_ENTRIES = 1 << 18
_MOST_SHARING = 20
_COVERAGE = 2  # tiles overlap, and learn little from seeing an entry more often than this
_MOST_OVERLAPPED = 8  # channels; a regression among more overfits entries that it sees twice
_ATTEMPTS = 8  # places tried for each tile wanted, where there are gaps
_ENOUGH_TILES = 128
_PADDED_SHARE = 1 / 8  # one row of a square tile
_RUN = 32  # entries in a tile that is gathered from between gaps
_LONGEST_WALK = 1 << 12
_GLANCED, _WILD_SHARE = 512, 0.01


@cache
def cosines(shape: Shape) -> Floats:
    """The orthonormal DCT-II of a flattened tile, one frequency to a column."""
    factors = [np.cos(np.pi / n * np.outer(np.arange(n) + 0.5, np.arange(n))) for n in shape]
    basis = reduce(np.kron, factors)
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


@dataclass(frozen=True)
class Tiles:
    entries: Floats  # (channels, tiles, entries of a tile)
    shape: Shape  # of a tile; it has one axis where tiles were gathered from between gaps
    # Flat indices of the tiles' middles; None if each channel's tiles have places of their own.
    middles: Indices | None

    def coefficients(self) -> Floats:
        """Shaped like `entries`. The mean is left out, so a constant tile gives exact zeros."""
        coefficients = (self.entries - self.entries[..., :1]) @ cosines(self.shape)
        coefficients[..., 0] = 0
        return coefficients

    @property
    def indices(self) -> Indices:
        """Each coefficient's frequency along each axis: (axes, entries of a tile)."""
        return np.indices(self.shape).reshape(len(self.shape), -1)

    @property
    def frequency(self) -> Doubles:
        """Each coefficient's root-mean-square frequency over the axes, from 0 to 1."""
        sides = np.array(self.shape)
        return np.sqrt(np.square(self.indices[sides > 1] / sides[sides > 1, None]).mean(0))

    @property
    def lowest(self) -> Doubles:
        """Each channel's least entry, which a few wild ones do not move: (channels, 1)."""
        least = self.entries[:, :_GLANCED].min(2)
        return np.quantile(least, _WILD_SHARE, axis=1, keepdims=True, method="lower").astype(float)


def _tile_shape(problem: Problem) -> Shape:
    shape = problem.values.shape
    lengths = [1 if axis in problem.unordered else shape[axis] for axis in range(1, len(shape))]
    shortest = min(max(*lengths, 2), 4)
    side = _SIDES.get(sum(n >= shortest for n in lengths), 1)
    return tuple(min(n, side) if n >= shortest else 1 for n in lengths)


def _corners(shape: Shape, window: Shape, count: int, channels: int) -> Indices:
    """Flat indices of up to `count` distinct places for `window`, in a random but fixed order."""
    steps = np.array(window) if channels > _MOST_OVERLAPPED else np.ones(len(window), int)
    room = tuple(np.subtract(shape, window) // steps + 1)
    places = math.prod(room)
    drawn = np.random.default_rng(0).choice(places, min(count, places), replace=False)
    return np.ravel_multi_index(tuple(np.unravel_index(drawn, room) * steps[:, None]), shape)


def _whole(problem: Problem, tile: Shape, wanted: int) -> Tiles | None:
    """Tiles without a gap, if there are enough. Channels with no observed entry give zeros."""
    shape, channels = problem.values.shape[1:], len(problem.values)
    offsets = np.ravel_multi_index(tuple(np.indices(tile).reshape(len(tile), -1)), shape)
    if problem.observed.all():
        corners = _corners(shape, tile, wanted, channels)
    else:
        corners = _corners(shape, tile, wanted * _ATTEMPTS, channels)
        enough = min(wanted, _ENOUGH_TILES, max(len(corners) // 2, 1))
        for seen in problem.observed.reshape(channels, -1):
            if seen.any():
                corners = corners[seen[corners]]
                corners = corners[seen[corners[:, None] + offsets].all(1)]
        if len(corners) < enough:
            return None
    places = corners[:wanted, None] + offsets
    middles = places[:, np.ravel_multi_index(tuple(n // 2 for n in tile), tile)]
    return Tiles(problem.values.reshape(channels, -1).take(places, axis=1), tile, middles)


def _z_order(shape: Shape, tile: Shape, length: int) -> tuple[Shape, Indices]:
    """A window of about `length` entries, and a walk through it that stays close to itself."""
    window, steps = [1] * len(shape), np.zeros((len(shape), 1), np.int64)
    while axes := [a for a, n in enumerate(shape) if tile[a] > 1 and window[a] < n]:
        if steps.shape[1] >= length:
            break
        axis = min(reversed(axes), key=window.__getitem__)
        moved = steps.copy()
        moved[axis] += window[axis]
        steps = np.hstack([steps, moved[:, moved[axis] < shape[axis]]])
        window[axis] = min(2 * window[axis], shape[axis])
    return tuple(window), np.asarray(np.ravel_multi_index(tuple(steps), shape))


def _runs(seen: Bools, tile: Shape, wanted: int, run: int, channels: int) -> Indices:
    """Flat indices of runs of observed entries that lie close together: (runs, run)."""
    length = min(2 * run * seen.size // max(int(np.count_nonzero(seen)), 1), _LONGEST_WALK)
    window, walk = _z_order(seen.shape, tile, length)
    places = _corners(seen.shape, window, min(wanted, _ATTEMPTS * _ENTRIES // len(walk)), channels)
    places = places[:, None] + walk
    hits = seen.ravel()[places]
    counts = hits.cumsum(1, dtype=np.int16)
    return places[hits & (counts <= run) & (counts[:, -1:] >= run)].reshape(-1, run)


def _scattered(problem: Problem, tile: Shape, entries: int) -> Tiles | None:
    """Runs of nearby observed entries, as tiles of one axis; shorter where no long ones exist."""
    aligned = bool((problem.observed == problem.observed[:1]).all())
    masks = problem.observed[:1] if aligned else problem.observed
    sharing = len(problem.values) if aligned else 1
    measurable = max(sum(bool(seen.any()) for seen in masks), 1)
    for run in (_RUN, _RUN // 4, 3):
        found = [_runs(seen, tile, entries // _RUN, run, sharing) for seen in masks]
        if 2 * sum(len(places) > 0 for places in found) >= measurable:
            gathered = np.zeros((len(problem.values), max(map(len, found)), run), np.float32)
            for channel, values in enumerate(problem.values):
                places = found[0 if aligned else channel]
                gathered[channel, : len(places)] = values.ravel()[places]
            return Tiles(gathered, (run,), found[0][:, run // 2] if aligned else None)
    return None


def _blank_borders(tiles: Tiles) -> None:
    """Make tiles that are partly padding or saturation constant, so that they count for nothing."""
    for entries in tiles.entries:
        alike = entries[entries[:, 0] == entries[:, -1]]
        constant = alike[(alike == alike[:, :1]).all(1), 0]
        if constant.size:
            padded = (entries == np.median(constant)).mean(1) >= _PADDED_SHARE
            # Where most tiles have such entries, they are the zeros among small counts.
            if padded.sum() - constant.size < (len(entries) - constant.size) / 3:
                entries[padded] = entries[padded, :1]


def sample(problem: Problem, entries: int = _ENTRIES) -> Tiles | None:
    """Tiles along the ordered axes; None where no three observed entries are neighbours."""
    tile = _tile_shape(problem)
    size = math.prod(tile)
    if size < 3:
        return None
    sharing = 3 if len(problem.values) == 4 else len(problem.values)  # alpha moves no tile
    entries //= int(np.clip(sharing, 2, _MOST_SHARING))
    entries = max(min(entries, _COVERAGE * problem.values[0].size), size, _RUN)
    # Small tiles fit between more gaps, and take less signal for noise than gathered runs do.
    small = tuple(min(side, _SMALL_SIDE) for side in tile)
    tiles = (
        _whole(problem, tile, entries // size)
        or (math.prod(small) >= _SIDES[1] and _whole(problem, small, entries // math.prod(small)))
        or _scattered(problem, tile, entries)
    )
    if tiles:
        _blank_borders(tiles)
    return tiles
