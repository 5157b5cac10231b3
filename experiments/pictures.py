"""What the experiments share: their arguments, their pictures and their output."""

import argparse
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from skimage import data, metrics, util

from fastktd.runtime.arrays import Floats

#: Shipped inside scikit-image, and in the public domain or under CC0.
BUNDLED = ("astronaut", "brick", "camera", "chelsea", "coffee", "gravel")
# SSIM's window must fit.
_SMALLEST = 16


def parser(description: str | None, many: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "pictures",
        nargs="+" if many else 1,
        metavar="PICTURE",
        help=f"a file, or one of scikit-image's: {', '.join(BUNDLED)}",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the plot to write")
    parser.add_argument("--size", type=int, default=512, help="crop to this (%(default)s)")
    return parser


def pictures(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, grey: bool = False
) -> list[Floats]:
    """The centre of each picture that the arguments name, from 0 to 1."""
    output, found = arguments.output, []
    if not output.parent.is_dir():
        parser.error(f"the output's folder does not exist: {output.parent}")
    for name in arguments.pictures:
        if Path(name).resolve() == output.resolve():
            parser.error(f"the output would overwrite the picture {name}")
        try:
            pixels = _read(name, grey)
        except OSError as error:
            parser.error(f"cannot read {name}: {error}")
        top, left = (max(0, (n - arguments.size) // 2) for n in pixels.shape[:2])
        found.append(pixels[top : top + arguments.size, left : left + arguments.size])
        if min(found[-1].shape[:2]) < _SMALLEST:
            parser.error(f"{name}, cropped to --size, is under {_SMALLEST} pixels on a side")
    return found


def _read(name: str, grey: bool) -> Floats:
    bundled = name in BUNDLED and not Path(name).exists()
    with Image.fromarray(getattr(data, name)()) if bundled else Image.open(name) as image:
        if image.mode.startswith("I;16"):
            return util.img_as_float32(np.asarray(image))
        if image.mode in ("I", "F"):
            raise OSError("32-bit pictures have no known peak")
        return util.img_as_float32(image.convert("L" if grey or image.mode == "L" else "RGB"))


def psnr(truth: Floats, result: Floats) -> float:
    return metrics.peak_signal_noise_ratio(truth, result.clip(0, 1), data_range=1)


def ssim(truth: Floats, result: Floats) -> float:
    channels = 2 if truth.ndim == 3 else None
    return metrics.structural_similarity(
        truth, result.clip(0, 1), data_range=1, channel_axis=channels
    )


def print_row(cells: Iterable[object]) -> None:
    print(*(f"{c:.4g}" if isinstance(c, float) else c for c in cells), sep="\t", flush=True)


def save(figure: Figure, title: str, names: Sequence[str], output: Path) -> None:
    heading = textwrap.shorten(f"{title}: {', '.join(Path(n).name for n in names)}", 100)
    figure.suptitle(heading, parse_math=False)  # or a dollar sign in a name would start a formula
    figure.savefig(output, dpi=100)
