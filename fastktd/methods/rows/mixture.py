"""Independent rows: the mean of the fills of a coarse and a fine mixture of Gaussians.

Each mixture clusters the rows as one Gaussian fills them. A cluster's covariance is shrunk toward
that of all clusters, so a table with no clusters loses little.
"""

import numpy as np

from fastktd.kernels.rows import Gaussians
from fastktd.methods.rows.gaussian import (
    GaussianFit,
    Model,
    alone,
    conditioned,
    fit_gaussian,
    sample_of,
)
from fastktd.runtime.arrays import Doubles

_CLUSTERS = (3, 10)
# A cluster needs as many rows as there are columns, and so many more.
_SPARE_ROWS = 10
_LLOYD_STEPS = 3
# Only the nearest clusters are tried for a row; the others have next to no weight.
_PICKS = 4
# Clusters are weighed as Student's t, so that one odd entry does not decide a row's cluster.
_DEGREES_OF_FREEDOM = 8


def _distances(rows: Doubles, centres: Doubles) -> Doubles:
    """Squared distances, less each row's own squared length."""
    return (centres * centres).sum(1) - 2 * rows @ centres.T


def _mixture(whole: GaussianFit, count: int, random: np.random.Generator) -> Model:
    rows = whole.filled
    centres = rows[random.choice(len(rows), count, replace=False)]
    for _ in range(_LLOYD_STEPS):
        labels = _distances(rows, centres).argmin(1)
        members = labels == np.arange(count)[:, None]
        sizes = members.sum(1)
        centres = (members @ rows + whole.mean) / (sizes[:, None] + 1)
    offsets = rows - centres[labels]
    scatter = np.array([part.T @ part for part in (offsets[own] for own in members)])
    scatter += sizes[:, None, None] * whole.uncertainty
    # As many rows of the pooled covariance as there are columns, and one of the whole table's.
    prior = scatter.sum(0) * (rows.shape[1] / len(rows)) + np.linalg.inv(whole.precision)
    precisions = np.linalg.inv((scatter + prior) / (sizes + rows.shape[1] + 1)[:, None, None])
    weights = np.log(sizes + 1) + np.linalg.slogdet(precisions)[1] / 2
    return {"means": centres, "precisions": precisions, "log_weights": weights}


def fit(rows: Doubles) -> list[Model]:
    """The one Gaussian, then the mixtures."""
    rows = rows[sample_of(rows.shape)]
    whole, random = fit_gaussian(rows), np.random.default_rng(0)
    most = max(len(rows) // (rows.shape[1] + _SPARE_ROWS), 1)
    mixtures = [
        _mixture(whole, count, random) for count in sorted({min(c, most) for c in _CLUSTERS})
    ]
    return [{"mean": whole.mean, "precision": whole.precision}, *mixtures]


def fill(models: list[Model], rows: Doubles) -> Doubles:
    whole, *mixtures = models
    guess = alone(whole["mean"], whole["precision"], rows).fills[:, 0]
    seen, total = (~np.isnan(rows)).sum(1, keepdims=True), np.zeros_like(rows)
    for mixture in mixtures:
        picks = _distances(guess, mixture["means"]).argsort(1)[:, :_PICKS].copy()
        out = conditioned(rows, Gaussians(mixture["means"], mixture["precisions"]), picks, False)
        misfit = np.log1p(np.maximum(out.distances, 0) / _DEGREES_OF_FREEDOM)
        misfit = (_DEGREES_OF_FREEDOM + seen) * misfit + out.log_determinants
        logs = mixture["log_weights"][picks] - misfit / 2
        weights = np.exp(logs - logs.max(1, keepdims=True))
        total += np.einsum("rp,rpc->rc", weights / weights.sum(1, keepdims=True), out.fills)
    return total / len(mixtures)
