"""Each picture with camera shake and with defocus, under 1% noise, and deconvolved."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

import fastktd
from asv_benchmarks.deconvolution import SHAKE
from experiments import pictures

_DISC = (4 - np.hypot(*np.mgrid[-4:5, -4:5])).clip(0, 1)
_BLURS = {"shake": SHAKE, "defocus": _DISC / _DISC.sum()}
_TITLES = ("blurred", "deconvolved", "what was there")
_SIGMA = 0.01
# The frame leaves this much of the picture outside, so that light enters from beyond it.
_OUTSIDE = 7


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__)
    arguments = parser.parse_args(argv)
    named = zip(arguments.pictures, pictures.pictures(parser, arguments), strict=True)
    cases = list(product(named, _BLURS.items()))
    figure = Figure(figsize=(7.2, 2.4 * len(cases) + 0.5), layout="constrained")
    rows, frame = figure.subplots(len(cases), len(_TITLES)), (slice(_OUTSIDE, -_OUTSIDE),) * 2
    pictures.print_row(["picture", "blur", "PSNR, blurred", "PSNR, deconvolved"])
    for ((name, scene), (blur, psf)), panels in zip(cases, rows, strict=True):
        light, truth = ndimage.convolve(scene, psf[..., *[None] * (scene.ndim - 2)]), scene[frame]
        blurred = np.random.default_rng(0).normal(light[frame], _SIGMA).astype(np.float32)
        shown = blurred, fastktd.deconvolve(blurred, psf), truth
        pictures.print_row([name, blur, *(pictures.psnr(truth, each) for each in shown[:2])])
        for panel, picture in zip(panels, shown, strict=True):
            panel.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)
            panel.set_axis_off()
    for panel, title in zip(rows[0], _TITLES, strict=True):
        panel.set_title(title, size="medium")
    pictures.save(figure, "Shake and defocus", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
