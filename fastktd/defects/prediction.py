"""Predict each entry without looking at it: from its frame, other series and other frames."""

import numpy as np

from fastktd.defects.frames import other_frames, sides_of
from fastktd.kernels.convolution import gaussian_taps
from fastktd.kernels.neighbours import WINDOW, ranked, regress
from fastktd.numerics.interpolation import blur
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Floats, Indices
from fastktd.runtime.simd import LANES

# One of each pair of opposite neighbours, nearest first: a stationary field weighs both alike.
_IN_FRAME = (
    (0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0),
    (1, 2), (2, 1), (1, -2), (2, -1), (2, 2), (2, -2),
)  # fmt: skip
_IN_SIGNAL = tuple((0, lag) for lag in range(1, 7))
_NEAREST = 4  # pairs
_TILE = 8  # the side of the entries that share one regression
_RIDGE = 0.1
_TAPER = 0.4  # the width of the Gaussian that weighs a window's entries, as a share of its side
_MOST_JOINED = 256  # series that predict each other
_COVARIANCE_PROBES, _LAG = 1 << 13, 4


class Padded:
    """The layout in which frames of one shape meet the kernels: mirrored beyond their sides."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        rows, columns = shape[2:]
        self.flat = rows == 1
        self.tile = (1, 2 * _TILE**2) if self.flat else (_TILE, _TILE)
        self.window = (1, WINDOW) if self.flat else (LANES, LANES)
        self.steps = np.array(_IN_SIGNAL if self.flat else _IN_FRAME)
        self.reach = np.abs(self.steps).max(0)
        self.rim = np.subtract(self.window, self.tile) // 2
        before = self.rim + self.reach
        after = before + np.negative(shape[2:]) % self.tile
        self.widths = ((0, 0), (0, 0), *zip(before, after, strict=True))
        self.inside = np.s_[..., before[0] : before[0] + rows, before[1] : before[1] + columns]
        self.shape = (*shape[:2], *(before + shape[2:] + after).tolist())
        self.offsets = self.steps @ (self.shape[3], 1)

    def holding(self, frames: Array) -> Array:
        return np.pad(frames, self.widths, "reflect")

    def corners(self) -> Indices:
        spans = zip(self.reach, self.shape[2:], self.window, self.tile, strict=True)
        rows, columns = (np.arange(r, n - r - w + 1, t) for r, n, w, t in spans)
        frames = np.arange(self.shape[0] * self.shape[1]) * self.shape[2]
        return np.add.outer(np.add.outer(frames, rows) * self.shape[3], columns).ravel()


def among_neighbours(frames: Floats) -> Floats:
    """The lower quartile, median and upper quartile of each entry's nearest neighbours."""
    layout = Padded(frames.shape)
    half = layout.offsets[: 3 if layout.flat else _NEAREST]
    ranks = (1, half.size - 1, half.size, 2 * half.size - 2)
    found = ranked(layout.holding(frames), np.r_[half, -half], ranks)[layout.inside]
    return np.stack([found[0], (found[1] + found[2]) / 2, found[3]])


def on_either_side(signals: Floats) -> list[Floats]:
    """The medians of the three entries before each, and of the three after it."""
    layout = Padded(signals.shape)
    padded = layout.holding(signals)
    return [ranked(padded, side * layout.offsets[:3], [1])[0][layout.inside] for side in (-1, 1)]


def extremes_round(frames: Floats) -> list[Floats]:
    """The lowest and the highest of each entry's eight neighbours."""
    layout = Padded(frames.shape)
    half = layout.offsets[:_NEAREST]
    ends = ranked(layout.holding(frames), np.r_[half, -half], (0, 2 * _NEAREST - 1))
    return list(ends[layout.inside])


