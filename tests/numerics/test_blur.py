import numpy as np
import pytest
from scipy import ndimage

from fastktd.numerics import blur
from fastktd.numerics.psf import gaussian, laid_out
from fastktd.problem.axes import Layout


@pytest.mark.parametrize(
    ("shape", "taps"), [((17,), (4,)), ((7, 9), (3, 2)), ((3, 4, 5), (1, 3, 3))]
)
def test_a_solve_is_least_squares_on_the_measured_entries(shape, taps, monkeypatch):
    monkeypatch.setattr(blur, "_TOLERANCE", 1e-12)
    rng = np.random.default_rng(0)
    psf = rng.random(taps)
    psf /= psf.sum()
    values, measured = rng.normal(size=(1, *shape)).astype("f4"), rng.random((1, *shape)) < 0.8
    floor = np.full((1,) * values.ndim, -np.inf, "f4")
    data = blur.Blurred(values, measured, measured & False, np.ones_like(values), psf[None], floor)
    inverse = blur.Inverse(data)
    toward = rng.normal(size=inverse.shape).astype("f4")
    units = np.eye(toward.size).reshape(-1, *toward.shape)
    seen = [ndimage.convolve(u, psf[None], mode="wrap")[inverse.frame][measured] for u in units]
    seen = np.array(seen)
    right = seen @ values[measured] + 0.1 * toward.ravel()
    expected = np.linalg.solve(seen @ seen.T + 0.1 * np.eye(toward.size), right)
    np.testing.assert_allclose(inverse.solved(toward, np.float32(0.1)).ravel(), expected, atol=1e-3)


def test_a_gaussian_has_its_width_at_half_maximum():
    psf = gaussian((0, 4, 6))
    _, row, column = np.array(psf.shape) // 2
    assert len(psf) == 1
    np.testing.assert_allclose([psf[0, row + 2, column], psf[0, row, column - 3]], psf.max() / 2)


def test_exact_psfs_keep_their_wings():
    radii = np.hypot(*np.mgrid[-16:16, -16:16])
    random = np.random.default_rng(0).random((9, 9))
    for psf in (np.sinc(radii / 3) ** 2, (1 + radii**2 / 4) ** -1.5, np.ones((9, 9)), random):
        np.testing.assert_allclose(laid_out(psf, Layout((64, 64), None, ()))[0], psf / psf.sum())
