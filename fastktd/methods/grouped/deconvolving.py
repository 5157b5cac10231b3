"""Deconvolution with groups as the prior: a linear solve and a denoising pass, by turns."""

import math
from dataclasses import dataclass

import numpy as np

from fastktd.kernels.deblurring import MATRICES, filter_groups
from fastktd.kernels.dense import matrices
from fastktd.kernels.shrinking import settle
from fastktd.methods.grouped.canvas import Canvas, fast_order, patch_on, taps
from fastktd.methods.grouped.channels import mixed, principal_axes
from fastktd.methods.grouped.presets import TAPER, Pass
from fastktd.methods.grouped.shapes import Domain, sweep_over
from fastktd.methods.grouped.sweep import Sweep
from fastktd.methods.protocols import Quality
from fastktd.numerics.blur import Inverse
from fastktd.runtime import threads
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.progress import Report, stages_of

Span = tuple[float, float]  # in the first round and in the last; geometric between them


@dataclass(frozen=True)
class Rounds:
    count: float
    pull: Span  # toward the last estimate, in units of 1 / the Wiener filter's error variance
    momentum: Span  # the share of its last step by which that estimate is extrapolated first
    fresh: Span  # the solve's share in the pilot, without which lost detail could never return
    # The spectrum of the noise that a pass removes is a sum of three, with these weights.
    amplified: Span  # the data's noise after the solve: |H|² / (|H|² + pull)²
    posterior: Span  # the solve's own uncertainty: 1 / (|H|² + pull)
    white: Span  # 1 / pull
    entries: tuple[float, float]  # in a patch, by turns
    group: Span
    kept: float  # the nearest share of a group, which is filtered and blended
    fading: float  # the last of a group counts exp(−this) as much as the first
    cover: Span
    candidates: float
    samples: float


# From a stochastic search on simulated blurs, which traded PSNR against time.
PICTURE = Rounds(
    count=10, pull=(0.06, 0.9), momentum=(0.63, 1.17), fresh=(0.86, 0.017),
    amplified=(0.2, 0.85), posterior=(0.23, 0.14), white=(0.64, 0.082),
    entries=(64, 16), group=(49, 41), kept=0.8, fading=1.7, cover=(0.53, 1.3), candidates=1100,
    samples=14,
)  # fmt: skip
VOLUME = Rounds(
    count=7, pull=(0.1, 0.47), momentum=(0.9, 1.07), fresh=(0.125, 0.023),
    amplified=(0.5, 0.3), posterior=(0.28, 0.34), white=(0.11, 0.12),
    entries=(64, 48), group=(60, 46), kept=0.5, fading=1, cover=(0.9, 1), candidates=465,
    samples=54,
)  # fmt: skip
_FLAT = 0.002  # as the correlation length along time, this gives patches of one frame
# Factors on the number of rounds and on the cover.
_EFFORT: dict[Quality, tuple[float, float]] = {
    "fast": (0.5, 0.7),
    "balanced": (1, 1),
    "best": (1.6, 2.5),
}


def _between(span: Span, share: float) -> float:
    return span[0] ** (1 - share) * span[1] ** share


def _patch_covariance(covariances: Floats, patch: Shape) -> Floats:
    """The matrix for a patch's entries, from a periodic array of covariances by lag."""
    places = np.indices(patch).reshape(len(patch), -1)
    lags = [np.subtract.outer(along, along) for along in places]
    # An axis that is not blurred has length 1, and no correlation.
    linked = np.prod(
        [(lag == 0) | (n > 1) for lag, n in zip(lags, covariances.shape, strict=True)], 0
    )
    return (
        covariances[tuple(lag % n for lag, n in zip(lags, covariances.shape, strict=True))] * linked
    )


