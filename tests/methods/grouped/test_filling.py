"""What complete() achieves on each kind of data and of gap. Margins are in dB."""

import math
from itertools import pairwise

import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples
from fastktd.methods.grouped.gaps import shared_masks
from fastktd.methods.grouped.sweep import Sweep
from tests.methods.grouped.scenes import KINDS, best_plain_fill, linear, psnr, scene


def without_pixels(kind, share):
    truth, options = scene(kind)
    return samples.dropped(truth, share, range(truth.ndim - (options["channel_axis"] is not None)))


def margin(kind, data):
    truth, options = scene(kind)
    return psnr(fastktd.complete(data, **options), truth) - best_plain_fill(data, truth, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("share", "least"), [(0.1, 1), (0.5, 1), (0.8, 0.5)])
def test_lost_pixels(kind, share, least):
    assert margin(kind, without_pixels(kind, share)) > least


@pytest.mark.parametrize("kind", KINDS)
def test_almost_nothing_observed_is_no_worse_than_linear(kind):
    (truth, options), data = scene(kind), without_pixels(kind, 0.97)
    plain = max(psnr(estimate, truth) for estimate in linear(data))
    assert psnr(fastktd.complete(data, **options), truth) > plain - 0.05


@pytest.mark.parametrize("kind", ["photo", "colour video", "cube"])
def test_lost_entries_are_filled_from_other_channels(kind):
    assert margin(kind, samples.dropped(scene(kind)[0], 0.7)) > 3


ROWS, COLUMNS = np.indices((120, 131))
MARKS = {
    "scratches": np.abs((ROWS + 0.6 * COLUMNS + 4 * np.sin(COLUMNS / 9)) % 31) < 2.5,
    "text": ((ROWS % 4 == 0) | (COLUMNS % 5 == 0)) & (ROWS % 22 < 9) & (COLUMNS % 9 < 6),
    "blocks": (ROWS % 24 >= 16) & (COLUMNS % 24 >= 16),
    "dead rows": np.isin(ROWS, [0, 11, 12, 30, 47, 48, 49, 70]),
    "stripes": COLUMNS % 7 > 4,
}


@pytest.mark.parametrize("kind", ["grey", "photo"])
@pytest.mark.parametrize("marks", MARKS)
def test_marks_on_a_picture(kind, marks):
    data = scene(kind)[0].copy()
    data[MARKS[marks]] = np.nan
    assert margin(kind, data) > 1


def test_wide_holes():
    """There are many, since what any one of them hides is a matter of luck."""
    truth = samples.grey(400)
    data = np.where(np.hypot(*np.indices(truth.shape) % 100 - 50) < 20, np.nan, truth)
    assert psnr(fastktd.complete(data), truth) > best_plain_fill(data, truth, None) + 0.2


@pytest.mark.parametrize(
    ("kind", "gone"),
    [
        ("video", np.s_[3:6, 10:20, 20:30]),
        ("cube", np.s_[:, ::6, 5:12]),
        ("volume", np.s_[9:16, 9:16, 9:16]),
        ("signal", np.arange(20_001) % 150 > 141),
    ],
    ids=["video", "cube", "volume", "signal"],
)
def test_holes_in_other_data(kind, gone):
    data = scene(kind)[0].copy()
    data[gone] = np.nan
    assert margin(kind, data) > 1


@pytest.mark.parametrize(
    ("kind", "axis", "gone"),
    [
        ("video", 0, [4]),
        ("video", 0, [2, 5, 6]),
        ("colour video", 0, [3]),
        ("cube", 2, [7]),
        ("cube", 2, [3, 9, 10, 11]),
        ("volume", 0, range(1, 25, 2)),
        ("series", 0, [2]),
    ],
)
def test_lost_frames_and_bands_are_no_worse_than_linear(kind, axis, gone):
    truth, options = scene(kind)
    data = truth.copy()
    np.moveaxis(data, axis, 0)[list(gone)] = np.nan
    assert psnr(fastktd.complete(data, **options), truth) > psnr(linear(data)[axis], truth) - 0.05


