import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from PIL import Image

import fastktd
from fastktd.cli import main
from fastktd.methods.protocols import Quality
from tests.batch.making import load_png, noisy, save_png, scattered, smooth, start


@pytest.mark.parametrize("command", [[], ["complete"], ["denoise"], ["enhance"]])
def test_help_has_examples_and_loads_nothing_heavy(command):
    printed = start("-X", "importtime", "-m", "fastktd", *command, "--help").communicate()[0]
    assert "Examples:" in printed
    assert not re.search(r"\| +(numpy|numba|PIL|tqdm)$", printed, re.MULTILINE)


def test_the_qualities_are_the_librarys():
    [quality] = [p for p in main.commands["denoise"].params if p.name == "quality"]
    assert tuple(quality.type.choices) == get_args(Quality)


@pytest.mark.parametrize(
    ("rest", "status", "cause"),
    [
        ("--sigma much", 2, "--sigma"),
        ("--sigma 1,2", 1, "sigma"),
        ("--sigma -1", 1, "sigma"),
        ("--dtype text", 2, "--dtype"),
        ("--threads 0", 2, "--threads"),
        ("--channel-axis 7", 1, "channel_axis"),
        ("--missing absent.png", 2, "absent.png does not exist"),
        ("--missing in.png --observed in.png", 2, "not both"),
        ("--scheduler somewhere", 2, "Zarr"),
        ("--report in.png/log", 1, "report"),
    ],
)
def test_a_mistake_gets_a_message(run, rest, status, cause):
    save_png("in.png", noisy(smooth(16, 16, 3)))
    assert cause in run(f"denoise in.png -o out.png {rest}", status=status)
    assert not Path("out.png").exists()


def test_enhance_takes_gain_and_weights(run):
    picture = noisy(smooth(32, 32, 3), 3)
    save_png("in.png", picture)
    run("enhance in.png --gain 0 -o same.png")
    np.testing.assert_array_equal(load_png("same.png"), picture)
    delta = (0, 1, 2)
    run("enhance in.png --gain 2 --gamma 0.2 --zeta 0.01 -o out.png --delta", str(delta)[1:-1])
    settings = fastktd.Enhancement(gamma=0.2, zeta=0.01, delta=delta)
    expected = fastktd.enhance(picture, 2, method=settings, quality="fast")
    assert (expected != picture).any()
    np.testing.assert_array_equal(load_png("out.png"), expected)
    assert "delta" in run("enhance in.png --delta 1,2 -o bad.png", status=1)


@pytest.mark.parametrize(
    "shape", [(200,), (1, 50), (40, 3), (24, 32, 3), (9, 24, 32), (8, 9, 7, 6)]
)
def test_a_preview_shows_the_gaps_before_and_none_after(run, shape):
    np.save("in.npy", np.where(scattered(*shape), np.nan, smooth(*shape)))
    run("complete in.npy -o out.npy")
    run("complete in.npy -o out.npy --preview")
    before, after, _ = np.array_split(load_png("out.npy.preview.png")[24:], 3, axis=1)
    if len(shape) == 1 or 1 in shape:
        assert 0 < (before == 0).sum() < (after == 0).sum()
    else:
        assert (before == (255, 0, 255)).all(2).any()
        assert not (after == (255, 0, 255)).all(2).any()


def test_the_demo_restores_its_photo(run):
    scores = re.findall(r"([\d.]+) dB -> ([\d.]+) dB in [\d.]+ s", run("demo"))
    assert len(scores) == 2
    assert all(float(after) > float(before) + 5 for before, after in scores)
    assert "NASA" in Image.open("fastktd-demo.png").info["Comment"]


def test_the_demo_overwrites_only_its_own_picture(run):
    save_png("mine.png", noisy(smooth(8, 8)))
    assert "exists" in run("demo -o mine.png", status=2)
