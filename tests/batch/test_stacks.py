"""TIFF stacks, maps, volumes and files of several arrays, through the command."""

import zipfile
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import fastktd
from tests.batch.making import noisy, rmse, save_png, scattered, smooth

STACKS = {
    "plain": ((3, 24, 28), None, {"metadata": {"axes": "ZYX"}, "photometric": "minisblack"}),
    "ImageJ": (
        (2, 5, 2, 16, 20),
        2,
        {"imagej": True, "metadata": {"axes": "TZCYX", "spacing": 0.5, "unit": "um"}},
    ),
    "OME": (
        (2, 3, 24, 28),
        0,
        {
            "ome": True,
            "photometric": "minisblack",
            "compression": "zlib",
            "metadata": {"axes": "CZYX", "PhysicalSizeX": 0.25},
        },
    ),
}


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_keeps_its_axes_and_calibration(run, kind, dtype):
    shape, channel_axis, settings = STACKS[kind]
    stack = noisy(smooth(*shape), dtype=np.uint16)
    tifffile.imwrite("in.tif", stack, resolution=(4, 2), **settings)
    line = run(f"denoise in.tif -o out.tif --dtype {dtype}").splitlines()[-1]  # after any compiling
    assert line.split("; ")[1:] == ["white noise"]  # nothing else to remark on
    expected = fastktd.denoise(stack, channel_axis=channel_axis, dtype=dtype, quality="fast")
    with tifffile.TiffFile("in.tif") as before, tifffile.TiffFile("out.tif") as after:
        old, new = before.series[0], after.series[0]
        np.testing.assert_array_equal(new.asarray(), expected, strict=True)
        assert (new.axes, new.kind, new.keyframe.resolution) == (old.axes, old.kind, (4, 2))
        ome_type = "float" if dtype == "float32" else dtype
        assert new.keyframe.description == old.keyframe.description.replace("uint16", ome_type)


def test_one_picture_masks_every_plane_of_a_stack(run):
    truth, gaps = smooth(2, 3, 24, 28).astype(np.uint16), scattered(24, 28)
    tifffile.imwrite("in.tif", truth * ~gaps, imagej=True, metadata={"axes": "ZCYX"})
    Image.fromarray(gaps).save("mask.png")
    run("complete in.tif --missing mask.png -o out.tif")
    assert rmse(tifffile.imread("out.tif"), truth) < 4


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_scaled_nifti_keeps_its_voxels_and_header(run, name, kind):
    truth, gaps = smooth(16, 18, 12, 2).astype(np.int16), scattered(16, 18, 12)
    affine = np.array([[0, -1.5, 0, 10], [2, 0, 0, -7], [0, 0, 3, 4], [0, 0, 0, 1]])
    image = kind(truth * ~gaps[..., None], affine)
    image.header.set_slope_inter(2, -1024)
    image.header["descrip"] = b"a scan"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept"))
    image.to_filename(name)
    kind(gaps.astype(np.uint8), affine).to_filename("mask.nii")
    run(f"complete {name} --missing mask.nii -o masked")
    run(f"complete {name} --nodata -1024 -o valued")
    before = nibabel.load(name)
    for after in map(nibabel.load, [f"masked/{name}", f"valued/{name}"]):
        assert after.header.binaryblock == before.header.binaryblock
        assert after.header.extensions == before.header.extensions
        np.testing.assert_array_equal(after.get_fdata()[~gaps], before.get_fdata()[~gaps])
        assert rmse(after.get_fdata(), 2 * truth - 1024) < 8


def test_sigma_is_in_the_units_that_nifti_scaling_gives(run):
    stored = noisy(smooth(16, 18, 12), 10, np.int16)
    image = nibabel.Nifti1Image(stored, np.eye(4))
    image.header.set_slope_inter(2, -1024)
    image.to_filename("in.nii")
    assert "noise sigma 20" in run("denoise in.nii --sigma 20 -o out.npy")
    expected = fastktd.denoise(stored, 10, quality="fast")
    np.testing.assert_array_equal(np.load("out.npy"), 2 * expected - 1024)


def save_mat_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file.create_dataset(name, data=array.T, compression="gzip")
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def load_mat_73(path):
    assert Path(path).read_bytes().startswith(b"MATLAB 7.3")
    with h5py.File(path) as file:
        return {name: file[name][...].T for name in file}


