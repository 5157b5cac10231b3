"""Files that say that their numbers are classes, in patches too small to show it."""

import nibabel
import numpy as np
import pytest
import rasterio

from tests.batch.test_maps import save_map

CODES = np.array([10, 20, 50, 90], "u1")
CLASSES = CODES[np.random.default_rng(0).integers(4, size=(1, 24, 24))].repeat(2, 1).repeat(2, 2)
HOLED = CLASSES * (np.random.default_rng(1).random(CLASSES.shape) > 0.2)
COLOURS = {int(code): (int(code), 200 - int(code), 7, 255) for code in CODES}


def geotiff():
    save_map("in.tif", HOLED, nodata=0, photometric="palette")
    with rasterio.open("in.tif", "r+") as raster:
        raster.write_colormap(1, COLOURS)

    def read(path):
        with rasterio.open(path) as raster:
            assert COLOURS.items() <= raster.colormap(1).items()
            return raster.read()

    return "tif", read


def nifti():
    image = nibabel.Nifti1Image(HOLED, np.eye(4))
    image.header.set_intent("label")
    nibabel.save(image, "in.nii")
    return "nii", lambda path: np.asarray(nibabel.load(path).dataobj)


@pytest.mark.parametrize("make", [geotiff, nifti])
def test_only_its_own_codes_are_filled_in_and_nothing_is_denoised(run, make):
    suffix, read = make()
    run(f"complete in.{suffix} --nodata 0 -o filled.{suffix}")
    filled = read(f"filled.{suffix}")
    assert np.isin(filled, CODES).all()
    assert (filled == CLASSES).mean() > 0.88
    run(f"denoise in.{suffix} -o clean.{suffix}")
    assert (read(f"clean.{suffix}") == HOLED).all()


@pytest.mark.parametrize("words", ["enhance", "denoise --sigma 5", "complete --method ktd"])
def test_what_would_invent_codes_is_refused(run, words):
    geotiff()
    assert "map of classes" in run(f"{words} in.tif -o out.tif", status=1)
