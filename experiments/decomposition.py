"""The KTD paper's Fig. 2: a picture taken apart by pattern size."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

import fastktd
from experiments import pictures

SIDES = (32, 16, 4)
# Few patterns, so that each size leaves the next something to show.
SETTINGS = fastktd.KTD(patterns=[(side, side) for side in SIDES], ranks=8, shifts=1, sweeps=20)


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__, many=False)
    arguments = parser.parse_args(argv)
    (truth,) = pictures.pictures(parser, arguments)
    model = SETTINGS.fit(truth)
    figure = Figure(figsize=(10, 7.2), layout="constrained")
    panels = figure.subplots(2, len(SIDES))
    so_far = truth.mean((0, 1))
    pictures.print_row(["side", "PSNR"])
    for group, (side, (above, below)) in enumerate(zip(SIDES, panels.T, strict=True)):
        part = model.component(group)
        part -= part.mean((0, 1))
        so_far = so_far + part
        psnr = pictures.psnr(truth, so_far.astype(np.float32))
        pictures.print_row([side, psnr])
        above.set_title(f"{side}×{side} patterns")
        below.set_title(f"the sum so far: {psnr:.1f} dB")
        for panel, picture in ((above, part + 0.5 if group else so_far), (below, so_far)):
            panel.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)
            panel.set_axis_off()
    pictures.save(figure, "KTD by pattern size", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