@pytest.mark.parametrize("kind", ["photo", "cube", "volume"])
@pytest.mark.parametrize(("scale", "offset"), [(255, 0), (1e-20, 0), (1e30, 0), (7, -300)])
def test_units_do_not_matter(kind, scale, offset):
    (truth, options), data = scene(kind), without_pixels(kind, 0.6)
    other = fastktd.complete(data * scale + offset, **options).astype(float)
    expected = psnr(fastktd.complete(data, **options), truth)
    assert psnr((other - offset) / scale, truth) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("kind", ["photo", "video", "cube", "volume"])
def test_qualities_are_ordered(kind):
    (truth, options), data = scene(kind), without_pixels(kind, 0.7)
    qualities = "fast", "balanced", "best"
    scores = [psnr(fastktd.complete(data, quality=q, **options), truth) for q in qualities]
    assert scores[0] > best_plain_fill(data, truth, **options)
    assert all(better > worse - 0.05 for worse, better in pairwise(scores)), scores
    assert scores[2] > scores[0] + 0.05


@pytest.mark.parametrize("kind", ["grey", "photo", "volume"])
def test_filling_and_denoising_together_beats_one_after_the_other(kind):
    truth, options = scene(kind)
    data = samples.noisy(without_pixels(kind, 0.7), 0.06)
    filled = fastktd.complete(data, **options)
    apart = max(psnr(fastktd.denoise(filled, s, **options), truth) for s in (None, 0.06))
    assert psnr(fastktd.complete(data, 0.06, **options), truth) > apart


def test_work_is_spent_only_near_a_scratch(monkeypatch):
    swept, run = [], Sweep.run

    def counted(sweep, canvas, *rest):
        swept.append(math.prod(canvas.shape))
        run(sweep, canvas, *rest)

    def entries_swept(side):
        swept.clear()
        data = np.tile(samples.grey(200), (side // 200,) * 2)
        for start in (50, side - 150):  # in opposite corners, so that no one box is small
            along = np.arange(start, start + 100)
            data[along, along] = data[along, along + 1] = np.nan
        assert np.isfinite(fastktd.complete(data)).all()
        return sum(swept)

    monkeypatch.setattr(Sweep, "run", counted)
    assert 0 < entries_swept(2400) < 1.2 * entries_swept(1200)
    assert max(swept) < 300**2


def test_channels_that_show_different_things_are_each_learnt():
    waves = [np.sin(0.9 * ROWS + 0.2 * COLUMNS), 0.7 * np.sin(0.3 * ROWS - 1.1 * COLUMNS)]
    truth = (0.5 + 0.4 * np.dstack(waves)).astype(np.float32)
    filled = fastktd.complete(samples.dropped(truth, 0.7, range(2)))
    assert min(psnr(filled[..., c], truth[..., c]) for c in range(2)) > 40


def test_a_few_pixels_that_lack_one_channel_do_not_change_the_fill_elsewhere():
    truth = samples.photo(96)
    data = samples.dropped(truth, 0.7, (0, 1))
    plain = fastktd.complete(data, method="grouped")
    row, column = np.argwhere(np.isfinite(data[..., 0]))[0]
    data[row, column, 1] = np.nan
    filled = fastktd.complete(data, method="grouped")
    assert samples.rmse(filled, plain) < 0.3 * samples.rmse(plain, truth)
    assert filled[row, column, 0] == truth[row, column, 0]


@pytest.mark.parametrize("lost", [0.001, 0.5, 0.995])
def test_channels_with_gaps_of_their_own_are_told_apart_at_any_share(lost):
    gaps = np.random.default_rng(0).random((3, 100, 100)) < lost
    assert shared_masks(~gaps, gaps) is None
