"""Compare fastktd with other training-free tools, and print PSNR and seconds as a Markdown table.

Needs the `peers` extra. All data comes with scikit-image or TensorLy, or is synthetic;
docs/contributing-benchmarks.md credits it.
"""

import argparse
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import bm3d
import bm4d
import cv2
import numpy as np
import skimage.data
import tensorly.datasets
from skimage.restoration import inpaint_biharmonic, richardson_lucy, unsupervised_wiener

import fastktd
from asv_benchmarks import deconvolution, samples
from fastktd.runtime.arrays import Array, Floats
from tools.imputer_peers import compare_imputers

_SIGMA = 25 / 255
# A method is run again, and its best time kept, while its runs have taken less than this.
_REPEAT_SECONDS, _MOST_RUNS = 3.0, 5
# The side of the crop that a method meets first, untimed, so that it compiles and loads.
_WARM_UP_SIDE = 24
_ROWS_TASK = "new rows"

Method = Callable[[Floats], Array]


def _as_bytes(data: Floats) -> Array:
    return np.rint(np.nan_to_num(data) * 255).astype(np.uint8)


def _lost_pixels(data: Floats) -> Array:
    return np.isnan(data).any(-1)


def opencv_fsr(data: Floats) -> Array:
    bgr = _as_bytes(data[..., ::-1]).copy()
    result, known = np.zeros_like(bgr), _as_bytes(~_lost_pixels(data))
    cv2.xphoto.inpaint(bgr, known, result, cv2.xphoto.INPAINT_FSR_FAST)
    return result[..., ::-1] / 255


def opencv_ns(data: Floats) -> Array:
    return cv2.inpaint(_as_bytes(data), _as_bytes(_lost_pixels(data)), 3, cv2.INPAINT_NS) / 255


def opencv_shift_map(data: Floats) -> Array:
    lab = cv2.cvtColor(_as_bytes(data), cv2.COLOR_RGB2Lab)
    result, known = np.zeros_like(lab), _as_bytes(~_lost_pixels(data))
    cv2.xphoto.inpaint(lab, known, result, cv2.xphoto.INPAINT_SHIFTMAP)
    return cv2.cvtColor(result, cv2.COLOR_Lab2RGB) / 255


