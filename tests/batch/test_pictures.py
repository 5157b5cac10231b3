"""PNG and JPEG, and masks for them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import fastktd
from tests.batch.making import load_png, noisy, png_by_hand, rmse, save_png, scattered, smooth

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
TRUTH = smooth(32, 40, 3).round().astype(np.uint8)
GAPS = scattered(32, 40)


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({0x0112: orientation, 0x010F: "A maker"})
    return tags


def test_16_bit_colour_keeps_its_depth(run):
    picture = noisy(smooth(32, 40, 3, low=1000, high=1200), 10, np.uint16)
    save_png("in.png", picture)
    assert "noise sigma" in run("denoise in.png -o out.png")
    result = load_png("out.png")
    assert result.dtype == np.uint16
    np.testing.assert_array_equal(result, fastktd.denoise(picture, quality="fast"))
    assert rmse(result, smooth(32, 40, 3, low=1000, high=1200)) < 8


@pytest.mark.parametrize("kind", ["palette", "palette with tRNS", "grey with tRNS", "1-bit"])
def test_unusual_png_keeps_its_observed_pixels(run, kind):
    picture = Image.fromarray(TRUTH)
    picture = picture.quantize(16) if "palette" in kind else picture.convert("L")
    picture = picture.convert("1") if kind == "1-bit" else picture
    picture.save("in.png", **({"transparency": picture.getpixel((3, 3))} if "tRNS" in kind else {}))
    np.save("gaps.npy", GAPS)
    run("complete in.png --missing gaps.npy -o out.png")
    before, after = Image.open("in.png"), Image.open("out.png")
    assert (after.mode == "1") == (kind == "1-bit")
    before, after = np.asarray(before.convert("RGBA")), np.asarray(after.convert("RGBA"))
    np.testing.assert_array_equal(after[~GAPS], before[~GAPS])
    np.testing.assert_array_equal(after[..., 3], before[..., 3])


def test_interlaced_png(run):
    grey = TRUTH[..., 0]
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in grey[y::dy, x::dx]]
    png_by_hand("in.png", 40, 32, b"".join(b"\0" + row.tobytes() for row in rows), interlaced=True)
    np.save("gaps.npy", GAPS)
    run("complete in.png --missing gaps.npy -o out.png")
    np.testing.assert_array_equal(load_png("out.png")[~GAPS], grey[~GAPS])


def test_png_metadata_is_kept(run):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("Title", "Café")
    metadata = {"pnginfo": text, "icc_profile": ICC, "dpi": (300, 150), "exif": exif()}
    Image.fromarray(noisy(TRUTH)).save("in.png", **metadata)
    run("denoise in.png -o out.png")
    assert Image.open("out.png").info == Image.open("in.png").info


def test_animated_png_is_refused(run):
    frames = [Image.fromarray(noisy(TRUTH, seed=seed)) for seed in range(2)]
    frames[0].save("in.png", save_all=True, append_images=frames[1:])
    assert "animated" in run("denoise in.png -o out.png", status=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_drawn_upright_fits_a_turned_jpeg(run, orientation):
    stored = TRUTH.copy()
    stored[4:12, 6:18] = 0
    metadata = {"exif": exif(orientation), "icc_profile": ICC, "comment": b"note"}
    Image.fromarray(stored).save("in.jpg", quality=100, subsampling=0, **metadata)
    shown = np.asarray(ImageOps.exif_transpose(Image.open("in.jpg")))
    save_png("mask.png", (shown.max(2) < 20).astype(np.uint8))
    assert "quality 100" in run("complete in.jpg --missing mask.png -o out.jpg")
    result = Image.open("out.jpg")
    assert rmse(result, TRUTH) < 8
    for key in ("exif", "icc_profile", "comment"):
        assert result.info[key] == Image.open("in.jpg").info[key]

    run("complete in.jpg --missing mask.png -o out.png")
    converted = Image.open("out.png")
    assert rmse(converted, np.asarray(ImageOps.exif_transpose(result))) < 2
    assert dict(converted.getexif()) == dict(exif())
    assert converted.info["icc_profile"] == ICC


@pytest.mark.parametrize(("given", "written"), [(60, 95), (97, 97)])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_quality_is_high_and_no_lower_than_it_was(run, mode, given, written):
    Image.fromarray(noisy(TRUTH)).convert(mode).save("in.jpg", quality=given)
    assert f"JPEG at quality {written}" in run("enhance in.jpg --gain 0 -o out.jpg")
    before, after = Image.open("in.jpg"), Image.open("out.jpg")
    assert after.mode == mode
    assert rmse(after, np.asarray(before)) < 4
    assert np.less_equal(after.quantization[0], before.quantization[0]).all()


def _layer(colour):
    layer = np.zeros((32, 40, 4), np.uint8)
    layer[GAPS] = colour
    return layer


MASKS = {
    "1-bit": GAPS,
    "0/1": GAPS.astype(np.uint8),
    "0/255": GAPS * np.uint8(255),
    "16-bit": GAPS * np.uint16(65535),
    "RGB": GAPS[..., None] * np.uint8([255, 255, 255]),
    "red": GAPS[..., None] * np.uint8([255, 0, 0]),
    "opaque RGBA": _layer(255) | np.uint8([0, 0, 0, 255]),
    "white on a layer": _layer(255),
    "black on a layer": _layer([0, 0, 0, 255]),
    "two pens on a layer": np.vstack([_layer([0, 0, 0, 255])[:9], _layer([255, 0, 0, 255])[9:]]),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_same_result(run, kind):
    save_png("in.png", TRUTH * ~GAPS[..., None])
    Image.fromarray(MASKS[kind]).save("mask.png")
    assert f"filled {100 * GAPS.mean():.3g}%" in run(
        "complete in.png --missing mask.png -o out.png"
    )
    expected = fastktd.complete(TRUTH, missing=GAPS, quality="fast")
    np.testing.assert_array_equal(load_png("out.png"), expected)


def test_observed_and_ignore(run):
    ignored = np.zeros_like(GAPS)
    ignored[:, :10] = True
    save_png("in.png", TRUTH * ~GAPS[..., None])
    np.savez("masks.npz", seen=~GAPS, land=ignored)
    run("complete in.png --observed masks.npz:seen --ignore masks.npz:land -o out.png")
    result = load_png("out.png")
    assert not result[GAPS & ignored].any()
    assert rmse(result[~ignored], TRUTH[~ignored]) < 4
    assert "masks.npz:NAME" in run("complete in.png --observed masks.npz -o b.png", status=1)


def test_empty_full_and_misfit_masks_are_reported(run):
    save_png("in.png", TRUTH)
    for name, mask in {"empty": GAPS & False, "full": GAPS | True, "turned": GAPS.T}.items():
        Image.fromarray(mask).save(f"{name}.png")
    assert "mask is empty" in run("complete in.png --missing empty.png -o a.png")
    np.testing.assert_array_equal(load_png("a.png"), TRUTH)
    assert "mask is full" in run("complete in.png --missing full.png -o b.png", status=1)
    assert "(40, 32)" in run("complete in.png --missing turned.png -o b.png", status=1)
    assert not Path("b.png").exists()


def test_alpha_is_carried_through_and_not_denoised(run):
    picture = noisy(smooth(32, 40, 4))
    save_png("in.png", picture)
    run("denoise in.png -o out.png")
    result = load_png("out.png")
    np.testing.assert_array_equal(result[..., 3], picture[..., 3])
    np.testing.assert_array_equal(
        result[..., :3], fastktd.denoise(picture[..., :3], quality="fast")
    )


def test_alpha_is_the_mask_on_request(run):
    save_png("in.png", np.dstack([TRUTH, np.full_like(GAPS, 255, np.uint8)]) * ~GAPS[..., None])
    run("complete in.png --missing alpha -o out.png")
    result = load_png("out.png")
    assert (result[..., 3] == 255).all()
    assert rmse(result[..., :3], TRUTH) < 4
    save_png("solid.png", TRUTH)
    assert "no alpha" in run("complete solid.png --missing alpha -o b.png", status=1)


def test_integers_with_no_marks_say_how_to_mark_gaps(run):
    save_png("in.png", TRUTH)
    assert "--missing MASK" in run("complete in.png -o out.png", status=1)
    assert not Path("out.png").exists()


@pytest.mark.parametrize(
    ("picture", "rest", "cause"),
    [
        (TRUTH * np.uint16(257), "-o out/a.jpg", "JPEG cannot hold uint16"),
        (np.dstack([TRUTH, TRUTH[..., 0]]), "-o out/a.jpg", "JPEG cannot hold alpha"),
        (TRUTH, "--dtype float32 -o out/a.png", "PNG cannot hold float32"),
        (TRUTH, "-o out/a.mp4", "PNG cannot be written as video"),
    ],
)
def test_a_format_that_cannot_hold_the_result_writes_nothing(run, picture, rest, cause):
    save_png("in.png", picture)
    assert cause in run(f"denoise in.png {rest}", status=1)
    assert not Path("out").exists()


def test_format_and_dtype_together(run):
    picture = noisy(smooth(32, 40, 4))
    save_png("in.png", picture)
    run("denoise in.png --format tiff --dtype float32 -o out")
    result = tifffile.imread("out/in.tif")
    expected = fastktd.denoise(picture[..., :3], dtype="float32", quality="fast")
    np.testing.assert_array_equal(result[..., :3], expected)
    np.testing.assert_allclose(result[..., 3], picture[..., 3] / 255, rtol=1e-6)


def test_a_white_is_zero_tiff_looks_the_same_as_png(run):
    tifffile.imwrite("in.tif", TRUTH[..., 0], photometric="miniswhite")
    run("enhance in.tif --gain 0 -o out.png")
    np.testing.assert_array_equal(load_png("out.png"), Image.open("in.tif"))


def test_lossless_changes_only_lossy_formats(run):
    Image.fromarray(TRUTH).save("a.jpeg")
    np.save("b.npy", TRUTH)
    run("denoise a.jpeg b.npy --format lossless -o out")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["a.png", "b.npy"]


@pytest.mark.parametrize("verb", ["denoise", "enhance"])
def test_the_colour_under_transparent_pixels_has_no_effect(run, verb):
    alpha = np.zeros((32, 40, 1), np.uint8)
    alpha[4:28, 6:34] = 255
    for hidden in (0, 255):
        save_png(f"in/{hidden}.png", np.dstack([np.where(alpha, noisy(TRUTH), hidden), alpha]))
    run(f"{verb} in -o out")
    black, white = load_png("out/0.png"), load_png("out/255.png")
    np.testing.assert_array_equal(black[4:28, 6:34], white[4:28, 6:34])


def test_the_fourth_sample_of_an_untagged_rgb_tiff_is_alpha(run):
    picture = noisy(smooth(32, 40, 4))
    tifffile.imwrite("in.tif", picture, photometric="rgb", byteorder="<")
    extra_samples, private = b"\x52\x01\x03\x00", b"\xe8\xfd\x03\x00"
    Path("in.tif").write_bytes(Path("in.tif").read_bytes().replace(extra_samples, private, 1))
    run("denoise in.tif -o out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif")[..., 3], picture[..., 3])
    run("denoise in.tif --dtype uint16 -o wide.tif")
    np.testing.assert_array_equal(tifffile.imread("wide.tif")[..., 3] / 257, picture[..., 3])


def test_premultiplied_colours_look_the_same_as_png(run):
    picture = np.dstack([TRUTH // 3, np.full((32, 40), 85, np.uint8)])
    tifffile.imwrite("in.tif", picture, photometric="rgb", extrasamples=["assocalpha"])
    run("enhance in.tif --gain 0 -o out.png")
    np.testing.assert_array_equal(load_png("out.png"), Image.open("in.tif"))


def test_what_is_appended_to_a_jpeg_is_reported(run):
    picture = Image.fromarray(TRUTH)
    picture.save("plain.jpg", comment=b"a thumbnail ends in \xff\xd9 too", progressive=True)
    picture.save("pair.jpg", "MPO", save_all=True, append_images=[picture])
    Path("motion.jpg").write_bytes(Path("plain.jpg").read_bytes() + b"\0\0\0\x18ftypmp42")
    for name in ("plain", "pair", "motion"):
        assert ("left out" in run(f"denoise {name}.jpg -o out")) == (name != "plain")


def test_a_mask_drawn_black_on_white_gets_a_hint(run):
    save_png("in.png", TRUTH)
    Image.fromarray(~GAPS).save("mask.png")
    assert "use --observed" in run("complete in.png --missing mask.png -o a.png")
    assert "inverted" not in run("complete in.png --observed mask.png -o b.png")


@pytest.mark.parametrize("name", ["cut.npz", "cut.mat", "cut.nii", "words.npy", "store"])
def test_a_bad_mask_is_blamed_and_not_the_input(run, name):
    save_png("in.png", TRUTH)
    np.save("words.npy", ["a", "b"])
    Path("store").mkdir()
    for path in ("cut.npz", "cut.mat", "cut.nii", "store/zarr.json"):
        Path(path).write_text("x")
    assert f"the mask {name}: " in run(f"complete in.png --missing {name} -o out.png", status=1)


def test_the_preview_of_a_white_is_zero_tiff_is_no_negative(run):
    tifffile.imwrite("in.tif", TRUTH[..., 0], photometric="miniswhite")
    run("enhance in.tif --gain 0 --preview -o out.tif")
    run("enhance in.tif --gain 0 -o same.png")
    run("enhance same.png --gain 0 --preview -o out.png")
    assert rmse(load_png("out.tif.preview.png"), load_png("out.png.preview.png")) < 1
