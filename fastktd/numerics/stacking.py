"""Stacking: the blend of several models that errs least on hidden entries."""

from dataclasses import dataclass

import numpy as np

from fastktd.numerics.gap_kinds import breadth, similarity
from fastktd.runtime.arrays import Array, Doubles, Floats

# What a hidden entry counts for in the weights of a kind of gap that is one step from its own.
_NEXT_KIND = 0.3
# So many gaps' worth of evidence are borrowed from all kinds of gap, and from all series.
_FROM_KINDS, _FROM_SERIES = 10, 50
# So many gaps can show that a series does as well by interpolation alone.
_FEWEST_ALONE = 6
# The ratio of two like models' squared errors varies by about this over √(gaps tried).
_LUCK = 0.7
# Squared errors past this many times their mean count less than in full, as in Huber's loss.
_HEAVY = 4
# The models' errors are taken to be independent for so many gaps' worth of evidence, which keeps
# a few gaps from staking all on one model.
_CAUTION = 3.0
# Squared errors that are float32's rounding, in units of a series' variance; and that are nothing,
# in units of the best model's.
_ROUNDING, _NEGLIGIBLE = 1e-12, 1e-3
# A model's weight halves where it strays this many times as far from the blend as it did on trial.
_STRAY = 4


def best_blend(products: Doubles) -> Doubles:
    """The nonnegative weights w, summing to 1, that minimise wᵀ·P·w, for each P in `products`."""
    sizes = np.sqrt(np.maximum(np.diagonal(products, 0, -2, -1), 1e-30))
    powers, vectors = np.linalg.eigh(products / (sizes[..., None] * sizes[..., None, :]))
    system = (
        vectors
        * np.maximum(powers, 1e-10 * powers[..., -1:])[..., None, :]
        @ vectors.swapaxes(-1, -2)
    )
    target, identity = sizes.min(-1, keepdims=True) / sizes, np.eye(sizes.shape[-1])
    # Murty's pivoting on ½wᵀPw − Σw, whose minimum differs from the one sought only in scale.
    free = np.ones(sizes.shape, bool)
    for _ in range(2 ** len(identity)):
        reduced = np.where(free[..., None] & free[..., None, :], system, identity)
        weights = np.linalg.solve(reduced, (target * free)[..., None])
        wrong = np.where(free, weights[..., 0], (system @ weights)[..., 0] - target) < -1e-9
        if not wrong.any():
            break
        free ^= wrong & (wrong.cumsum(-1) == 1)
    weights = np.maximum(weights[..., 0], 0) / sizes
    return weights / weights.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Errors:
    """What several models made of the same hidden entries."""

    misses: Doubles  # a row for each model
    kinds: Array  # of each entry's gap, from `gap_kinds`
    series: Array  # the series that each entry is in
    gap_size: float  # the entries in a typical gap, whose errors go together

    def weights(self, kinds: Array, series: int, plain: int = 0) -> Doubles:
        """The models' weights, shaped (`series`, `kinds`, models).

        One of the last `plain` models is used alone unless the blend beats it by more than chance.
        """
        products, entries = self._products(kinds, series)
        size = self._sizes(kinds)[:, None, None]
        own, enough = products, (entries / size)[..., 0, 0] >= _FEWEST_ALONE
        if series > 1:
            borrowed = np.minimum(_FROM_SERIES * size, entries.sum(0))
            products, entries = (
                products + borrowed * _typical(products, entries),
                entries + borrowed,
            )
        identity = np.eye(len(self.misses))
        products = products + identity * _NEGLIGIBLE * entries
        weights = best_blend(products * (1 + identity * _CAUTION / (1 + entries / size)))
        # Each fitted weight also flatters the blend, by about one gap's worth.
        gaps = 1 + (entries / size)[..., 0, 0]
        chance = _LUCK / np.sqrt(gaps) + (np.count_nonzero(weights, axis=-1) - 1) / gaps
        # A series with evidence enough, such as a meter among rough ones, is also judged alone.
        for judged, counts in ((products, True), (own, enough)) if plain else ():
            errors = np.diagonal(judged, 0, -2, -1)[..., -plain:]
            blend = np.einsum("ski,skij,skj->sk", weights, judged, weights)
            alone = counts & (blend * (1 + chance) >= errors.min(-1))
            weights[alone] = identity[-plain:][errors.argmin(-1)[alone]]
        return weights

    def _sizes(self, kinds: Array) -> Doubles:
        """How many entries of each kind make one gap's worth of evidence."""
        return np.minimum(breadth(kinds), self.gap_size)

    def _products(self, kinds: Array, series: int) -> tuple[Doubles, Doubles]:
        """For each series and kind: the sums of products of the models' errors, and their count."""
        tried, index = np.unique(self.kinds, return_inverse=True)
        # Errors are measured against the best model's, so that no series or kind drowns another.
        misses, count = self.misses, len(self.misses)
        for groups, floor in ((self.series, _ROUNDING), (index, _NEGLIGIBLE)):
            least = np.min([np.bincount(groups, row**2) for row in misses], axis=0)
            misses = misses / np.sqrt(least[groups] / np.bincount(groups)[groups] + floor)
        misses /= (1 + np.square(misses).min(0) / _HEAVY) ** 0.25
        alike = similarity(kinds, tried, _NEXT_KIND)
        alike /= alike.max(1, keepdims=True)
        own = self._sizes(kinds)[:, None]
        alike += np.minimum(_FROM_KINDS * own / index.size, 1) * (1 - alike)
        alike *= np.minimum(own / self._sizes(tried), 1)  # a deep gap counts once, not by its size
        cells = self.series * len(tried) + index

        def summed(terms: Doubles | None) -> Doubles:
            return np.bincount(cells, terms, series * len(tried)).reshape(series, -1) @ alike.T

        products = np.empty((series, len(kinds), count, count))
        for i, j in zip(*np.triu_indices(count), strict=True):
            products[..., i, j] = products[..., j, i] = summed(misses[i] * misses[j])
        return products, summed(None)[..., None, None]


def _typical(products: Doubles, entries: Doubles) -> Doubles:
    """One entry's products in a typical series: a geometric mean, which no one failure rules."""
    sizes = np.sqrt(np.diagonal(products, 0, -2, -1) + 1e-30)[..., None]
    shares = entries / entries.sum(0)
    typical = np.exp((shares * np.log(sizes / np.sqrt(entries + 1e-30))).sum(0))
    correlations = (shares * products / (sizes * sizes.swapaxes(-1, -2))).sum(0)
    return correlations * typical * typical.swapaxes(-1, -2)


def blended(fills: Floats, weights: Floats, misses: Floats) -> Floats:
    """The weighted mean of the rows of `fills`, which mistrusts a model where it strays.

    Real gaps can be harder than any hidden one, and a model can fail there alone. Its `misses` at
    the hidden entries show how far from the others it usually lies.
    """
    shares = weights.mean(1)
    usual = np.square(misses - shares @ misses).mean(1, keepdims=True) + np.float32(_ROUNDING)
    trust: Array = weights / (1 + np.square(fills - shares @ fills) / (_STRAY**2 * usual))
    return (trust * fills).sum(0) / trust.sum(0)
