"""KTD's kernels against the dense definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.methods.ktd import padding as canvas_module
from fastktd.methods.ktd import updates
from fastktd.methods.ktd.group import Group
from fastktd.methods.ktd.padding import Padding
from fastktd.methods.ktd.start import Basis, sample_tiles
from fastktd.methods.ktd.updates import Penalties, Updater, sweep
from tests.reference import ktd as reference

# shape, pattern size, shift, number of patterns
CASES = [
    ((1, 203), (1, 5), (0, 3), 4),
    ((3, 17, 22), (1, 8, 8), (0, 5, 2), 64),
    ((3, 9, 12), (3, 2, 6), (0, 1, 0), 37),
    ((1, 7, 9, 11), (1, 4, 1, 3), (0, 3, 0, 2), 16),
    ((1, 3, 4, 5, 3, 4), (1, 2, 2, 5, 1, 2), (0, 1, 0, 0, 0, 1), 1),
]


@pytest.fixture(autouse=True)
def _several_tasks(monkeypatch):
    monkeypatch.setattr(canvas_module, "_TASK_ENTRIES", 180)


def random_group(shape, size, shift, count, rng):
    canvas, patterns = Padding.around(shape, [size]), rng.random((np.prod(size), count)) + 0.1
    group = Group(canvas, size, shift, patterns / np.linalg.norm(patterns, axis=0))
    group.intensities[:] = 0
    group.intensities[:, :count] = rng.uniform(0.1, 1, (len(group.intensities), count))
    return canvas, group


def factors(group):
    return (f[:, : group.count].astype(float) for f in (group.intensities, group.patterns))


def covered(canvas, group, padded):
    first = np.subtract(canvas.margins, group.overhang)
    return padded[tuple(map(slice, first, first + np.multiply(group.grid, group.size)))]


def unfolded(canvas, group, padded):
    return reference.unfolding(covered(canvas, group, padded), group.size).astype(float)


@pytest.mark.parametrize("case", CASES)
def test_lemma_1_a_sum_of_kronecker_products_unfolds_to_a_product_of_matrices(case):
    canvas, group = random_group(*case, np.random.default_rng(0))
    a, x = factors(group)
    products = sum(
        reference.kronecker_product(intensity.reshape(group.grid), pattern.reshape(group.size))
        for intensity, pattern in zip(a.T, x.T, strict=True)
    )
    assert_allclose(reference.unfolding(products, group.size), a @ x.T)
    padded = canvas.pad(np.zeros(canvas.shape, np.float32))
    group.add_to(padded)
    assert_allclose(covered(canvas, group, padded), products, rtol=1e-5)
    assert np.count_nonzero(padded) == products.size
    assert padded[canvas.inside].all()


@pytest.mark.parametrize("lift", [0.1, 20.0])
@pytest.mark.parametrize(("shape", "size", "shift", "count"), CASES)
def test_the_start_equals_its_reference(shape, size, shift, count, lift):
    canvas = Padding.around(shape, [size])
    estimate = canvas.pad(np.random.default_rng(1).random(shape, np.float32))
    canvas.mirror(estimate)
    basis, remainder = Basis.of(sample_tiles(canvas, estimate, size), size, count), estimate.copy()
    group = basis.start(canvas, remainder, shift, 0.2, lift)
    a, x = factors(group)
    before = unfolded(canvas, group, estimate)
    vectors = (basis.directions[: len(x), :count], basis.peaks[:count], basis.norms[:count])
    assert_allclose(a, reference.start(before, *vectors, 0.2, lift), rtol=1e-3)
    assert_allclose(unfolded(canvas, group, remainder), before + lift - a @ x.T, atol=1e-4)
    assert min(a.min(), x.min()) > 0


@pytest.mark.parametrize(
    "penalties", [Penalties(), Penalties(0.1, 0, 0.01), Penalties(0.01, 0.05, 1)], ids=str
)
@pytest.mark.parametrize("case", CASES)
def test_the_updates_equal_their_reference(case, penalties):
    rng = np.random.default_rng(2)
    canvas, group = random_group(*case, rng)
    observed = canvas.pad(rng.random(canvas.shape) < 0.4)
    residual = canvas.pad(rng.uniform(-0.2, 1, canvas.shape).astype(np.float32) * group.count / 8)
    target, weights = unfolded(canvas, group, residual), unfolded(canvas, group, observed)
    group.add_to(residual, -1)
    a, x = factors(group)
    terms = (
        penalties.ridge,
        penalties.smoothness * reference.roughness_operator(group.grid, case[1]),
    )
    tile_damping = penalties.damping * updates._HALF_STEP_IN_TILE / len(x)
    step = 1 / (1 + penalties.damping * updates._HALF_STEP_AT_PLACE * len(x) / weights.sum())
    updater = Updater(group, observed, penalties)
    for _ in range(2):
        cost = sweep([updater], residual)
        a, x = reference.update(target, weights, a, x, *terms, tile_damping, step)
        for ours, theirs in zip(factors(group), (a, x), strict=True):
            assert_allclose(ours, theirs, rtol=2e-3, atol=1e-5)
        assert cost == pytest.approx(reference.cost(target, weights, a, x, *terms), rel=1e-4)
    left = unfolded(canvas, group, residual)
    assert_allclose(weights * left, weights * (target - a @ x.T), atol=1e-3)


@pytest.mark.parametrize("length", [2, 3, 4, 9])
def test_the_bands_are_the_squared_laplacian(length):
    square = np.pad(reference.laplacian(length).T @ reference.laplacian(length), [(0, 0), (2, 2)])
    assert_allclose(updates.laplacian_bands(length), [r[i : i + 5] for i, r in enumerate(square)])


def test_planted_factors_are_recovered_from_a_random_start():
    rng = np.random.default_rng(3)
    planted = (rng.random((16, 3)) + 0.5) * (rng.permutation(16)[:, None] % 3 == np.arange(3))
    planted /= np.linalg.norm(planted, axis=0)
    intensities = rng.random((400, 3)) ** 3
    truth = sum(
        reference.kronecker_product(a.reshape(1, 20, 20), x.reshape(1, 4, 4))
        for a, x in zip(intensities.T, planted.T, strict=True)
    )
    canvas, group = random_group(truth.shape, (1, 4, 4), (0, 0, 0), 3, rng)
    observed = rng.random(truth.shape) < 0.8
    residual = canvas.pad((truth * observed).astype(np.float32))
    group.add_to(residual, -1)
    updater = Updater(group, canvas.pad(observed), Penalties())
    for _ in range(400):
        sweep([updater], residual)
    a, x = factors(group)
    order = (planted.T @ x).argmax(1)
    assert_allclose(x[:, order], planted, atol=0.01)
    assert np.quantile(np.abs(a[:, order] - intensities), 0.99) < 0.01


@pytest.mark.parametrize("smoothness", [0, 1e-3])
def test_the_benchmarks_numpy_sweep_does_the_same_work(smoothness):
    from asv_benchmarks.ktd import Sweep

    both = Sweep()
    both.setup(0.7, smoothness, side=32)
    assert both.kernels() == pytest.approx(both.numpy(), rel=1e-3)
    for ours, theirs in zip(both.groups, both.numpy_groups, strict=True):
        assert_allclose(ours.intensities, theirs.intensities, rtol=1e-3)
        assert_allclose(ours.patterns, theirs.patterns, rtol=1e-3)
