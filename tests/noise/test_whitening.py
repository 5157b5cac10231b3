import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from fastktd.noise import estimate, whiten
from fastktd.problem.problem import prepare
from tests.noise.scenes import blurred, counts, normal, scene

# Without its fine grain, which would count as noise.
TRUTH = gaussian_filter(scene("photo", 256), 3, axes=(0, 1))
NOISY = {
    "white": TRUTH + np.float32([5, 10, 20]) * normal(TRUTH.shape),
    "counts": 2.0 * counts(TRUTH / 2),
    "shared": TRUTH + 10 * normal((256, 256, 1), 1) + 4 * normal(TRUTH.shape),
    "blurred": TRUTH + 12 * blurred(TRUTH.shape, 0.55),
}


@pytest.mark.parametrize("kind", NOISY)
def test_the_noise_becomes_white_with_variance_one(kind):
    problem = prepare(NOISY[kind])
    noise = estimate(problem)
    left = whiten(problem, noise)[0] - whiten(prepare(TRUTH, scaling=problem.scaling), noise)[0]
    np.testing.assert_allclose(np.cov(left.reshape(3, -1)), np.eye(3), atol=0.3)
    assert abs((left[..., 1:] * left[..., :-1]).mean()) < 0.15
    dark = TRUTH[..., 0] < np.quantile(TRUTH[..., 0], 0.2)
    assert left[0][dark].std() == pytest.approx(left[0][~dark].std(), rel=0.1)


@pytest.mark.parametrize("kind", NOISY)
def test_the_way_back_undoes_it(kind):
    problem = prepare(NOISY[kind])
    white, restore = whiten(problem, estimate(problem))
    assert (white.dtype, white.flags.c_contiguous) == (np.float32, True)
    # A curve's way back is for denoised values: it adds a quarter of a count.
    tolerance = 2 / problem.scaling.scale if kind == "counts" else 1e-4
    np.testing.assert_allclose(restore(white), problem.values, atol=tolerance)


@pytest.mark.parametrize("kind", NOISY)
def test_a_block_is_whitened_as_within_the_whole(kind):
    problem = prepare(NOISY[kind])
    noise = estimate(problem)
    block = whiten(prepare(NOISY[kind][50:111, 90:160], scaling=problem.scaling), noise)[0]
    whole = whiten(problem, noise)[0][:, 50:111, 90:160]
    assert np.abs(block - whole)[:, 8:-8, 8:-8].mean() < 0.03


def test_a_wild_entry_does_not_spread_through_the_filter():
    data = NOISY["blurred"].copy()
    data[100, 100, 0] = 1e30
    problem = prepare(data)
    noise = estimate(problem)
    assert noise.spectra
    white, restore = whiten(problem, noise)
    back = restore(white)
    np.testing.assert_allclose(back[:, :80], problem.values[:, :80], atol=0.01)
    assert back[0, 100, 100] == pytest.approx(problem.values[0, 100, 100])