def filtered(
    canvas: Canvas, sweep: Sweep, shares: Floats, kept: int, noise: Array, arrays: list[Floats],
    report: Report,
) -> Floats:  # fmt: skip
    """A pass of `filter_groups` on the canvases (variances, noisy, pilot), into the last."""
    (_, noisy, pilot), group, size = arrays, len(shares), len(noise)
    patch, padded = patch_on(canvas, sweep.patch, TAPER), matrices(1, size, size)[0]
    padded[:size, :size] = noise
    scratch = matrices(threads.workers() * MATRICES, max(size, group, 2), size)
    scratch = scratch.reshape(-1, MATRICES, *scratch.shape[1:])
    sums, totals = canvas.zeros(len(noisy)), canvas.zeros(len(noisy))
    settings = patch, shares, kept, padded, scratch
    sweep.run(canvas, filter_groups, group, report, *settings, *arrays, sums, totals)
    for channel, weights in enumerate(totals):
        canvas.spread(weights, [taps(side, TAPER) for side in sweep.patch])
        settle(noisy[channel], pilot[channel], sums[channel], weights, 1, 0)
    return canvas.view(pilot)


def sharpen(inverse: Inverse, quality: Quality, report: Report) -> Floats:
    """The scene, on the grid of `inverse`."""
    data, order = inverse.data, (0, *(axis + 1 for axis in fast_order(inverse.shape[1:])))
    shape, spatial = tuple(inverse.shape[axis] for axis in order[1:]), len(inverse.axes)
    # Patches are cubes, since the blurred data's anisotropy is mostly the PSF's. In a clip, every
    # other round's are flat, which suits whatever moves.
    flat = tuple(1.0 if axis in inverse.axes or spatial < 2 else _FLAT for axis in order[1:])
    domains, canvas = (Domain(shape, flat), Domain(shape, (1.0,) * len(shape))), Canvas.of(shape)
    plan = VOLUME if spatial == 3 else PICTURE
    earlier = scene = inverse.start()
    count, error = round(plan.count * _EFFORT[quality][0]), inverse.linear_error()
    # Channels are mixed in units of their errors.
    colours = principal_axes(np.divide(data.values, np.sqrt(error)))[1]
    into: Array = colours / np.sqrt(error).ravel()
    back: Array = colours.T * np.sqrt(error).reshape(-1, 1)
    variances = canvas.holding(
        mixed(colours**2, inverse.padded(data.variances * inverse.glare)).transpose(order)
    )
    for number, stage in enumerate(stages_of(report, count)):
        now = {
            name: _between(span, number / (count - 1))
            for name, span in vars(plan).items()
            if isinstance(span, tuple)
        }
        pull = now["pull"] / error
        earlier, solved = scene, scene + now["momentum"] * (scene - earlier)
        solved = inverse.solved(solved, pull)
        arrays = [variances, canvas.holding(mixed(into, solved).transpose(order))]
        solved += (1 - now["fresh"]) * (scene - solved)
        arrays.append(canvas.holding(mixed(into, solved).transpose(order)))
        del solved
        doubt = 1 / (inverse.gains + pull)
        noise: Array = doubt * (now["amplified"] * inverse.gains * doubt + now["posterior"])
        noise = inverse.backward(((noise + now["white"] / pull) / error).mean(0, keepdims=True))
        del doubt
        turn = (count - 1 - number) % 2
        cover = now["cover"] * _EFFORT[quality][1]
        step = Pass(plan.entries[turn], cover, plan.candidates, plan.samples)
        sweep = sweep_over(domains[turn], step, number)
        noise = _patch_covariance(noise.transpose(order)[0], sweep.patch)
        group = min(round(now["group"]), math.prod(sweep.window))
        shares = np.exp(-plan.fading * np.linspace(0, 1, group, dtype=np.float32))
        kept = min(math.ceil(plan.kept * group), group)
        scene = filtered(canvas, sweep, shares / shares.sum(), kept, noise, arrays, stage)
        scene = np.maximum(mixed(back, scene.transpose(np.argsort(order))), data.floor, order="C")
        del arrays
    return scene
