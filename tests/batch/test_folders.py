"""--stack: a folder of like pictures as one array."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from astropy.io import fits

import fastktd
from tests.batch.making import load_png, noisy, rmse, save_png, smooth, tree

LAND = noisy(smooth(48, 48, low=1000, high=3000), 150, float)
DATES = np.stack([LAND + 40 * day for day in range(6)]).astype(np.int16)


def save_date(day, data, west=1000):
    Path("dates").mkdir(exist_ok=True)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, west, 0, -30, 2000)}
    size = *data.shape, 1
    with rasterio.open(
        f"dates/d{day + 8}.tif", "w", "GTiff", *size, dtype="int16", nodata=-1, **place
    ) as file:
        file.write(data, 1)
        file.update_tags(day=day)


def load_dates(folder):
    maps = []
    for day in range(6):
        with rasterio.open(f"{folder}/d{day + 8}.tif") as file:
            assert (file.tags()["day"], file.transform.c) == (str(day), 1000)
            maps.append(file.read(1))
    return np.stack(maps)


@pytest.fixture
def clouds(run):
    clouds = np.zeros(DATES.shape, bool)
    for day in range(6):
        clouds[day, 5 * day + 2 : 5 * day + 16, 8:30] = True
        save_date(day, np.where(clouds[day], -1, DATES[day]))
    return clouds


def test_other_dates_show_what_is_under_a_cloud(run, clouds):
    run("complete dates -o apart")
    assert run("complete dates --stack -o together --preview").count("in a stack of 6") == 6
    apart, together = load_dates("apart"), load_dates("together")
    assert (together == DATES)[~clouds].all()
    assert rmse(together, DATES) < 0.75 * rmse(apart, DATES)
    assert "6 skipped" in run("complete dates --stack -o together --preview")
    save_date(5, DATES[5])  # every output depends on every input
    assert "6 failed" in run("complete dates --stack -o together", status=1)


def test_a_date_that_is_all_cloud_is_no_collar(run, clouds):
    save_date(2, np.full((48, 48), -1))
    run("complete dates --stack -o out")
    assert rmse(load_dates("out")[2], DATES[2]) < 100


@pytest.mark.parametrize(("side", "west", "trait"), [(40, 1000, "shape"), (48, 1030, "grid")])
def test_unlike_files_are_refused(run, clouds, side, west, trait):
    save_date(3, DATES[3, :side, :side], west)
    assert f"d11.tif: its {trait}" in run("complete dates --stack -o out", status=1)
    assert not tree("out")


@pytest.mark.parametrize("mask", ["masks", "all.npy"])
def test_frames_are_taken_in_natural_order_with_their_masks(run, mask):
    frames = noisy(smooth(12, 24, 24, 3), 3)
    gaps = np.random.default_rng(0).random((12, 24, 24)) < 0.2
    np.save("all.npy", gaps)
    for number, frame in enumerate(frames):
        save_png(f"in/f{number}.png", frame)
        save_png(f"masks/f{number}.png", gaps[number].astype(np.uint8))
    run(f"complete in --stack --missing {mask} -o out")
    result = np.stack([load_png(f"out/f{number}.png") for number in range(12)])
    np.testing.assert_array_equal(result, fastktd.complete(frames, missing=gaps, quality="fast"))


def test_fits_frames_keep_their_headers(run):
    Path("in").mkdir()
    for number, frame in enumerate(noisy(smooth(5, 32, 32), 10, np.float32)):
        fits.writeto(f"in/{number}.fits", frame, fits.Header({"FRAME": number}))
    run("denoise in --stack -o out")
    data, header = fits.getdata("out/3.fits", header=True)
    assert header["FRAME"] == 3
    assert rmse(data, smooth(5, 32, 32)[3]) < 5
