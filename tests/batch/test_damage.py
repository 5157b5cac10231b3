"""A damaged picture is refused, and one that is only awkward is read."""

import struct
from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image, PngImagePlugin

from tests.batch.making import noisy, rmse, smooth

PICTURE = noisy(smooth(160, 200, 3))
DAMAGE = {
    "second half zeros": lambda file, half: file[:half].ljust(len(file), b"\0"),
    "zeros up to its end marker": lambda file, half: (
        file[:half].ljust(len(file) - 2, b"\0") + file[-2:]
    ),
    "a block of zeros": lambda file, half: file[:half] + bytes(4096) + file[half + 4096 :],
}


def assert_refused(run, name, cause="damaged"):
    assert cause in run(f"denoise {name} -o out", status=1)
    assert not Path("out", name).exists()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_zeroed_jpeg_is_refused(run, damage, settings):
    Image.fromarray(PICTURE).save("in.jpg", quality=95, **settings)
    file = Path("in.jpg").read_bytes()
    Path("in.jpg").write_bytes(DAMAGE[damage](file, len(file) // 2))
    assert_refused(run, "in.jpg")


@pytest.mark.parametrize("side", [240, 4000])
def test_a_jpeg_whose_header_claims_more_than_it_holds_is_refused(run, side):
    Image.fromarray(PICTURE).save("in.jpg")
    file = Path("in.jpg").read_bytes()
    Path("in.jpg").write_bytes(
        file.replace(struct.pack(">HH", 160, 200), struct.pack(">HH", side, side), 1)
    )
    assert_refused(run, "in.jpg")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("settings", [{}, {"metadata": None}, {"imagej": True}, {"ome": True}])
def test_a_tiff_stack_whose_second_half_is_zeros_is_refused(run, settings, compression):
    tifffile.imwrite("in.tif", noisy(smooth(10, 40, 48)), compression=compression, **settings)
    file = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(DAMAGE["second half zeros"](file, len(file) // 2))
    assert_refused(run, "in.tif")


def test_a_jpeg_with_padding_is_read(run):
    Image.fromarray(PICTURE).save("in.jpg")
    Path("padded.jpg").write_bytes(
        Path("in.jpg").read_bytes()[:-2] + bytes(9) + b"\xff\xd9" + bytes(999)
    )
    run("enhance padded.jpg --gain 0 -o out.png")
    np.testing.assert_array_equal(Image.open("out.png"), Image.open("in.jpg"))


@pytest.mark.parametrize("kept", [6, 9, 12, 15, 20, 30])
@pytest.mark.parametrize("target", ["out.jpg", "out.png"])
def test_a_jpeg_with_cut_exif_is_read(run, kept, target):
    tags = Image.Exif()
    tags.update({271: "A maker", 274: 1})
    Image.fromarray(PICTURE[:32, :40]).save(
        "in.jpg", exif=tags.tobytes()[:kept], quality=98, subsampling=0
    )
    run(f"enhance in.jpg --gain 0 -o {target}")
    assert rmse(Image.open(target), PICTURE[:32, :40]) < 4


@pytest.mark.parametrize(("megabytes", "status"), [(2, 0), (65, 1)])
def test_a_png_may_hold_much_text_up_to_a_limit(run, megabytes, status):
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", "word" * (megabytes << 18), zip=True)
    Image.fromarray(PICTURE[:32, :40]).save("in.png", pnginfo=text)
    output = run("denoise in.png -o out.png", status=status)
    assert "over 64 MB" in output if status else text.chunks[0][1] in Path("out.png").read_bytes()


CHECKSUMMED = {
    "in.png": lambda name: Image.fromarray(PICTURE).save(name),
    "in.npz": lambda name: np.savez(name, PICTURE),
    "in.mat": lambda name: scipy.io.savemat(name, {"a": PICTURE}, do_compression=True),
    "in.nii.gz": lambda name: nibabel.Nifti1Image(PICTURE, np.eye(4)).to_filename(name),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", CHECKSUMMED)
def test_a_file_that_fails_its_checksum_is_refused(run, name, damage):
    CHECKSUMMED[name](name)
    file = Path(name).read_bytes()
    Path(name).write_bytes(DAMAGE[damage](file, len(file) // 2))
    assert_refused(run, name, "failed")
