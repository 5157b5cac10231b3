"""FITS: extensions, scaling, compression and checksums."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from tests.batch.making import noisy, rmse, scattered, smooth

TRUTH, GAPS = smooth(40, 48), scattered(40, 48, share=0.1)
WCS = fits.Header({"CTYPE1": "RA---TAN", "CRVAL1": 266.4, "DATAMAX": 1e9})


def test_science_extensions_are_restored_and_the_rest_kept(run):
    data = noisy(TRUTH, 10, np.float32)
    rows = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1, 2])])
    images = [fits.ImageHDU(data, WCS, name) for name in ("SCI", "VAR", "SCI")]
    packed = fits.CompImageHDU(data, name="ERR")
    fits.HDUList([fits.PrimaryHDU(), *images, rows, packed]).writeto("a.fits", checksum=True)
    run("denoise a.fits -o out")
    with fits.open("out/a.fits") as file:
        assert [rmse(file[n].data, TRUTH) < 5 for n in (1, 2, 3)] == [True, False, True]
        assert (file[1].header["CRVAL1"], file[4].data["x"].tolist()) == (266.4, [1, 2])
        assert file[1].header["DATAMAX"] == pytest.approx(file[1].data.max())
        assert (file["ERR"].data == fits.getdata("a.fits", "ERR")).all()
    with fits.open("out/a.fits", disable_image_compression=True) as file:
        assert {(hdu.verify_checksum(), hdu.verify_datasum()) for hdu in file} == {(1, 1)}


@pytest.mark.parametrize("kind", [fits.PrimaryHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("scale", "zero"), [(0.01, 100.0), (1, 32768)])
@pytest.mark.parametrize("dtype", ["", "--dtype float32"])
def test_blanks_are_filled_under_the_same_scaling(run, kind, scale, zero, dtype):
    stored = np.where(GAPS, 32000, np.round((TRUTH - zero) / scale)).astype(np.int16)
    hdu = kind(stored)
    hdu.header.update(BSCALE=scale, BZERO=zero, BLANK=32000)
    hdu.writeto("a.fits")
    run(f"complete a.fits {dtype} -o out")
    assert np.abs(fits.getdata("out/a.fits") - TRUTH).max() < 4
    with fits.open("out/a.fits", do_not_scale_image_data=True) as file:
        assert type(file[-1]) is kind
        if not dtype:
            assert [file[-1].header[k] for k in ("BSCALE", "BZERO", "BLANK")] == [
                scale,
                zero,
                32000,
            ]
            assert (file[-1].data == stored)[~GAPS].all()


def test_quantised_floats_are_not_quantised_again(run):
    fits.CompImageHDU(noisy(TRUTH, 1, np.float32), tile_shape=(8, 48)).writeto("a.fits.fz")
    np.save("gaps.npy", GAPS)
    assert "became GZIP_2" in run("complete a.fits.fz --missing gaps.npy -o out")
    with fits.open("out/a.fits.fz") as file:
        assert tuple(file[1].tile_shape) == (8, 48)
        assert ((file[1].data == fits.getdata("a.fits.fz")) == ~GAPS).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-4000], "cut short"),
        (lambda whole: whole[: len(whole) // 2 + 400], "cut short"),
        (lambda whole: whole[:4000] + b"damage" + whole[4006:], "DATASUM"),
        (lambda whole: whole.replace(b"        48 ", b"4000000000 ", 1), "cut short"),
    ],
)
def test_damage_is_refused(run, damage, message):
    fits.HDUList([fits.PrimaryHDU(TRUTH), fits.ImageHDU(TRUTH)]).writeto("b.fits", checksum=True)
    Path("a.fits").write_bytes(damage(Path("b.fits").read_bytes()))
    assert message in run("denoise a.fits -o out", status=1)
