from pathlib import Path

import av
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
import zarr
from astropy.io import fits
from PIL import Image
from scipy import io, ndimage

import fastktd
from fastktd.numerics.psf import gaussian
from tests.batch.making import load_png, noisy, rmse, save_png
from tests.batch.test_clips import save_clip
from tests.tasks.test_deconvolving import scene

HOOK = np.array([[1, 0, 0, 0], [2, 0, 0, 0], [2, 1, 0, 0], [0, 2, 3, 4.0]])


def blurred(truth, psf, dtype=np.float32):
    return noisy(ndimage.convolve(truth, psf / psf.sum()), 1, dtype)


def _xarray(path, data):
    xr.Dataset({"v": (("t", "y", "x"), data)}).to_netcdf(path)


STACKS = {
    "a.npy": (np.save, np.load),
    "a.tif": (
        lambda p, d: tifffile.imwrite(p, d, imagej=True, metadata={"axes": "ZYX"}),
        tifffile.imread,
    ),
    "a.nii": (
        lambda p, d: nibabel.save(nibabel.Nifti1Image(d, np.eye(4)), p),
        lambda p: nibabel.load(p).get_fdata(),
    ),
    "a.mat": (lambda p, d: io.savemat(p, {"v": d}), lambda p: io.loadmat(p)["v"]),
    "a.fits": (fits.writeto, fits.getdata),
    "a.nc": (_xarray, lambda p: xr.load_dataset(p)["v"].values),
    "a.zarr": (
        lambda p, d: zarr.create_array(p, data=d, chunks=(6, 12, 12)),
        lambda p: zarr.open(p)[:],
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_widths_go_with_the_axes_of_each_format(name, run):
    (save, load), psf = STACKS[name], gaussian((3, 2, 2.5))
    data = blurred(200 * scene((12, 24, 28)), psf)
    save(name, data)
    run(f"deconvolve {name} --fwhm 3,2,2.5 -o out/")
    assert rmse(load(f"out/{name}"), fastktd.deconvolve(data, psf, quality="fast")) < 0.05


@pytest.mark.parametrize(
    ("name", "fwhm", "widths"),
    [
        ("a.tif", "3", (0, 3, 3)),
        ("a.npy", "3", (3, 3, 3)),
        ("a.nii", "3", (3, 3, 3)),
        ("a.nii", "3,2", (3, 2, 0)),
        ("a.mat", "3", (3, 3, 0)),
    ],
)
def test_fewer_widths_go_to_the_spatial_axes(name, fwhm, widths, run):
    (save, load), psf = STACKS[name], gaussian(widths)
    save(name, data := blurred(200 * scene((12, 24, 28)), psf))
    run(f"deconvolve {name} --fwhm {fwhm} -o out/")
    assert rmse(load(f"out/{name}"), fastktd.deconvolve(data, psf, quality="fast")) < 0.05


def test_a_psf_is_given_as_the_picture_is_displayed(run):
    truth = 255 * scene((60, 70))
    data, exif = blurred(truth, HOOK, np.uint8), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(data)).save("a.png", exif=exif)
    save_png("psf.png", np.dstack([HOOK.astype(np.uint8) * 60] * 3))
    run("deconvolve a.png --psf psf.png -o b.png")
    assert rmse(np.rot90(load_png("b.png"), -1), truth) < rmse(data, truth) / 2


def test_a_video_s_chroma_gets_a_narrower_psf(run):
    truth = 255 * np.stack([[scene((64, 80), seed)] * 5 for seed in range(3)], -1)
    psf = gaussian((0, 5, 5, 0))
    for name, frames in (("truth", truth.astype(np.uint8)), ("a", blurred(truth, psf, np.uint8))):
        save_clip(f"{name}.mkv", frames, "ffv1", sound=None)
    run("deconvolve a.mkv --fwhm 5 -o b.mkv")
    frames = []
    for name in ("truth", "a", "b"):
        with av.open(f"{name}.mkv") as file:
            frames.append(next(file.decode(video=0)).to_ndarray())
    for planes in (slice(64), slice(64, None)):
        wanted, before, after = (frame[planes] for frame in frames)
        assert rmse(after, wanted) < 0.85 * rmse(before, wanted)


def test_a_table_s_columns_are_signals(run):
    truth = 200 * np.column_stack([scene((600,), seed) for seed in (0, 1)])
    data = blurred(truth, gaussian((6, 0)))
    pd.DataFrame(data, columns=["a", "b"]).to_csv("a.csv", index=False)
    run("deconvolve a.csv --fwhm 6 -o b.csv")
    assert rmse(pd.read_csv("b.csv"), truth) < 0.9 * rmse(data, truth)


def test_the_psf_is_part_of_the_recipe_and_never_an_output(run):
    Path("in").mkdir()
    np.save("in/a.npy", blurred(200 * scene((30, 30)), HOOK))
    np.save("in/psf.npy", HOOK)
    line = "deconvolve in --psf in/psf.npy -o out/"
    run(line)
    assert not Path("out/psf.npy").exists()
    assert "already made" in run(line)
    np.save("in/psf.npy", HOOK.T)
    assert "--overwrite" in run(line, status=1)
    assert "overwrite an input" in run(
        "deconvolve in/a.npy --psf in/psf.npy -o in/psf.npy --overwrite", status=2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --psf or --fwhm"),
        ("--psf a.npy --fwhm 2", "either --psf or --fwhm"),
        ("--fwhm nan", "1 to 3 widths"),
        ("--fwhm 1,2,3,4", "1 to 3 widths"),
        ("--psf absent", "does not exist"),
        ("--psf a.npy", "sum is zero"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message, run):
    np.save("a.npy", np.zeros((8, 8)))
    assert message in run(f"deconvolve a.npy {options} -o b.npy", status=2)
