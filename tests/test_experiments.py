"""The experiments' commands, on tiny pictures."""

import numpy as np
import pytest
from PIL import Image

from experiments import completion, decomposition, deconvolution, defects, denoising, texture


def run(command, tmp_path, capsys, *arguments):
    """The rows that a command prints, once its plot is seen to exist."""
    command.main([*map(str, arguments), "-o", str(tmp_path / "plot.png")])
    with Image.open(tmp_path / "plot.png") as plot:
        assert np.asarray(plot).std() > 0
    return [line.split("\t") for line in capsys.readouterr().out.splitlines()[1:]]


def test_completion_gets_worse_as_more_is_missing(tmp_path, capsys):
    mine = tmp_path / "my $\\picture$.png"
    Image.radial_gradient("L").save(mine)
    rows = run(completion, tmp_path, capsys, "chelsea", mine, "--size", 48, "--missing", 90, 40)
    assert [row[:2] for row in rows] == [[m, p] for m in completion.METHODS for p in ("40", "90")]
    scores = np.array([row[2:] for row in rows], float)
    assert (scores[0::2] > scores[1::2]).all()


def test_total_variation_improves_on_plain_lrd(tmp_path, capsys):
    rows = run(denoising, tmp_path, capsys, "astronaut", "--size", 48, "--sigma", 30, 90)
    psnr = {tuple(row[:2]): float(row[3]) for row in rows if row[2] == "balanced"}
    assert len(rows) == 12
    assert psnr["LRD-TV", "30"] > psnr["LRD-TV", "90"] > psnr["LRD", "90"]


def test_each_pattern_size_adds_detail(tmp_path, capsys):
    rows = run(decomposition, tmp_path, capsys, "camera", "--size", 96)
    assert (np.diff([float(psnr) for _, psnr in rows]) > 0).all()


def test_texture_is_drawn_beside_the_smooth_fill(tmp_path, capsys):
    [(name, smooth, textured)] = run(texture, tmp_path, capsys, "gravel", "--size", 128)
    assert name == "gravel"
    assert smooth != textured


def test_each_keyword_improves_on_the_default(tmp_path, capsys):
    rows = run(defects, tmp_path, capsys, "camera", "--size", 128)
    assert [float(asked) > float(default) + 1 for *_, default, asked in rows] == [True, True]


def test_deconvolution_sharpens_both_blurs(tmp_path, capsys):
    rows = run(deconvolution, tmp_path, capsys, "camera", "--size", 96)
    assert [float(after) > float(before) + 1 for *_, before, after in rows] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.png"], "cannot read absent.png"),
        (["plot.png"], "would overwrite"),
        (["camera", "--size", "3"], "under 16 pixels"),
        (["camera", "--missing", "100"], "between 0 and 100"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        completion.main([*arguments, "-o", "plot.png"])
    assert message in capsys.readouterr().err
