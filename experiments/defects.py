"""Each picture with noise and spikes, and with noise and stripes, and what removes them."""

from collections.abc import Sequence
from itertools import product

from matplotlib.figure import Figure

import fastktd
from asv_benchmarks.defects import spiked, striped
from experiments import pictures

_DAMAGE = {"despike": spiked, "destripe": striped}


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__)
    arguments = parser.parse_args(argv)
    named = zip(arguments.pictures, pictures.pictures(parser, arguments, grey=True), strict=True)
    cases = list(product(named, _DAMAGE.items()))
    figure = Figure(figsize=(7.2, 2.6 * len(cases) + 0.3), layout="constrained")
    rows = figure.subplots(len(cases), 3)
    pictures.print_row(["picture", "keyword", "PSNR, damaged", "PSNR, default", "PSNR, with it"])
    for ((name, truth), (keyword, damage)), panels in zip(cases, rows, strict=True):
        data = damage(truth)
        shown = {
            "damaged": data,
            "denoised": fastktd.denoise(data),
            f"{keyword}=True": fastktd.denoise(data, **{keyword: True}),
        }
        pictures.print_row([name, keyword, *(pictures.psnr(truth, p) for p in shown.values())])
        for panel, (title, picture) in zip(panels, shown.items(), strict=True):
            panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
            panel.set_title(title, size="medium")
            panel.set_axis_off()
    pictures.save(figure, "Spikes and stripes", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
