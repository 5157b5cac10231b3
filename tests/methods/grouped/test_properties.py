"""What holds for any input."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastktd
from asv_benchmarks import samples
from fastktd.runtime.threads import usable_cpus
from tests.methods.grouped.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore:.*has no observed entry")


def random_case(seed):
    """Data of 1 to 5 axes, its gaps, the entries to ignore, and other keywords."""
    rng = np.random.default_rng(seed)
    axes = 1 + seed % 5
    longest = [3000, 150, 45, 20, 12][axes - 1]
    shape = tuple(np.ceil(longest ** rng.uniform(-0.1, 1, axes)).astype(int).tolist())
    smooth = np.sin(np.tensordot(rng.random(axes), np.indices(shape), 1))
    data = [smooth, smooth.round(), rng.standard_cauchy(shape)][rng.integers(3)]

    def mask(share):
        cells = np.where(rng.random(axes) < 0.25, 1, shape)  # shared along some axes
        scattered = np.broadcast_to(rng.random(cells) < share, shape).copy()
        if rng.random() < 0.3:
            scattered[tuple(slice(*np.sort(rng.integers(0, n + 1, 2))) for n in shape)] = True
        scattered.flat[seed % scattered.size] = False
        return scattered

    ignore = mask(rng.choice([0, 0.3]))
    channel_axis = ["auto", None, int(rng.integers(axes))][rng.integers(3 if axes > 1 else 2)]
    options = {
        "channel_axis": channel_axis,
        "quality": str(rng.choice(["fast", "balanced", "best"])),
    }
    return np.float32(data), mask(rng.choice([0.02, 0.5, 0.95])) & ~ignore, ignore, options


@pytest.mark.parametrize("seed", range(60))
def test_any_shape_is_filled_and_keeps_what_was_observed(seed):
    data, gaps, ignore, options = random_case(seed)
    filled = fastktd.complete(np.where(gaps, np.nan, data), ignore=ignore, **options)
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~gaps], data[~gaps])


@pytest.mark.parametrize("seed", range(60, 120))
def test_any_shape_is_denoised_and_keeps_its_gaps(seed):
    data, gaps, ignore, options = random_case(seed)
    data[gaps] = np.nan
    cleaned = fastktd.denoise(data, [None, 0.2][seed % 2], ignore=ignore, **options)
    assert_array_equal(np.isfinite(cleaned), ~gaps)
    assert_array_equal(cleaned[ignore], data[ignore])


@pytest.mark.parametrize("seed", range(120, 150))
def test_any_shape_is_filled_and_denoised_together(seed):
    data, gaps, ignore, options = random_case(seed)
    restored = fastktd.complete(np.where(gaps, np.nan, data), 0.2, ignore=ignore, **options)
    assert np.isfinite(restored).all()
    assert_array_equal(restored[ignore], data[ignore])


@pytest.mark.skipif(usable_cpus() < 2, reason="needs two threads")
@pytest.mark.parametrize(
    "make",
    [
        lambda: samples.photo((200, 260)),
        lambda: samples.volume((20, 60, 100)),
        lambda: samples.signal(30_000),
    ],
    ids=["photo", "volume", "signal"],
)
def test_the_thread_count_changes_no_bit(make):
    truth = make()
    calls = {
        fastktd.complete: samples.dropped(truth, 0.6),
        fastktd.denoise: samples.noisy(truth, 0.1),
    }
    for restore, data in calls.items():
        assert_array_equal(restore(data, threads=1), restore(data, threads=2))


@pytest.mark.parametrize("kind", ["grey", "photo", "volume"])
@pytest.mark.parametrize("outlying", [1e30, -3e38])
def test_a_huge_entry_leaves_everything_finite(kind, outlying):
    truth, options = scene(kind)
    data = samples.dropped(samples.noisy(truth, 0.05), 0.3)
    data.flat[data.size // 2] = outlying
    for sigma in (None, 0.05, 1e-12):
        assert np.isfinite(fastktd.complete(data, sigma, **options)).all()
        assert_array_equal(np.isfinite(fastktd.denoise(data, sigma, **options)), np.isfinite(data))
