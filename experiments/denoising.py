"""The LRD poster's experiment: PSNR against the noise level and against time, in grey."""

import time
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure

import fastktd
from experiments import pictures
from fastktd.methods.protocols import Quality
from fastktd.runtime.arrays import Floats

METHODS: dict[str, Any] = {"LRD": fastktd.LRD(gamma=0), "LRD-TV": "lrd", "default": "auto"}
SIGMAS = (30, 50, 70, 90)
_REPEATS = 3  # the quickest counts, so compiling and planning do not


def scores(truth: Floats, method: Any, sigma: float, quality: Quality) -> tuple[float, float]:
    """PSNR and seconds on unclipped white noise of known `sigma`, on the scale 0 to 255."""
    noise = np.random.default_rng(0).standard_normal(truth.shape, np.float32)
    noisy, seconds = truth + noise * (sigma / 255), []
    for _ in range(_REPEATS):
        start = time.perf_counter()
        clean = fastktd.denoise(noisy, sigma / 255, method=method, quality=quality)
        seconds.append(time.perf_counter() - start)
    return pictures.psnr(truth, clean), min(seconds)


def main(argv: Sequence[str] | None = None) -> None:
    parser = pictures.parser(__doc__)
    parser.add_argument("--sigma", type=float, nargs="+", default=SIGMAS, help="out of 255")
    arguments = parser.parse_args(argv)
    if not all(0 < sigma < np.inf for sigma in arguments.sigma):
        parser.error("--sigma takes positive numbers")
    truths, sigmas = pictures.pictures(parser, arguments, grey=True), sorted(arguments.sigma)
    figure = Figure(figsize=(10, 4), layout="constrained")
    by_noise, by_time = figure.subplots(1, 2)
    pictures.print_row(["method", "sigma", "quality", "PSNR", "seconds"])
    runs = [(sigma, "balanced") for sigma in sigmas]
    timed = [(sigmas[0], quality) for quality in get_args(Quality)]
    for label, method in METHODS.items():
        means = {}
        for run in dict.fromkeys(timed + runs):
            means[run] = np.mean([scores(truth, method, *run) for truth in truths], 0).tolist()
            pictures.print_row([label, *run, *means[run]])
        by_noise.plot(sigmas, [means[run][0] for run in runs], "o-", label=label)
        psnrs, seconds = np.transpose([means[run] for run in timed])
        by_time.plot(seconds, psnrs, "o-")
    by_noise.set(xlabel="σ (out of 255)", ylabel="mean PSNR (dB)")
    by_time.set(
        xlabel="seconds a picture (quality fast, balanced, best)",
        ylabel=f"mean PSNR at σ = {sigmas[0]:g} (dB)",
    )
    by_time.set_xlim(left=0)
    for panel in (by_noise, by_time):
        panel.grid(alpha=0.3)
    by_noise.legend()
    pictures.save(figure, "Denoising", arguments.pictures, arguments.output)


if __name__ == "__main__":
    main()
