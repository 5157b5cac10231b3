import numpy as np
import pytest

from fastktd.kernels.rows import Gaussians
from fastktd.methods.rows import autoregression
from fastktd.methods.rows.gaussian import conditioned


def covariance_of(size, random):
    factor = random.normal(size=(size, 2 * size))
    return factor @ factor.T / size


@pytest.mark.parametrize(("columns", "share"), [(1, 0.5), (5, 0.3), (40, 0.6), (7, 1), (7, 0)])
def test_rows_are_conditioned_as_the_covariance_form_says(columns, share):
    random = np.random.default_rng(columns)
    covariances = np.array([covariance_of(columns, random) for _ in range(3)])
    models = Gaussians(random.normal(size=(3, columns)), np.linalg.inv(covariances))
    rows = random.normal(size=(300, columns))
    rows[random.random(rows.shape) < share] = np.nan
    picks = random.integers(3, size=(300, 2))
    out, spread = conditioned(rows, models, picks, learning=True), np.zeros((columns, columns))
    for (row, pick), model in np.ndenumerate(picks):
        gap, mean, c = np.isnan(rows[row]), models.means[model], covariances[model]
        offset, inverse = (rows[row] - mean)[~gap], np.linalg.inv(c[~gap][:, ~gap])
        left = c[gap][:, gap] - c[gap][:, ~gap] @ inverse @ c[~gap][:, gap]
        spread[np.ix_(gap, gap)] += left
        fill = np.where(gap, mean + c[:, ~gap] @ inverse @ offset, rows[row])
        assert np.allclose(out.fills[row, pick], fill)
        assert np.isclose(out.distances[row, pick], offset @ inverse @ offset)
        assert np.isclose(out.log_determinants[row, pick], -np.linalg.slogdet(left)[1])
    assert np.allclose(out.covariances.sum(0), spread)


@pytest.mark.parametrize("length", [1, 2, 30])
def test_an_autoregression_is_solved_as_one_dense_gaussian(length):
    random, columns, order = np.random.default_rng(length), 3, 2
    whitening = np.linalg.cholesky(covariance_of((order + 1) * columns, random))
    steps, mean = whitening.reshape(order + 1, columns, -1), random.normal(size=columns)
    operator = np.zeros((length, columns, length * columns))
    for row in range(length):
        back = min(row, order)
        operator[row, :, (row - back) * columns : (row + 1) * columns] = steps[
            back, :, : (back + 1) * columns
        ]
    rows = random.normal(size=(length, columns))
    rows[random.random(rows.shape) < 0.4] = rows[0, 0] = np.nan
    gaps, operator = np.isnan(rows).ravel(), operator.reshape(rows.size, -1)
    expected = (rows - mean).ravel()
    expected[gaps] = np.linalg.lstsq(operator[:, gaps], -operator[:, ~gaps] @ expected[~gaps])[0]
    found = autoregression.fill([{"mean": mean, "precisions": steps.mT @ steps}], rows)
    assert np.allclose((found - mean).ravel(), expected)