def running_median(frames: Floats, side: int) -> Floats:
    """The median of `side` entries along each side of a frame in turn."""
    layout = Padded(frames.shape)
    padded = layout.holding(frames)
    for offset in layout.offsets[: len(sides_of(frames))]:
        (padded,) = ranked(padded, offset * (np.arange(side) - side // 2), [side // 2])
    return padded[layout.inside]


def _from_other_series(frames: Floats) -> Floats:
    """Each series' ridge regression on the others, fitted to their changes over a few entries."""
    flat = frames.reshape(len(frames), -1)
    places = probes(flat.shape[1], _COVARIANCE_PROBES)
    changes = (flat[:, places] - flat[:, (places + _LAG) % flat.shape[1]]).astype(float)
    sizes = np.linalg.norm(changes, axis=1, keepdims=True) + 1e-30
    changes /= sizes
    precision = np.linalg.inv(changes @ changes.T + np.eye(len(flat)) * len(flat) / places.size)
    weights = np.eye(len(flat)) - precision / precision.diagonal()[:, None]
    weights *= sizes / np.where(sizes > 1e-20, sizes, np.inf).T
    return (weights.astype(np.float32) @ flat).reshape(frames.shape)


def guides_for(frames: Floats, series: bool = True) -> list[Floats]:
    """What the other series, and the other frames, make of each frame."""
    guides = []
    if series and len(frames) > 1:
        groups = np.array_split(frames, -(-len(frames) // _MOST_JOINED))
        guides.append(np.concatenate([_from_other_series(group) for group in groups]))
    if frames.shape[1] > 2:
        guides.append(np.add(*other_frames(frames)) / 2)
    return guides


def predicted(frames: Floats, weights: Floats, guides: list[Floats]) -> Floats:
    """A regression on each entry's neighbours and on `guides`, fitted to the entries round it.

    Every term is taken relative to the mean of the nearest neighbours, so levels do not matter.
    """
    layout = Padded(frames.shape)
    stack = np.zeros((1 + len(guides), 2, *layout.shape), np.float32)
    near, size, pairs = layout.offsets[: len(sides_of(frames))], stack[0, 0].size, []
    for number, source in enumerate([frames, *guides]):
        stack[number, 0] = layout.holding(source)
        (values, means), edge = stack[number].reshape(2, -1), near[-1]
        for offset in (*near, *-near):
            means[edge:-edge] += values[edge + offset : size - edge + offset]
        means /= 2 * near.size
        # The first pair follows from the mean and the second.
        offsets = [0, *layout.offsets[1:_NEAREST]] if number else layout.offsets[1:]
        pairs += [np.add((offset, -offset, size), 2 * number * size) for offset in offsets]
    places = np.indices(layout.window).reshape(2, -1).T
    away = (places + 0.5) / layout.window - 0.5
    taper = np.exp(-0.5 * np.square(away / _TAPER).sum(1)).astype(np.float32)
    core = np.flatnonzero(((places >= layout.rim) & (places < layout.rim + layout.tile)).all(1))
    pitch = LANES if layout.flat else layout.shape[3]
    terms = np.array([*pairs, (0, 0, size)])
    weights = np.pad(weights, layout.widths)
    return regress(stack, weights, layout.corners(), pitch, terms, taper, core, _RIDGE)[
        layout.inside
    ]


def dome(frames: Floats) -> Floats:
    """How far each entry's nearest neighbours lie above the next ones, as round a star's peak."""
    padded = np.pad(
        frames, [(2, 2) if a in sides_of(frames) else (0, 0) for a in range(4)], "reflect"
    )
    rise = np.zeros_like(frames)
    for axis in sides_of(frames):
        spans = [slice(2, -2) if a in sides_of(frames) else slice(None) for a in range(4)]
        for start, add in ((0, np.subtract), (1, np.add), (3, np.add), (4, np.subtract)):
            spans[axis] = slice(start, start + frames.shape[axis])
            add(rise, padded[*spans], out=rise)
    rise /= 2 * len(sides_of(frames))
    return rise


def round_about(values: Floats, width: float) -> Floats:
    """A Gaussian-weighted sum over each entry's surroundings, without the entry itself."""
    sides = sides_of(values)
    width = width if len(sides) == 2 else 2.5 * width**2  # as many entries
    own = np.float32(gaussian_taps(width).max() ** len(sides))
    return (blur(values, width, sides) - own * values).clip(0)
