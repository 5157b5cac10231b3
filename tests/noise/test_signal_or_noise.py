"""Signal that could be taken for noise, and noise that could be missed."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter, uniform_filter

from fastktd import denoise, estimate_noise
from tests.noise.scenes import normal, rmse, scene
from tools import sensors
from tools.sensors import SCENES

qualities = pytest.mark.parametrize("quality", ["fast", "balanced", "best"])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@qualities
@pytest.mark.parametrize("kind", ["text", "barcode", "chirp", "spike_train", "point_sources"])
def test_fine_signal_under_faint_noise_gets_better(rng, kind, quality):
    truth = SCENES[kind](rng)
    data = rng.normal(truth, 2)
    assert rmse(denoise(data, quality=quality), truth) < rmse(data, truth)


@pytest.mark.parametrize("kind", ["text", "barcode", "chirp", "spike_train", "point_sources"])
def test_fine_signal_without_noise_is_kept(rng, kind):
    truth = SCENES[kind](rng)
    assert rmse(denoise(truth), truth) < 0.005 * truth.std()


@pytest.mark.parametrize("level", [50, 75, 90])
def test_text_as_jpeg_is_no_worse(rng, level):
    truth = sensors.text(rng)
    data = sensors.as_jpeg(truth, level)
    assert rmse(denoise(data), truth) <= rmse(data, truth)


@qualities
@pytest.mark.parametrize("kind", ["gravel", "grass", "histology"])
def test_texture_is_hardly_changed(rng, kind, quality):
    truth = SCENES[kind](rng)
    assert rmse(denoise(truth, quality=quality), truth) < 0.15 * truth.std()


DIMMED = pytest.mark.xfail(reason="the faintest star is 4.1 σ low, which is too little to put back")


@pytest.mark.parametrize(
    ("sky", "quality"),
    [
        *(("flat", quality) for quality in ("fast", "balanced", "best")),
        *(("ramp", quality) for quality in ("balanced", "best")),
        pytest.param("ramp", "fast", marks=DIMMED),
    ],
)
def test_single_bright_pixels_are_kept_within_their_noise(rng, sky, quality):
    truth = np.tile(np.linspace(100, 100 if sky == "flat" else 400, 192), (192, 1))
    stars = np.s_[16::40, 16::40]
    truth[stars] += np.geomspace(300, 30000, 25).reshape(5, 5)
    result = denoise(rng.poisson(truth), quality=quality)
    assert (np.abs(result - truth) / np.sqrt(truth))[stars].max() < 4
    assert np.median(np.abs(result - truth)) < 2


def spots(shape, snr):
    """Gaussian spots, 32 apart, whose matched filter gives `snr` under unit noise."""
    points = np.zeros(shape)
    points[16::32, 16::32] = 1
    blobs = gaussian_filter(points, 1.5)
    return blobs * snr / np.sqrt(np.square(blobs).sum() / points.sum())


def flux_kept(result, truth):
    near = truth > truth.max() / 100
    return (result[near] - np.median(result[~near])).sum() / truth[near].sum()


@qualities
@pytest.mark.parametrize("snr", [5, 7, 9])
def test_faint_spots_keep_their_flux(snr, quality):
    truth = spots((256, 256), snr)
    assert 0.75 < flux_kept(denoise(truth + normal(truth.shape), quality=quality), truth) < 1.25


@qualities
def test_a_spark_in_one_frame_keeps_its_flux(quality):
    truth = np.zeros((12, 96, 96))
    truth[5] = spots((96, 96), 7)
    assert 0.75 < flux_kept(denoise(truth + normal(truth.shape), quality=quality), truth) < 1.3


def test_what_is_removed_from_a_crowded_field_is_not_its_stars(rng):
    stars = gaussian_filter(rng.pareto(1.3, (256, 256)).clip(0, 3000), 0.5) * 100
    first, second = (rng.normal(gain * stars, 10) for gain in (1, 0.6))
    result = denoise(first)
    assert np.corrcoef((first - result).ravel(), second.ravel())[0, 1] < 0.2
    assert rmse(result, stars) < 10 ** (1 / 20) * rmse(first, stars)


@pytest.mark.parametrize("kind", ["camera", "shapes"])
def test_the_dark_end_of_six_decades_keeps_its_accuracy(rng, kind):
    picture = SCENES[kind](rng)
    truth = 10 ** (6 * (picture - picture.min()) / np.ptp(picture))
    dark = truth < np.quantile(truth, 0.2)
    assert rmse(denoise(truth)[dark] / truth[dark], 1) < 0.05


def test_unrelated_records_stay_in_their_ranges(rng):
    columns = {"age": rng.uniform(18, 90, 400), "income": rng.lognormal(10, 1, 400)}
    records = pd.DataFrame(columns | {"children": 1.0 * rng.poisson(1, 400)})
    result, slack = denoise(records), 1e-5 * records.max()
    assert (result.min() >= records.min() - slack).all()
    assert (result.max() <= records.max() + slack).all()


@pytest.mark.parametrize("slices", [5, 12, 30])
def test_bright_structure_in_a_stack_is_cleaned_as_well_as_slice_by_slice(rng, slices):
    truth = sensors.cells(rng, (slices, 96, 96))
    data, bright = rng.normal(3 * rng.poisson(truth / 3), 1), truth > 80
    whole, by_slice = denoise(data), np.stack([denoise(plane) for plane in data])
    assert rmse(whole[bright], truth[bright]) < rmse(by_slice[bright], truth[bright])


FADES = pytest.mark.xfail(reason="the curve takes part of the fading, so the middle is 11% worse")


@pytest.mark.parametrize(
    "kind", ["strip", "border", pytest.param("vignette", marks=FADES), "stripes"]
)
def test_a_quiet_part_does_not_turn_denoising_off(rng, kind):
    truth, middle = SCENES["camera"](rng), np.s_[64:192, 64:192]
    plain = rng.normal(truth, 15)
    radius = np.hypot(*np.indices(truth.shape) - 128)
    inside = np.pad(np.ones((192, 192), bool), 32)
    data = {
        "strip": np.where(np.arange(256)[:, None] < 30, rng.normal(20, 1, truth.shape), plain),
        "border": np.where(inside, plain, rng.normal(5, 0.5, truth.shape)),
        "vignette": plain * np.clip((170 - radius) / 60, 0.03, 1),
        "stripes": plain + rng.normal(0, 2, 256),
    }[kind]
    with_it, without = (rmse(denoise(each)[middle], truth[middle]) for each in (data, plain))
    assert with_it < 1.06 * without


@qualities
@pytest.mark.parametrize("looks", [1, 4])
@pytest.mark.parametrize("decibels", [[[0, 25], [12, 6]], [[0, 25], [25, 0]]])
def test_speckle_is_cleaned_at_every_level(rng, looks, decibels, quality):
    truth = np.kron(10 ** (np.array(decibels) / 10), np.ones((128, 128)))
    result = denoise(truth * rng.gamma(looks, 1 / looks, truth.shape), quality=quality)
    fields = (result / truth).reshape(2, 128, 2, 128)[:, 8:-8, :, 8:-8]
    np.testing.assert_allclose(fields.mean((1, 3)), 1, atol=0.06)
    assert fields.std((1, 3)).max() < 0.35 / np.sqrt(looks)


def mp_pca(data, side=5):
    """Veraart et al. (2016): each cube of voxels loses the components that look like noise."""
    sums, counts = np.zeros_like(data), np.zeros((*data.shape[:3], 1))
    for corner in np.ndindex(*(n - side + 1 for n in data.shape[:3])):
        cube = tuple(slice(start, start + side) for start in corner)
        rows = data[cube].reshape(side**3, -1)
        centred = rows - rows.mean(0)
        powers, vectors = np.linalg.eigh(centred.T @ centred / len(rows))
        ranks = np.arange(1, len(powers) + 1)
        noise = powers - powers[0] < 4 * np.sqrt(ranks / len(rows)) * powers.cumsum() / ranks
        dropped = vectors[:, : np.flatnonzero(noise)[-1] + 1]
        sums[cube] += (rows - centred @ dropped @ dropped.T).reshape(data[cube].shape)
        counts[cube] += 1
    return sums / counts


def anisotropy(series, gradients):
    design = (gradients[1:, :, None] * gradients[1:, None]).reshape(-1, 9)
    rates = -np.log(series[..., 1:].clip(1) / series[..., :1].clip(1))
    values = np.linalg.eigvalsh((rates @ np.linalg.pinv(design).T).reshape(-1, 3, 3))
    return np.sqrt(1.5 * values.var(1) / np.square(values).mean(1))


def test_diffusion_anisotropy_is_as_true_as_after_mp_pca(rng):
    truth, gradients = sensors.diffusion(rng, (20, 20, 10))
    data = np.hypot(rng.normal(truth, 8), rng.normal(0, 8, truth.shape))
    assert estimate_noise(data).series_axis == 3
    ours, theirs, true = (anisotropy(x, gradients) for x in (denoise(data), mp_pca(data), truth))
    assert rmse(ours, true) < rmse(theirs, true)


@pytest.mark.parametrize("kind", ["video", "volume", "cells"])
def test_space_and_motion_are_no_series(rng, kind):
    assert estimate_noise(rng.normal(SCENES[kind](rng), 8)).series_axis is None


@pytest.mark.parametrize("frames_last", [False, True])
def test_complex_frames_with_phase_ramps_match_their_magnitude(rng, frames_last):
    truth, slopes = scene("video", (10, 64, 64)), rng.uniform(-0.8, 0.8, (3, 10, 1, 1))
    rows, columns = np.indices((64, 64))
    signal = truth * np.exp(1j * (slopes[0] * rows + slopes[1] * columns + 4 * slopes[2]))
    data = signal + 20 * (normal(truth.shape) + 1j * normal(truth.shape, 1))
    if frames_last:
        truth, signal, data = (np.moveaxis(each, 0, -1) for each in (truth, signal, data))
    result = denoise(data)
    assert rmse(np.abs(result), truth) < rmse(denoise(np.abs(data)), truth)
    assert rmse(result, signal) < 8


@pytest.mark.parametrize("level", [15, 40, 75])
def test_a_jpeg_gets_better_wherever_its_grid_lies(rng, level):
    truth = sensors.photo(rng)
    data, moved = sensors.as_jpeg(truth, level), np.s_[3:, 5:]
    result, before = denoise(data[moved]), rmse(data[moved], truth[moved])
    assert rmse(result, truth[moved]) < 0.97 * before
    assert rmse(result, truth[moved]) < 1.005 * rmse(denoise(data)[moved], truth[moved])


def test_a_camera_s_noise_is_removed(rng):
    truth, data = sensors.camera(uniform_filter(sensors.close_up(rng), (5, 5, 1)), 20, rng)
    assert rmse(denoise(data), truth) < 0.7 * rmse(data, truth)


JUMPS = pytest.mark.xfail(reason="with few flat tiles, the evidence for correlation comes at once")


@pytest.mark.parametrize(
    "kind", ["cell_slice", *(pytest.param(k, marks=JUMPS) for k in ("grey_objects", "brick"))]
)
def test_the_model_changes_little_when_the_data_does(rng, kind):
    """From white noise to correlated noise, in small steps."""
    truth, white = SCENES[kind](rng)[:160, :160], 12 * normal((160, 160))
    blurred = 2.8 * gaussian_filter(white, 0.8)
    noises = ((1 - share) * white + share * blurred for share in np.linspace(0, 1, 41))
    levels = [estimate_noise(truth + noise).sigma[0] / noise.std() for noise in noises]
    assert np.abs(np.diff(np.log(levels))).max() < 0.25
