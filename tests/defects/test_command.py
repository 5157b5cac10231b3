"""`--despike`, `--destripe` and what a file's line says of them."""

import numpy as np
import pytest
import zarr

from tests.defects.damage import noisy, rmse, scene


def _saved(name, data):
    np.save(name, data) if name.endswith(".npy") else zarr.create_array(
        name, data=data, chunks=(48, 48)
    )


def _loaded(name):
    return np.load(name) if name.endswith(".npy") else zarr.open_array(name)[...]


@pytest.mark.parametrize("suffix", ["npy", "zarr"])
@pytest.mark.parametrize("verb", ["denoise", "complete"])
def test_the_line_counts_spikes_and_names_the_option(run, verb, suffix):
    data = noisy(scene())
    data[10::30, 15::30] += 1
    _saved(f"in.{suffix}", data)
    assert "kept 9 likely spikes (see --despike)" in run(f"{verb} in.{suffix} -o kept.{suffix}")
    assert _loaded(f"kept.{suffix}").max() > 1.2
    assert "replaced 9 spikes" in run(f"{verb} in.{suffix} --despike -o gone.{suffix}")
    assert _loaded(f"gone.{suffix}").max() < 1
    assert "spike" not in run(f"{verb} in.{suffix} --no-despike -o unseen.{suffix}")


@pytest.mark.parametrize("suffix", ["npy", "zarr"])
def test_whole_numbers_need_no_mask_to_lose_their_spikes(run, suffix):
    data = np.uint16(1000 * noisy(scene()))
    data[40, 50] = 60_000
    _saved(f"in.{suffix}", data)
    run(f"complete in.{suffix} --despike -o out.{suffix}")
    assert np.argwhere(_loaded(f"out.{suffix}") != data).tolist() == [[40, 50]]


def test_ordinary_noise_gets_no_word_of_spikes(run):
    _saved("in.npy", noisy(scene((400, 400))))
    assert "spike" not in run("denoise in.npy -o out.npy")


@pytest.mark.parametrize("option", ["--destripe", "--stripe-axis 0"])
def test_the_line_names_the_stripes_axis(run, option):
    truth = scene()
    _saved("in.npy", noisy(truth) + noisy(np.zeros(96), 0.05, 3))
    assert "removed stripes along axis 0" in run(f"denoise in.npy {option} -o out.npy")
    assert rmse(np.load("out.npy"), truth) < 0.02
