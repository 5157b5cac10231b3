"""The command's options for noise, and what it says of the noise."""

import json
import os
from pathlib import Path

import nibabel
import numpy as np
import zarr

import fastktd
from tests.batch.making import noisy, rmse, smooth
from tools import sensors

TRUTH = smooth(160, 200)
LEVELS = 5 * sensors.coil_gain(TRUTH.shape, np.random.default_rng(0))
UNEVEN = noisy(TRUTH, LEVELS, np.float32)


def fast(data, *sigma, **keywords):
    return fastktd.denoise(data, *sigma, quality="fast", **keywords)


def test_the_line_and_the_report_name_the_kind_of_noise(run):
    np.save("uneven.npy", UNEVEN)
    np.save("white.npy", noisy(TRUTH, 10, np.float32))
    printed = run("denoise uneven.npy white.npy -o out --report log")
    assert "varies with position" in printed
    assert "white noise" in printed
    rows = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert {row["findings"]["noise"] for row in rows} == {"varies with position", "white noise"}


def test_strength_and_rician_are_passed_on(run):
    np.save("in.npy", UNEVEN)
    run("denoise in.npy -o out.npy --sigma auto --strength 1.5 --rician")
    np.testing.assert_array_equal(np.load("out.npy"), fast(UNEVEN, strength=1.5, rician=True))


def test_complete_measures_the_noise(run):
    np.save("in.npy", np.where(np.eye(160, 200), np.nan, UNEVEN))
    assert "varies with position" in run("complete in.npy -o out.npy --sigma auto")
    assert rmse(np.load("out.npy"), TRUTH) < 0.5 * rmse(UNEVEN, TRUTH)


def test_a_map_comes_from_a_file_and_a_changed_one_is_noticed(run):
    np.save("in.npy", UNEVEN)
    np.save("map.npy", LEVELS)
    run("denoise in.npy -o out.npy --sigma map.npy")
    np.testing.assert_array_equal(np.load("out.npy"), fast(UNEVEN, LEVELS))
    np.save("map.npy", 2 * LEVELS)
    os.utime("map.npy", (1, 1))
    run("denoise in.npy -o out.npy --sigma map.npy --overwrite")
    np.testing.assert_array_equal(np.load("out.npy"), fast(UNEVEN, 2 * LEVELS))
    np.save("small.npy", LEVELS[1:])
    assert "--sigma" in run("denoise in.npy -o other.npy --sigma small.npy", status=1)


def test_a_volume_s_map_serves_a_series_whose_axis_is_found(run):
    truth = sensors.diffusion(np.random.default_rng(0), (24, 24, 8))[0]
    data = noisy(truth, 8, np.float32)
    nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), "in.nii")
    nibabel.save(nibabel.Nifti1Image(np.full((24, 24, 8), 8, np.float32), np.eye(4)), "map.nii")
    assert "axis 3 is a series" in run("denoise in.nii -o out.nii")
    assert "series" not in run("denoise in.nii -o plain.nii --channel-axis none")
    run("denoise in.nii -o mapped.nii --sigma map.nii --channel-axis 3")
    for name in ("out.nii", "mapped.nii"):
        assert rmse(nibabel.load(name).get_fdata(), truth) < 4


def test_a_store_s_blocks_get_their_part_of_the_map(run, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", 100 * 100)
    zarr.create_array("in.zarr", data=UNEVEN, chunks=(40, 40))
    np.save("map.npy", LEVELS)
    for name, sigma in (("measured", "auto"), ("given", "map.npy")):
        run(f"denoise in.zarr -o {name}.zarr --sigma {sigma} --threads 1")
        whole = fast(UNEVEN, sigma if sigma == "auto" else LEVELS)
        assert rmse(zarr.open(f"{name}.zarr")[:], TRUTH) < 1.03 * rmse(whole, TRUTH)
