"""The models that are tried on a tile: one of each family, and then the kin of those that help."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fastktd.methods.lowrank.autoregression import DRIFTS, Autoregression, Unfolding
from fastktd.methods.lowrank.gaussian import PRIORS, Gaussian
from fastktd.methods.lowrank.persistence import persistent_axis, persistent_part
from fastktd.methods.lowrank.polyadic import Polyadic
from fastktd.methods.lowrank.stopping import Judge
from fastktd.methods.lowrank.tiles import TileLayout
from fastktd.numerics.interpolation import bridged, rough_fill
from fastktd.runtime.arrays import Bools, Floats

# With up to so many Gaussian models asked for, kin enter only where they are likely to help.
_THRIFTY = 2
# The guest also fills anomalies if persistence has under this many times its squared error.
_PERSISTENT = 2

#: Another method, which fills channels-first values, given what is observed and what is a gap.
Guest = Callable[[Floats, Bools, Bools], Floats]


class Roster(NamedTuple):
    """The models that enter, and how hard they work."""

    models: int
    rounds: int
    max_rank: int
    guest: Guest | None = None
    dropped: frozenset[str] = frozenset()
    seed: int = 0  # of the entries that are hidden


class Model(Protocol):
    def try_out(self, judge: Judge) -> Floats:
        """An estimate of the tile, made without its hidden entries."""

    def finish(self, values: Floats, observed: Bools) -> Floats:
        """A better one, from all that is observed."""


Makers = dict[str, Callable[[], Model]]


@dataclass(frozen=True)
class _Direct:
    """A model that keeps nothing from one fill to the next."""

    finish: Callable[[Floats, Bools], Floats]
    tried: Callable[[], Floats]

    def try_out(self, judge: Judge) -> Floats:
        return self.tried()


class Entrants:
    def __init__(
        self, layout: TileLayout, tile: tuple[Floats, Bools, Bools], judge: Judge, roster: Roster
    ) -> None:
        """`tile` is the values, what is observed and the gaps, all in `layout`."""
        self._values, observed, gaps = tile
        hidden = np.zeros_like(observed)
        hidden.put(judge.places, True)
        self._judge = judge
        self._layout, self._ordered, self._roster = layout, layout.ordered, roster
        self._used, self._hidden, self._seen = observed | gaps, hidden, observed & ~hidden
        self._shown = self._values * self._seen
        self._lasting = persistent_axis(self._values, observed)
        fills: dict[str, Callable[[Floats, Bools], Floats]] = {
            f"interpolation {axis}": partial(bridged, axis=axis, ordered=self._ordered)
            for axis in self._ordered
        }
        if hidden.ndim > 1:
            fills["persistence"] = self._by_persistence
        tried = {name: fill(self._shown, self._seen) for name, fill in fills.items()}
        self._plain: Makers = {
            name: partial(_Direct, fill, partial(tried.pop, name)) for name, fill in fills.items()
        }
        self._smooth = rough_fill(self._shown, self._seen, self._ordered)
        self._persisting = tried.get("persistence", self._smooth)
        self._unfolding = Unfolding.of(self._seen, layout.ordered_as_given)

    def first(self) -> Makers:
        """The slowest come early, so that threads finish together."""
        makers = self._gaussians(0, 1) | self._autoregressions(0, 1)
        if self._roster.guest:
            makers["guest"] = self._direct(self._by_guest)
        if self._hidden.ndim > 1 and (rank := self._roster.max_rank):
            entries = self._values, self._seen, self._hidden
            makers["CP"] = partial(Polyadic, *entries, self._ordered, rank)
        return self._admitted(makers) | self._plain

    def kin(self, errors: Mapping[str, float], helps: Callable[[str], bool]) -> Makers:
        """Those that follow the first, given each one's mean squared error and whether it helps."""
        count, makers = self._roster.models, Makers()
        if count == 1:
            return makers
        thrifty = count <= _THRIFTY
        # Gaussian models differ most in how they start, which easy gaps soon make them forget.
        # Where patches compete, a start from the neighbours may succeed though the first failed.
        hard = not self._judge.has_easy_gaps
        if not thrifty or (hard and (self._roster.guest or helps("Gaussian 0"))):
            makers |= self._gaussians(1, count)
        if self._unfolding and (not thrifty or helps("autoregression 0")):
            makers |= self._autoregressions(1, len(DRIFTS))
        if self._roster.guest and len(self._ordered) > 2:
            persistence, guest = errors.get("persistence", 0), errors.get("guest", 1)
            if persistence < _PERSISTENT * guest:
                makers["guest on anomalies"] = self._direct(self._by_anomalies)
        return self._admitted(makers)

    def _admitted(self, makers: Makers) -> Makers:
        return {name: make for name, make in makers.items() if name not in self._roster.dropped}

    def _gaussians(self, first: int, stop: int) -> Makers:
        make = partial(Gaussian, seen=self._seen, ordered=self._ordered, rounds=self._roster.rounds)
        return {
            f"Gaussian {index}": partial(
                make, self._persisting if prior.persistent else self._smooth, prior=prior
            )
            for index, prior in enumerate(PRIORS[first:stop], first)
        }

    def _autoregressions(self, first: int, stop: int) -> Makers:
        if not self._unfolding:
            return {}
        make = partial(Autoregression, self._smooth, self._seen, self._unfolding)
        return {
            f"autoregression {index}": partial(make, DRIFTS[index], self._roster.rounds * 2 // 3)
            for index in range(first, stop)
        }

    def _direct(self, fill: Callable[[Floats, Bools], Floats]) -> Callable[[], Model]:
        return partial(_Direct, fill, partial(fill, self._shown, self._seen))

    def _by_persistence(self, values: Floats, observed: Bools) -> Floats:
        base = persistent_part(values, observed, self._lasting, self._ordered)
        rest = [other for other in self._ordered if other != self._lasting]
        return base + rough_fill((values - base) * observed, observed, rest)

    def _by_guest(self, values: Floats, observed: Bools) -> Floats:
        assert self._roster.guest
        arrays = map(self._layout.outward, (values, observed, self._used & ~observed))
        return self._layout.inward(self._roster.guest(*arrays))

    def _by_anomalies(self, values: Floats, observed: Bools) -> Floats:
        base = persistent_part(values, observed, self._lasting, self._ordered)
        return base + self._by_guest((values - base) * observed, observed)
