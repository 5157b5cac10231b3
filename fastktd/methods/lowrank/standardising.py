"""Putting every series of a table on its own scale, and back.

A series is a slice along an unordered axis or along the channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastktd.numerics.outliers import wild_entries
from fastktd.problem.series import inner_spread, moments
from fastktd.runtime.arrays import Bools, Doubles, Floats

# So many equal entries, and no others, make a series constant.
_FEWEST_CONSTANT = 4
# The variance of log(variance), times the count: 2 for Gaussian data, and real tails are heavier.
_LOG_VARIANCE_NOISE = 4.0


def _pooled(estimates: Doubles, noise: Doubles, known: Bools) -> tuple[Doubles, float, float]:
    """James–Stein: `estimates` drawn to their mean as far as `noise` explains their differences.

    Also returns that mean and the variance that is left between them.
    """
    mean = estimates[known].mean()
    between = max(estimates[known].var() - noise[known].mean(), 0)
    pull = noise / np.maximum(between + noise, 1e-300)
    return np.where(known, estimates + pull * (mean - estimates), mean), mean, between


def _offsets_and_scales(values: Floats, observed: Bools, axis: int) -> tuple[Floats, Floats]:
    """A constant series gets a scale of zero."""
    count, mean, variance = moments(values, observed, axis)
    varies, scale = variance > 0, np.zeros_like(variance)
    if varies.any():
        logs = np.log(np.where(varies, variance, 1))
        logs, usual, between = _pooled(logs, _LOG_VARIANCE_NOISE / np.maximum(count - 1, 1), varies)
        # An unknown scale is guessed low, which keeps a series' fills near what was seen of it.
        scale = np.exp(np.where(varies, logs, usual - 3 * np.sqrt(between)) / 2)
        scale[~varies & (count >= _FEWEST_CONSTANT)] = 0
    offset = _pooled(mean, scale**2 / np.maximum(count, 1), count > 0)[0]
    return offset.astype(np.float32), scale.astype(np.float32)


@dataclass(frozen=True)
class Standardised:
    values: Floats  # zero where not observed
    observed: Bools  # without the wild entries
    steps: list[tuple[int, Floats, Floats]]  # the axis, offsets and scales, in the order applied

    @classmethod
    def of(
        cls, values: Floats, observed: Bools, axes: Sequence[int], levels: Floats | None = None
    ) -> "Standardised":
        """Series are slices along `axes`; with none, all is one series once `levels` are added.

        The axis that explains most goes first: its scales would spoil another's offsets.
        """
        if levels is not None:
            whole = cls.of(((values + levels) * observed)[None], observed[None], [0])
            steps = [(0, -levels, np.ones(1, np.float32))]
            steps += [(0, offset[0], scale[0]) for _, offset, scale in whole.steps]
            return cls(whole.values[0], whole.observed[0], steps)
        axes = [axis for axis in axes if values.shape[axis] > 1] or axes[:1]
        if len(axes) > 1:
            axes = sorted(axes, key=lambda axis: inner_spread(values, observed, axis))
        observed = observed & ~wild_entries(values, observed, axes[0])
        values, steps = values * observed, []
        for axis in axes:
            offset, scale = _offsets_and_scales(values, observed, axis)
            values -= offset
            values *= observed
            values /= np.where(scale > 0, scale, np.float32("inf"))
            steps.append((axis, offset, scale))
        if np.vdot(values, np.abs(values)) < 0:  # negated data then meets the same random draws
            values *= -1
            steps.append((axes[0], np.zeros(1, np.float32), -np.ones(1, np.float32)))
        return cls(values, observed, steps)

    def restore(self, estimate: Floats) -> Floats:
        """`estimate`, changed in place to the first units."""
        for _, offset, scale in reversed(self.steps):
            estimate *= scale
            estimate += offset
        return estimate
