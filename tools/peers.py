"""Compare fastktd with other training-free tools, and print the tables of docs/benchmarks.md.

Needs the `peers` extra. docs/contributing-benchmarks.md has the method and the data's credits.
"""

import argparse
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import bm3d
import bm4d
import numpy as np
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning
from statsmodels.tools.sm_exceptions import ModelWarning

import fastktd
from asv_benchmarks import deconvolution, samples, texture
from fastktd.runtime.arrays import Array, Floats
from tools import peer_data as data
from tools import peer_methods as peers
from tools.imputer_peers import compare_imputers
from tools.peer_methods import Method

_SIGMA, _FAINT_SIGMA = 25 / 255, 10 / 255
# A method is run again, and its best time kept, while its runs have taken less than this.
_REPEAT_SECONDS, _MOST_RUNS = 1.0, 5
_ROWS_TITLE = "new rows"
_UNTOUCHED: dict[str, Method] = {"untouched": np.asarray}


@dataclass(frozen=True)
class Task:
    cases: list[tuple[Floats, Floats]]  # what a method is given, and the truth
    methods: dict[str, Method]
    shows_sharpness: bool = False


def _damaged(truths: list[Floats], damage: Method) -> list[tuple[Floats, Floats]]:
    return [(damage(truth), truth) for truth in truths]


def _ours(function: Callable[..., Array], **options: object) -> dict[str, Method]:
    return {
        "fastktd": partial(function, **options),
        '`quality="fast"`': partial(function, quality="fast", **options),
    }


def _cp(lower: int, higher: int) -> dict[str, Method]:
    """It has no default rank, so two are shown."""
    return {
        "TensorLy CP, lower rank": partial(peers.tensorly_cp, rank=lower),
        "higher rank": partial(peers.tensorly_cp, rank=higher),
    }


def lost_pixels() -> dict[str, Task]:
    methods = _ours(fastktd.complete) | {
        "OpenCV FSR": peers.opencv_fsr,
        "OpenCV NS": peers.opencv_ns,
        "biharmonic": peers.biharmonic,
    }
    return {
        f"photos, {share:.0%} lost": Task(
            _damaged(data.photos(), partial(samples.dropped, share=share, axes=(0, 1))), methods
        )
        for share in (0.8, 0.95)
    }


def lost_entries() -> dict[str, Task]:
    return {
        "spectral cube, 90% lost": Task(
            _damaged([data.spectral_cube()], partial(samples.dropped, share=0.9)),
            _ours(fastktd.complete) | _cp(20, 50),
        ),
        "table, 80% lost": Task(
            _damaged([data.fluorescence()], partial(samples.dropped, share=0.8)),
            _ours(fastktd.complete, unordered_axes=0) | _cp(4, 12),
        ),
    }


def clouds() -> dict[str, Task]:
    methods = _ours(fastktd.complete) | {
        "DINEOF": peers.dineof,
        "linear in time": peers.linear_in_time,
    }
    return {"air temperature": Task(_damaged([data.air_temperature()], data.clouded), methods)}


def sensor_tables() -> dict[str, Task]:
    methods = _ours(fastktd.complete, unordered_axes=1) | {
        "Kalman smoother": peers.kalman_smoother,
        "`IterativeImputer`": peers.chained_regression,
        "linear in time": peers.linear_in_time,
    }
    tables = {"weather at six airports": data.airports(), "a bicycle ride": data.bicycle()}
    return {
        name: Task(_damaged([table], data.with_outages), methods) for name, table in tables.items()
    }


def textures() -> dict[str, Task]:
    methods = {
        "`texture=True`": partial(fastktd.complete, texture=True),
        "the smooth default": fastktd.complete,
        "OpenCV shift-map": peers.opencv_shift_map,
        "PatchMatch": peers.patch_match,
    }
    return {"photos with a hole": Task(_damaged(data.photos(300), data.holed), methods, True)}


def white_noise() -> dict[str, Task]:
    cases = {
        "grey photos": (data.greys(), bm3d.bm3d),
        "colour photos": (data.photos(), bm3d.bm3d_rgb),
        "synthetic volume": ([samples.volume((64, 96, 96))], bm4d.bm4d),
    }
    return {
        name: Task(
            _damaged(truths, partial(samples.noisy, sigma=_SIGMA)),
            _ours(fastktd.denoise, sigma=_SIGMA)
            | {"BM3D or BM4D": partial(peer, sigma_psd=_SIGMA)},
        )
        for name, (truths, peer) in cases.items()
    }


def real_noise() -> dict[str, Task]:
    methods = _ours(fastktd.denoise) | {"BM3D": peers.blind_bm3d, "NL-means": peers.blind_nl_means}
    return {"a spectrometer's noisiest bands": Task(data.noisiest_bands(), methods | _UNTOUCHED)}


