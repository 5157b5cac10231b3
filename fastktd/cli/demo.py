"""`fastktd demo`: damage a photo in two ways, and restore it."""

import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import click
import numpy as np
from PIL import Image, PngImagePlugin

import fastktd
from fastktd.batch.preview import sheet
from fastktd.cli.console import explaining_compilation
from fastktd.cli.escaping import escaped
from fastktd.runtime.arrays import Array

_CREDIT = "Photo: Eileen Collins, by NASA (public domain), cropped from scikit-image's copy."
_SHARE_LOST = 0.8
_SIGMA = 25
_MARK = {"Software": "fastktd demo"}


def _psnr(picture: Array, truth: Array) -> float:
    return float(10 * np.log10(255**2 / np.mean((picture - truth.astype(float)) ** 2)))


def _row(
    damage: str, damaged: Array, restore: Callable[[], Array], truth: Array
) -> list[tuple[str, Image.Image]]:
    restore()  # the first call loads the kernels, or compiles them
    started = time.perf_counter()
    restored = restore()
    seconds = time.perf_counter() - started
    before, after = _psnr(damaged, truth), _psnr(restored, truth)
    click.echo(f"{damage}: PSNR {before:.1f} dB -> {after:.1f} dB in {seconds:.2f} s")
    return [
        ("original", Image.fromarray(truth)),
        (f"{damage}: {before:.1f} dB", Image.fromarray(damaged)),
        (f"restored: {after:.1f} dB", Image.fromarray(restored)),
    ]


def _is_earlier_demo(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return _MARK.items() <= picture.info.items()
    except OSError:
        return False


def run_demo(output: Path) -> None:
    if output.suffix.lower() != ".png":
        raise click.UsageError(f"--output must end in .png; got {output}")
    if output.exists() and not _is_earlier_demo(output):
        raise click.UsageError(f"{output} exists and is no earlier demo; name another with -o")
    with files("fastktd.cli").joinpath("astronaut.png").open("rb") as file:
        truth = np.asarray(Image.open(file))
    random = np.random.default_rng(0)
    lost = random.random(truth.shape[:2]) < _SHARE_LOST
    holed = truth * ~lost[..., None]
    noisy = np.clip(random.normal(truth, _SIGMA).round(), 0, 255).astype(np.uint8)
    losing, adding = f"{_SHARE_LOST:.0%} of pixels lost", f"noise of sigma {_SIGMA}"
    with explaining_compilation():
        rows = [
            _row(losing, holed, lambda: fastktd.complete(holed, missing=lost), truth),
            _row(adding, noisy, lambda: fastktd.denoise(noisy), truth),
        ]
    text = PngImagePlugin.PngInfo()
    for key, value in (_MARK | {"Comment": _CREDIT}).items():
        text.add_text(key, value)
    try:
        sheet(rows).save(output, pnginfo=text)
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    click.echo(escaped(f"Wrote {output}. {_CREDIT}"))
