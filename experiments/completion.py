"""The KTD paper's experiment: PSNR and SSIM against the share of pixels missing."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

import fastktd
from experiments import pictures
from fastktd.runtime.arrays import Floats

METHODS = {"ktd": "ktd", "lowrank": "lowrank", "default": "auto"}
PERCENTS = (40, 50, 60, 70, 80, 90, 95)


def scores(truth: Floats, method: str, percent: float) -> tuple[float, float]:
    """PSNR and SSIM after losing whole pixels at random; every method meets the same gaps."""
    missing = np.random.default_rng(0).random(truth.shape[:2]) < percent / 100
    filled = fastktd.complete(truth, missing=missing, method=method)
    return pictures.psnr(truth, filled), pictures.ssim(truth, filled)


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__)
    parser.add_argument("--missing", type=float, nargs="+", default=PERCENTS, metavar="PERCENT")
    arguments = parser.parse_args(argv)
    if not all(0 < percent < 100 for percent in arguments.missing):
        parser.error("--missing takes percentages between 0 and 100")
    truths, percents = pictures.pictures(parser, arguments), sorted(arguments.missing)
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    pictures.print_row(["method", "missing", "PSNR", "SSIM"])
    for label, method in METHODS.items():
        means = []
        for percent in percents:
            means.append(np.mean([scores(truth, method, percent) for truth in truths], 0))
            pictures.print_row([label, percent, *means[-1].tolist()])
        for panel, curve in zip(panels, np.transpose(means), strict=True):
            panel.plot(percents, curve, "o-", label=label)
    for panel, measure in zip(panels, ("mean PSNR (dB)", "mean SSIM"), strict=True):
        panel.set(xlabel="pixels missing (%)", ylabel=measure)
        panel.grid(alpha=0.3)
    panels[0].legend()
    pictures.save(figure, "Completion", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