CONTAINERS = {
    "v5": ("in.mat", scipy.io.savemat, scipy.io.loadmat),
    "v7": ("in.mat", lambda p, v: scipy.io.savemat(p, v, do_compression=True), scipy.io.loadmat),
    "v7.3": ("in.mat", save_mat_73, load_mat_73),
    "npz": ("in.npz", lambda p, v: np.savez_compressed(p, **v), lambda p: dict(np.load(p))),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kind", CONTAINERS)
def test_of_several_arrays_one_is_chosen_and_the_rest_copied(run, kind, dtype):
    name, save, load = CONTAINERS[kind]
    cube, gaps = smooth(12, 16, 8), scattered(12, 16, 8)
    variables = {"a": np.eye(3), "cube": np.where(gaps, np.nan, cube), "z": np.ones((2, 5))}
    save(name, variables)
    asked = run(f"complete {name} -o out", status=1)
    assert "--variable: a (3x3" in asked
    assert "cube (12x16x8" in asked
    assert "'b'" in run(f"complete {name} --variable b -o out", status=1)
    run(f"complete {name} --variable cube --dtype {dtype} -o out")
    result = load(f"out/{name}")
    np.testing.assert_array_equal(result["cube"][~gaps], cube[~gaps].astype(dtype), strict=True)
    assert rmse(result["cube"], cube) < 5
    for other in "az":
        np.testing.assert_array_equal(result[other], variables[other])


def test_a_picture_masks_matlab_video(run):
    truth, gaps = smooth(20, 24, 3, 6).astype(np.uint8), scattered(20, 24)
    scipy.io.savemat("in.mat", {"v": truth * ~gaps[..., None, None], "info": {"fps": 25}})
    save_png("mask.png", gaps.astype(np.uint8))
    run("complete in.mat --missing mask.png -o out.mat")
    result = scipy.io.loadmat("out.mat", simplify_cells=True)
    assert rmse(result["v"], truth) < 5
    assert result["info"] == {"fps": 25}


def test_a_mat_file_with_no_array_names_the_cause(run):
    scipy.io.savemat("in.mat", {"s": {"name": "text"}})
    assert "struct" in run("denoise in.mat -o out.mat", status=1)


def test_a_pickled_member_of_an_archive_is_copied_unread(run):
    np.savez("in.npz", data=noisy(smooth(20, 20)), extra=np.array([{}, []], object))
    run("denoise in.npz -o out.npz")
    with zipfile.ZipFile("in.npz") as before, zipfile.ZipFile("out.npz") as after:
        assert after.read("extra.npy") == before.read("extra.npy")
        assert after.read("data.npy") != before.read("data.npy")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((20, 24), "?"),
        ((20, 24, 1), "u1"),
        ((3, 20, 24), "f4"),
        ((20, 24, 2), "i2"),
        ((6, 9, 8, 3), "f8"),
    ],
)
def test_an_array_goes_to_tiff_and_back(run, shape, dtype):
    array = (smooth(*shape) > 120 if dtype == "?" else smooth(*shape)).astype(dtype)
    np.save("in.npy", array)
    run("enhance in.npy --gain 0 -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    run("enhance out.tif --gain 0 -o back.npy")
    np.testing.assert_array_equal(np.load("back.npy"), array, strict=True)


def test_the_library_options_reach_the_library(run):
    table = np.where(scattered(6, 60, 5), -1, smooth(6, 60, 5)).astype(">f4", order="F")
    np.save("in.npy", table)
    run("complete in.npy --nodata -1 --unordered-axes 0 --channel-axis 2 --method lowrank -o o.npy")
    keywords = {"nodata": -1, "unordered_axes": 0, "channel_axis": 2, "method": "lowrank"}
    result = np.load("o.npy")
    np.testing.assert_array_equal(result, fastktd.complete(table, quality="fast", **keywords))
    assert (result.dtype, np.isfortran(result)) == (table.dtype, True)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_stack_written_frame_by_frame_is_one_stack(run, dtype):
    stack = noisy(smooth(5, 24, 28))
    for frame in stack:
        tifffile.imwrite("in.tif", frame, append=True)
    run(f"denoise in.tif --dtype {dtype} -o out.tif")
    expected = fastktd.denoise(stack, dtype=dtype, quality="fast")
    np.testing.assert_array_equal(tifffile.imread("out.tif", key=range(5)), expected)


def test_a_nifti_mask_must_lie_as_the_volume_does(run):
    affine, gaps = np.diag([-2.0, 2, 2, 1]), scattered(16, 18, 12, 1).astype(np.uint8)
    nibabel.Nifti1Image(smooth(16, 18, 12), affine).to_filename("in.nii")
    mask = nibabel.Nifti1Image(gaps, affine)
    mask.to_filename("same.nii")
    nibabel.as_closest_canonical(mask).to_filename("mirrored.nii")
    run("complete in.nii --missing same.nii -o a.nii")
    assert "run RAS" in run("complete in.nii --missing mirrored.nii -o b.nii", status=1)


def test_an_integer_dtype_holds_the_real_values_of_a_scaled_nifti(run):
    truth = smooth(16, 18, 12).round()
    nibabel.Nifti1Image(truth, np.eye(4), dtype=np.int16).to_filename("in.nii")
    run("enhance in.nii --gain 0 --dtype uint8 -o out.nii")
    np.testing.assert_array_equal(nibabel.load("out.nii").get_fdata(), truth)
    run("enhance in.nii --gain 0 --dtype int16 -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), truth.astype(np.int16), strict=True)


def test_a_mat_file_of_text_says_how_to_save_it(run):
    np.savetxt("in.mat", smooth(8, 8), header="Created by Octave")
    assert "save it with -v7" in run("denoise in.mat -o out.mat", status=1)


def test_floats_with_no_marks_say_how_to_mark_gaps(run):
    np.save("in.npy", np.where(scattered(24, 28), -9999, smooth(24, 28)))
    assert "--nodata VALUE" in run("complete in.npy -o a.npy")
    assert "--nodata VALUE" not in run("complete in.npy --nodata -9999 -o b.npy")


def test_a_dtype_that_nifti_lacks_is_refused_before_the_work(run, monkeypatch):
    monkeypatch.setattr("fastktd.batch.files.restore", None)
    nibabel.Nifti1Image(smooth(16, 18, 12), np.eye(4)).to_filename("in.nii")
    assert "cannot hold float16" in run("denoise in.nii --dtype float16 -o out.nii", status=1)


@pytest.mark.parametrize(("options", "opaque"), [("", 255), ("--dtype float32", 1)])
def test_alpha_before_another_extra_sample_is_kept_in_its_place(run, options, opaque):
    samples = noisy(smooth(24, 28, 5), 10, np.uint8)
    tifffile.imwrite("in.tif", samples, photometric="rgb", extrasamples=[2, 0])
    run(f"denoise in.tif {options} -o out.tif")
    result = tifffile.imread("out.tif")
    np.testing.assert_allclose(result[..., 3] / opaque, samples[..., 3] / 255, rtol=1e-6)
    assert rmse(result[..., 4], smooth(24, 28, 5)[..., 4]) < 7
