"""The hold-out error against the true one."""

import numpy as np
import pytest
from scipy import ndimage

from asv_benchmarks import samples
from fastktd import complete, holdout_error
from fastktd.numerics import cross_validation
from fastktd.numerics.gap_kinds import wide_gaps
from fastktd.numerics.interpolation import rough_fill
from fastktd.problem.problem import prepare

PHOTO = samples.photo(192)


def blur(problem):
    return rough_fill(problem.values, problem.observed)


def hidden_masks(data, **marks):
    """What each trial hides, in the user's axes."""
    problem, masks = prepare(data, **marks), []

    def spy(trial):
        assert not trial.values[~trial.observed].any()
        assert (trial.gaps == problem.gaps | problem.observed & ~trial.observed).all()
        masks.append(problem.layout.outward(problem.observed & ~trial.observed))
        return trial.values

    cross_validation.error(problem, spy)
    return masks


def ratio(data, truth):
    problem, gaps = prepare(data), np.isnan(data)
    wrong = np.abs(problem.filled(blur(problem)) - truth)[gaps]
    return cross_validation.error(problem, blur) / np.sqrt(np.mean(wrong**2))


def with_blocks(truth, count, side):
    data = truth.copy()
    for top, left in np.random.default_rng(0).integers(len(data) - side, size=(count, 2)):
        data[top : top + side, left : left + side] = np.nan
    return data


@pytest.mark.parametrize("axes", [None, (0, 1), (0,)])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_random_loss_is_judged_well(share, axes):
    truth = samples.photo((1500, 48)) if axes == (0,) else PHOTO
    assert ratio(samples.dropped(truth, share, axes), truth) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("share", [0, 0.1])
def test_holes_are_judged_as_holes(share):
    truth = samples.grey(400)
    data = with_blocks(samples.dropped(truth, share), 60, 14)
    assert ratio(data, truth) == pytest.approx(1, abs=0.2)


def test_complex_data_is_judged_by_its_modulus():
    truth = PHOTO[..., 0] * (3 + 4j)
    data = np.where(np.isnan(samples.dropped(PHOTO[..., 0], 0.5)), np.nan, truth)
    assert ratio(data, truth) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", ["auto", "ktd"])
def test_the_facade_answers_in_the_datas_units(method):
    truth = PHOTO[:96, :96] * 4000 + 300
    data = samples.dropped(truth, 0.6, (0, 1))
    gaps, options = np.isnan(data), {"method": method, "quality": "fast"}
    true = samples.rmse(complete(data, **options)[gaps], truth[gaps])
    assert holdout_error(data, **options) == pytest.approx(true, rel=0.25)


def test_whole_pixels_are_hidden_where_whole_pixels_are_lost():
    data = samples.dropped(PHOTO, 0.95, (0, 1))
    data[tuple(np.argwhere(np.isfinite(data))[0])] = np.nan  # one stray entry changes nothing
    masks = hidden_masks(data)
    for hidden in masks:
        assert (hidden == hidden.any(2, keepdims=True) & np.isfinite(data)).all()


def test_blocks_are_hidden_where_blocks_are_lost():
    for hidden in hidden_masks(with_blocks(PHOTO[..., 0], 8, 10)):
        assert ndimage.binary_opening(hidden, np.ones((10, 10))).sum() > 0.6 * hidden.sum()


def test_ignored_entries_are_never_hidden():
    land = np.indices(PHOTO.shape[:2])[0] < 100
    masks = hidden_masks(with_blocks(PHOTO, 30, 9), ignore=land)
    assert np.any(masks)
    assert not np.any(masks, 0)[land].any()


def test_large_data_is_tried_in_windows_of_bounded_size(monkeypatch):
    monkeypatch.setattr(cross_validation, "_LARGEST_WHOLE", 50_000)
    monkeypatch.setattr(cross_validation, "_WINDOW_ENTRIES", 12_000)
    data, sizes = samples.dropped(PHOTO, 0.5, (0, 1)), []
    assert ratio(data, PHOTO) == pytest.approx(1, abs=0.2)
    cross_validation.error(
        prepare(data), lambda trial: sizes.append(trial.data.size) or trial.values
    )
    assert len(sizes) == cross_validation._MOST_FOLDS
    assert max(sizes) < 13_000


@pytest.mark.parametrize("seed", range(40))
def test_any_mask_gives_a_number_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 9, rng.integers(1, 5))
    gaps = np.broadcast_to(rng.random(np.where(rng.random(len(shape)) < 0.3, 1, shape)), shape)
    data = np.where(gaps > max(rng.random(), gaps.min()), np.nan, rng.random(shape))
    try:
        outcome = 0 <= cross_validation.error(prepare(data), blur) < 1
    except ValueError as error:
        outcome = "too few observed" in str(error) and np.unique(gaps[np.isfinite(data)]).size < 3
    assert outcome


def test_half_a_picture_missing_leaves_something_to_fill_from():
    data = np.where(np.indices((64, 64)).sum(0) < 64, np.nan, PHOTO[:64, :64, 0])
    assert all(0 < mask.sum() <= np.isfinite(data).sum() / 2 for mask in hidden_masks(data))


def test_no_gaps_mean_no_error_and_one_entry_is_too_few():
    assert cross_validation.error(prepare(PHOTO), blur) == 0
    with pytest.raises(ValueError, match="too few observed"):
        holdout_error([1.0, np.nan, np.nan])


def test_rare_outages_among_many_lone_gaps_are_imitated():
    rng = np.random.default_rng(0)
    gaps = (rng.random((3000, 7)) < 0.2) | (rng.random((125, 7)) < 0.05).repeat(24, 0)
    hidden = cross_validation.hidden_entries(~gaps, gaps)
    in_outages = hidden & wide_gaps(hidden | gaps, {0: 20}) & ~wide_gaps(gaps, {0: 20})
    assert 0.2 < in_outages.sum() / hidden.sum() < 0.7
