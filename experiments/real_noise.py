"""The noisiest bands of a real spectrometer, as recorded and denoised. Needs the `peers` extra."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorly.datasets
from matplotlib.figure import Figure

import fastktd

# Shown as red, green and blue. They lie at the ends of the spectrum and beside water's absorption.
_BANDS = [199, 102, 1]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the plot to write")
    output = parser.parse_args(argv).output
    cube = tensorly.datasets.load_indian_pines().tensor
    clean = fastktd.denoise(cube, channel_axis=-1)
    low, high = np.percentile(clean[..., _BANDS], [0.5, 99.5], (0, 1))
    figure = Figure(figsize=(7.2, 3.85), layout="constrained")
    shown = {"as recorded": cube, "fastktd.denoise(cube, channel_axis=-1)": clean}
    for panel, (title, values) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        panel.imshow(((values[..., _BANDS] - low) / (high - low)).clip(0, 1))
        panel.set_title(title, size="medium")
        panel.set_axis_off()
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main()
