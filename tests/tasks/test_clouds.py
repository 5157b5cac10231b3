"""Series of dates under clouds, on ground that keeps its character."""

import numpy as np
import pytest

from asv_benchmarks import samples
from fastktd import complete, holdout_error

TRUTH, DATA = samples.clouded((20, 40, 40), 0.4)
GAPS = np.isnan(DATA)


def error(result):
    return samples.rmse(result.reshape(TRUTH.shape)[GAPS], TRUTH[GAPS])


@pytest.fixture(scope="module")
def plain():
    return error(complete(DATA))


def test_the_default_is_level_with_the_better_method(plain):
    named = [error(complete(DATA, method=method)) for method in ("grouped", "lowrank")]
    assert plain < 10 ** (0.3 / 20) * min(named)
    assert plain < 0.8 * max(named)


def test_dates_as_bands_or_on_two_axes_score_alike(plain):
    bands = np.moveaxis(complete(np.moveaxis(DATA, 0, -1), channel_axis=-1), -1, 0)
    split = complete(DATA.reshape(4, 5, 40, 40), channel_axis=None)
    assert error(bands) == pytest.approx(plain, rel=0.1)
    assert error(split) == pytest.approx(plain, rel=0.1)


def test_the_holdout_error_is_within_a_tenth():
    true = error(complete(DATA, quality="fast"))
    assert holdout_error(DATA, quality="fast") == pytest.approx(true, rel=0.1)
