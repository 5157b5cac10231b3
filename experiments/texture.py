"""A hole in each picture, with its smooth fill and with `texture=True`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

import fastktd
from experiments import pictures

_TITLES = ("the hole", "default", "texture=True", "what was there")


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__)
    arguments = parser.parse_args(argv)
    truths = pictures.pictures(parser, arguments)
    figure = Figure(figsize=(7.2, 1.8 * len(truths) + 0.5), layout="constrained")
    rows = figure.subplots(len(truths), len(_TITLES), squeeze=False)
    pictures.print_row(["picture", "PSNR, default", "PSNR, texture"])
    for name, truth, panels in zip(arguments.pictures, truths, rows, strict=True):
        middle, radius = np.array(truth.shape[:2]) // 2, min(truth.shape[:2]) // 10
        hole = np.hypot(*(np.indices(truth.shape[:2]) - middle[:, None, None])) < radius
        fills = [fastktd.complete(truth, missing=hole, texture=asked) for asked in (False, True)]
        pictures.print_row([name, *(pictures.psnr(truth[hole], fill[hole]) for fill in fills)])
        holed = truth.copy()
        holed[hole] = 1
        shown = tuple(map(slice, middle - 2 * radius, middle + 2 * radius))
        for panel, picture in zip(panels, (holed, *fills, truth), strict=True):
            panel.imshow(picture[shown], cmap="gray", vmin=0, vmax=1)
            panel.set_axis_off()
    for panel, title in zip(rows[0], _TITLES, strict=True):
        panel.set_title(title, size="medium")
    pictures.save(figure, "Texture", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
