"""A fitted KTD, in the user's own axes and units."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastktd.methods.ktd.fitting import Decomposition
from fastktd.methods.ktd.group import Group
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Doubles, Shape


@dataclass(frozen=True, eq=False)
class Term:
    """Σ_p A_p ⊗ X_p for the patterns of one size at one shift.

    Attributes
    ----------
    patterns : ndarray, shape (P, K_1, ..., K_N)
        The X_p: nonnegative, each of unit norm.
    intensities : ndarray, shape (P, J_1, ..., J_N)
        The A_p: nonnegative, in the data's units. For complex data, both parts are nonnegative.
    shift : tuple of int
        Where the data's first entry lies in the product, which overhangs the data.
    """

    patterns: Array
    intensities: Array
    shift: Shape

    @property
    def size(self) -> Shape:
        """The patterns' size, K."""
        return self.patterns.shape[1:]

    def product(self, shape: Shape) -> Array:
        """The sum of Kronecker products, cut to data of `shape`."""
        blocks = np.tensordot(self.intensities, self.patterns, (0, 0))
        axes = np.arange(blocks.ndim).reshape(2, -1).T.ravel()
        whole = blocks.transpose(axes).reshape(np.multiply(self.intensities.shape[1:], self.size))
        return whole[tuple(slice(s, s + n) for s, n in zip(self.shift, shape, strict=True))]


@dataclass(frozen=True, eq=False, repr=False)
class KTDModel:
    """data ≈ offset + the mean over shifts of the sum of each shift's terms.

    Attributes
    ----------
    terms : tuple of tuple of Term
        `terms[s][g]` is group g at shift s. The largest patterns come first.
    offset : ndarray
        One value for each channel, shaped to broadcast against the data.
    costs : ndarray, shape (shifts, sweeps)
        The penalised cost after each sweep, in the data's units squared.
    shape : tuple of int
        The data's shape.
    """

    terms: tuple[tuple[Term, ...], ...]
    offset: Array
    costs: Doubles
    shape: Shape

    @classmethod
    def of(cls, problem: Problem, fits: Iterable[Decomposition]) -> "KTDModel":
        """Collect decompositions of `problem`, undoing its scaling and its order of axes."""
        terms, costs, scaling = [], [], problem.scaling
        for fit in fits:
            terms.append(tuple(_term(problem, group) for group in fit.groups))
            costs.append(fit.costs)
        lift = scaling.scale * sum(float(group.lift) for group in fit.groups)
        offset = _outward(problem, problem.origin - lift)
        scaled_costs = np.array(costs) * (scaling.scale * scaling.scale)
        return cls(tuple(terms), offset, scaled_costs, problem.data.shape)

    @property
    def sizes(self) -> list[Shape]:
        """Each group's pattern size."""
        return [term.size for term in self.terms[0]]

    @property
    def patterns(self) -> list[list[Array]]:
        """`patterns[s][g]` is `terms[s][g].patterns`."""
        return [[term.patterns for term in terms] for terms in self.terms]

    @property
    def intensities(self) -> list[list[Array]]:
        """`intensities[s][g]` is `terms[s][g].intensities`."""
        return [[term.intensities for term in terms] for terms in self.terms]

    @property
    def parameter_count(self) -> int:
        """The numbers in all patterns, intensities and offsets."""
        factors = (t.patterns.size + t.intensities.size for terms in self.terms for t in terms)
        return sum(factors) + self.offset.size

    def component(self, group: int) -> Array:
        """What the patterns of size `sizes[group]` contribute, averaged over the shifts."""
        products = [terms[group] for terms in self.terms]
        return np.asarray(sum(term.product(self.shape) for term in products)) / len(products)

    def reconstruct(self) -> Array:
        """The model's value at every entry, observed or not."""
        return self.offset + sum(self.component(group) for group in range(len(self.sizes)))

    def __repr__(self) -> str:
        return (
            f"KTDModel(shape={self.shape}, sizes={self.sizes}, shifts={len(self.terms)}, "
            f"parameter_count={self.parameter_count})"
        )


def _outward(problem: Problem, array: Array) -> Array:
    """A channels-first array in the user's order, with real and imaginary channels joined."""
    if np.iscomplexobj(problem.data):
        real, imaginary = np.split(array, 2)
        array = real + 1j * imaginary
    return problem.layout.outward(array)


def _term(problem: Problem, group: Group) -> Term:
    layout = problem.layout
    patterns = group.patterns.T[: group.count].reshape(-1, *group.size)
    # float64, because the data's units may be past the range of float32.
    intensities = np.multiply(
        group.intensities.T[: group.count], problem.scaling.scale, dtype=float
    )
    return Term(
        np.stack([layout.outward(pattern) for pattern in patterns]),
        np.stack([_outward(problem, plane.reshape(group.grid)) for plane in intensities]),
        tuple(group.overhang[layout.inner_axis(axis)] for axis in range(len(layout.shape))),
    )