def _holed(truth: Floats) -> Floats:
    """`truth` without a box in its middle, a sixth as high and as wide."""
    data = truth.copy()
    data[tuple(slice(5 * n // 12, 7 * n // 12) for n in truth.shape[:2])] = np.nan
    return data


def biharmonic(data: Floats) -> Array:
    return inpaint_biharmonic(np.nan_to_num(data), _lost_pixels(data), channel_axis=-1)


def tensorly_cp(data: Floats, rank: int) -> Array:
    known = np.isfinite(data)
    start = np.nan_to_num(data.astype(np.float64), nan=float(np.nanmean(data)))
    settings = {"init": "random", "random_state": 0, "l2_reg": 1e-3}
    return tensorly.cp_to_tensor(
        tensorly.decomposition.parafac(start, rank, mask=known, **settings)
    )


def _deconvolving(truths: list[Floats], psf: Floats, damage: Method) -> "Task":
    """scikit-image's methods get a mirrored margin, or their borders would ring."""
    margin = max(psf.shape)

    def padded(method: Method) -> Method:
        inside = (slice(margin, -margin),) * psf.ndim
        return lambda data: method(np.pad(data, margin, "symmetric"))[inside]

    methods = _ours(fastktd.deconvolve, psf=psf) | {
        'fastktd, `method="lrd"`': partial(fastktd.deconvolve, psf=psf, method="lrd"),
    }
    if psf.ndim == 2:  # it fails on volumes
        wiener = partial(unsupervised_wiener, psf=psf, clip=False, rng=0)
        methods["unsupervised Wiener"] = padded(lambda d: wiener(d)[0])
    for steps in (10, 30):  # it has no rule for stopping, so two are shown
        lucy = partial(richardson_lucy, psf=psf, num_iter=steps, clip=False)
        methods[f"Richardson-Lucy, {steps} steps"] = padded(lambda d, run=lucy: run(d.clip(0)))
    return Task(truths, damage, methods)


def _cp(*ranks: int) -> dict[str, Method]:
    """It has no default rank, so several are shown."""
    return {f"TensorLy CP, rank {rank}": partial(tensorly_cp, rank=rank) for rank in ranks}


def _ours(function: Callable[..., Array], **options: object) -> dict[str, Method]:
    return {
        "fastktd": partial(function, **options),
        'fastktd, `quality="fast"`': partial(function, quality="fast", **options),
    }


def _pictures(*names: str) -> list[Floats]:
    return [getattr(skimage.data, name)().astype(np.float32) / 255 for name in names]


def _unit(values: Array) -> Floats:
    return (values / np.nanmax(values)).astype(np.float32)


def _fluorescence() -> Floats:
    """Samples × emission × excitation × time, with NaN where nothing was measured."""
    kinetic = tensorly.datasets.load_kinetic()
    return _unit(np.where(kinetic.missing_values_position, np.nan, kinetic.tensor))


@dataclass(frozen=True)
class Task:
    truths: list[Floats]
    damage: Callable[[Floats], Floats]
    methods: dict[str, Method]


def tasks() -> dict[str, Task]:
    photos, greys = _pictures("astronaut", "coffee", "chelsea"), _pictures("camera", "brick")
    cube = _unit(tensorly.datasets.load_indian_pines().tensor[..., ::4])
    fill, clean = _ours(fastktd.complete), _ours(fastktd.denoise, sigma=_SIGMA)
    inpaint = {"OpenCV FSR": opencv_fsr, "OpenCV NS": opencv_ns, "biharmonic": biharmonic}
    noisy = partial(samples.noisy, sigma=_SIGMA)
    lose_pixels = partial(samples.dropped, axes=(0, 1))
    return {
        "photos, 80% lost": Task(photos, partial(lose_pixels, share=0.8), fill | inpaint),
        "photos, 95% lost": Task(photos, partial(lose_pixels, share=0.95), fill | inpaint),
        "photos, texture in a hole": Task(
            photos,
            _holed,
            _ours(fastktd.complete, texture=True) | {"OpenCV shift-map": opencv_shift_map},
        ),
        "spectral cube, 90% lost": Task(
            [cube], partial(samples.dropped, share=0.9), fill | _cp(20, 50)
        ),
        "table, 80% lost": Task(
            [_fluorescence()],
            partial(samples.dropped, share=0.8),
            _ours(fastktd.complete, unordered_axes=0) | _cp(4, 12),
        ),
        "grey photos, noise": Task(
            greys, noisy, clean | {"BM3D": lambda data: bm3d.bm3d(data, _SIGMA)}
        ),
        "colour photos, noise": Task(
            photos, noisy, clean | {"BM3D": lambda data: bm3d.bm3d_rgb(data, _SIGMA)}
        ),
        "grey photos, shake": _deconvolving(greys, deconvolution.SHAKE, deconvolution.shaken),
        "synthetic volume, defocus": _deconvolving(
            [samples.volume((48, 96, 96))], deconvolution.BEAD, deconvolution.defocused
        ),
        "synthetic volume, noise": Task(
            [samples.volume((64, 96, 96))],
            noisy,
            clean | {"BM4D": lambda data: bm4d.bm4d(data, _SIGMA)},
        ),
    }


def _centre(array: Floats, side: int) -> Floats:
    starts = [max(n - side, 0) // 2 for n in array.shape]
    return array[tuple(slice(start, start + side) for start in starts)].copy()


def measure(method: Method, data: Floats, truth: Floats) -> tuple[float, float]:
    """The PSNR at a peak of 1, with observed entries put back after a fill, and the seconds."""
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < _REPEAT_SECONDS:
        start = time.perf_counter()
        result = method(data)
        times.append(time.perf_counter() - start)
    if np.isnan(data).any():
        result = np.where(np.isnan(data), result, data)
    known = np.isfinite(truth)
    return -20 * np.log10(samples.rmse(result.clip(0, 1)[known], truth[known])), min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default="", help="a regular expression for their names")
    parser.add_argument("--side", type=int, default=512, help="crop every axis to this length")
    options = parser.parse_args()
    if options.side < _WARM_UP_SIDE:
        parser.error(f"--side must be {_WARM_UP_SIDE} or more")
    known = tasks()
    chosen = {name: task for name, task in known.items() if re.search(options.tasks, name)}
    if with_rows := re.search(options.tasks, _ROWS_TASK):
        compare_imputers()
    if not (chosen or with_rows):
        parser.error(f"--tasks matches none of {[*known, _ROWS_TASK]}")
    if chosen:
        print("\n| task | method | PSNR (dB) | seconds |\n|---|---|--:|--:|")
    for name, task in chosen.items():
        truths = [_centre(truth, options.side) for truth in task.truths]
        for label, method in task.methods.items():
            method(task.damage(_centre(truths[0], _WARM_UP_SIDE)))
            psnr, seconds = np.mean([measure(method, task.damage(t), t) for t in truths], axis=0)
            print(f"| {name} | {label} | {psnr:.2f} | {seconds:.3g} |", flush=True)


if __name__ == "__main__":
    main()