def spikes() -> dict[str, Task]:
    def hot(truth: Floats) -> Floats:
        return data.with_spikes(samples.noisy(truth, _FAINT_SIGMA))

    hampel = "Hampel filter; on photos, then BM3D"
    median = {"median of 3": partial(ndimage.median_filter, size=3)}
    return {
        "grey photos with noise": Task(
            _damaged(data.greys(), hot),
            _ours(fastktd.denoise, sigma=_FAINT_SIGMA, despike=True)
            | {hampel: lambda x: bm3d.bm3d(peers.hampel(x, 5), _FAINT_SIGMA)}
            | median
            | _UNTOUCHED,
        ),
        "sensors' series": Task(
            _damaged(data.series(), data.with_spikes),
            _ours(fastktd.complete, despike=True)
            | {hampel: partial(peers.hampel, width=7)}
            | median
            | _UNTOUCHED,
        ),
    }


def blur() -> dict[str, Task]:
    def methods(psf: Floats) -> dict[str, Method]:
        """Richardson-Lucy has no rule for stopping, so two lengths are shown."""
        return _ours(fastktd.deconvolve, psf=psf) | {
            '`method="lrd"`': partial(fastktd.deconvolve, psf=psf, method="lrd"),
            "Richardson-Lucy, 10 steps": partial(peers.richardson_lucy, psf=psf, steps=10),
            "30 steps": partial(peers.richardson_lucy, psf=psf, steps=30),
        }

    wiener = {"unsupervised Wiener": partial(peers.unsupervised_wiener, psf=deconvolution.SHAKE)}
    return {
        "grey photos, shake": Task(
            _damaged(data.greys(), deconvolution.shaken),
            methods(deconvolution.SHAKE) | wiener | _UNTOUCHED,
        ),
        "synthetic volume, defocus": Task(  # that Wiener filter fails on volumes
            _damaged([samples.volume((48, 96, 96))], deconvolution.defocused),
            methods(deconvolution.BEAD) | _UNTOUCHED,
        ),
    }


TABLES = {
    "lost pixels": lost_pixels,
    "lost entries": lost_entries,
    "clouds": clouds,
    "sensor tables": sensor_tables,
    "texture": textures,
    "white noise": white_noise,
    "real noise": real_noise,
    "spikes": spikes,
    "blur": blur,
}


def measure(method: Method, given: Floats, truth: Floats, shows_sharpness: bool) -> list[float]:
    """The PSNR at a peak of 1, with observed entries put back after a fill, and the seconds."""
    times: list[float] = []
    while len(times) < _MOST_RUNS and sum(times) < _REPEAT_SECONDS:
        start = time.perf_counter()
        result = method(given)
        times.append(time.perf_counter() - start)
    gaps, known = np.isnan(given), np.isfinite(truth)
    result = (np.where(gaps, result, given) if gaps.any() else result).clip(0, 1)
    psnr = -20 * np.log10(samples.rmse(result[known], truth[known]))
    return [
        psnr,
        min(times),
        *([texture.sharpness(result, truth, gaps)] if shows_sharpness else []),
    ]


def cells(task: Task, side: int) -> dict[str, str]:
    """Each method's means over the task's cases, with the highest PSNR in bold."""
    cases, means = [[data.centre(array, side) for array in case] for case in task.cases], {}
    for label, method in task.methods.items():
        if getattr(method, "func", method).__module__.startswith("fastktd"):
            method(cases[0][0])  # untimed, so that its kernels compile and load
        means[label] = np.mean([measure(method, *case, task.shows_sharpness) for case in cases], 0)
    best, texts = max(round(psnr, 2) for psnr, *_ in means.values()), {}
    for label, (psnr, seconds, *sharpness) in means.items():
        parts = [f"**{psnr:.2f}**" if round(psnr, 2) == best else f"{psnr:.2f}"]
        parts += [] if label in _UNTOUCHED else [f"{seconds:.3g}"]
        texts[label] = ", ".join([*parts, *(f"{share:.0%} sharp" for share in sharpness)])
    return texts


def print_table(title: str, tasks: dict[str, Task], side: int) -> None:
    labels = list(dict.fromkeys(label for task in tasks.values() for label in task.methods))
    labels.sort(key=_UNTOUCHED.__contains__)
    print("", f"| {' | '.join([title, *labels])} |", "|---|" + "--:|" * len(labels), sep="\n")
    for name, task in tasks.items():
        texts = cells(task, side)
        print(f"| {name} |", *(f"{texts.get(label, '')} |" for label in labels), flush=True)


def main() -> None:
    titles = [*TABLES, _ROWS_TITLE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default="", help=f"a regular expression: {'|'.join(titles)}")
    parser.add_argument("--side", type=int, default=10**9, help="crop every axis to this length")
    options = parser.parse_args()
    if not (chosen := [title for title in titles if re.search(options.tasks, title)]):
        parser.error(f"--tasks matches none of {titles}")
    for category in (ConvergenceWarning, ModelWarning):  # of peers that stop at their last step
        warnings.simplefilter("ignore", category)
    for title in chosen:
        if title == _ROWS_TITLE:
            print()
            compare_imputers()
        else:
            print_table(title, TABLES[title](), options.side)


if __name__ == "__main__":
    main()
