"""Early stopping: a model learns for as long as its error on hidden entries falls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastktd.runtime.arrays import Floats, Indices

# A round is worth having if it cuts the mean squared error by this share.
_GAIN = 0.01
# The error of fewer gaps than this is unsteady, so a model gets more rounds in which to cut it.
_STEADY_GAPS, _MOST_PATIENCE = 3000, 3


@dataclass(frozen=True)
class Judge:
    places: Indices  # of the hidden entries, in the flat tile
    truth: Floats
    gap_size: float  # the entries in a typical gap

    @property
    def patience(self) -> int:
        return min(1 + int(_STEADY_GAPS * self.gap_size / self.places.size), _MOST_PATIENCE)

    @property
    def has_easy_gaps(self) -> bool:
        """Whether they are many and scattered, which makes every model quick to settle."""
        return self.gap_size < 2 and self.patience == 1

    def misses(self, estimate: Floats) -> Floats:
        return estimate.take(self.places) - self.truth

    def settled(self, next_round: Callable[[], Floats], most: int) -> tuple[Floats, int]:
        """A running mean of up to `most` rounds' estimates, and how many were run.

        It forgets the first rounds, which have learnt least, and averages out the last ones' draws.
        """
        mean, errors = next_round().copy(), []
        patience = self.patience
        for done in range(1, most):
            errors.append(float(np.mean(np.square(self.misses(mean)))))
            if done > patience and errors[-1] > (1 - _GAIN) * errors[-1 - patience]:
                return mean, done
            mean += (next_round() - mean) * np.float32(min(3 / (done + 2), 1))
        return mean, most


def last_rounds(next_round: Callable[[], Floats], tried: int) -> Floats:
    """The mean of a few more rounds: the more, the longer the model took to settle."""
    count = max((2 * tried - 2) // 3, 1)
    total = next_round().copy()
    for _ in range(count - 1):
        total += next_round()
    return total / np.float32(count)
