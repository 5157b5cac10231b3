"""What LRD's features do, measured: `python -m asv_benchmarks.lrd_effects [PICTURE]`.

The picture defaults to scikit-image's `camera` (CC0, by Lav Varshney).
"""

import sys

import numpy as np
from scipy import fft, ndimage

import fastktd
from fastktd.methods.lrd.tiled import first_guess

from .samples import dropped, noisy, rmse

DETAIL_GAIN = 1.5
_NOISE = 0.02
_RADIUS = 80


class PlainBlur:
    """A fill that stops at LRD's first guess."""

    def for_filling(self, problem, quality):
        return self

    def fill(self, problem, report):
        return first_guess(problem)

    def overlap(self, shape):
        return None


def lrd_detail(picture):
    return fastktd.enhance(picture) - picture


def unsharp_detail(width):
    return lambda picture: picture - ndimage.gaussian_filter(picture, width)


def fine_band(picture):
    """Wavelengths of about 4 to 10 pixels."""
    return ndimage.gaussian_filter(picture, 0.7) - ndimage.gaussian_filter(picture, 1.5)


def side_effects(detail, truth):
    """Noise gain, halo height and halo area, when `detail` lifts the fine band by DETAIL_GAIN.

    The halo is what is added around the edge of a disc, as a share of the edge's height; its
    area is summed across the edge, in pixels.
    """
    grainy, band = noisy(truth, _NOISE), fine_band(truth)
    added = detail(grainy)
    gain = (DETAIL_GAIN - 1) * np.vdot(band, band) / np.vdot(fine_band(added), band)
    noise = np.std(grainy - truth + gain * (added - detail(truth))) / _NOISE
    distance = np.hypot(*(np.indices((256, 256)) - 127.3))
    halo = np.abs(gain * detail(np.float32(np.clip(_RADIUS + 0.5 - distance, 0, 1))))
    return float(noise), float(halo.max()), float(halo.sum() / (2 * np.pi * _RADIUS))


def compact_model(picture, learn, **settings):
    shape = {"rank": 1, "tile": 128, "tile_overlap": 0}
    return fastktd.LRD(sweeps=20, learn=learn, **shape, **settings).fit(picture, sigma=0)


def best_linear_filter(truth, grainy):
    """The limit 1/w of one γ for the whole picture, with γ chosen by looking at the truth."""
    rough = np.add.outer(*((np.pi * np.arange(n) / n) ** 2 for n in truth.shape))
    spectrum = fft.dctn(grainy)
    results = (fft.idctn(spectrum / (1 + g * rough)) for g in np.geomspace(0.01, 100, 41))
    return min(results, key=lambda result: rmse(result, truth))


def main(paths):
    from skimage import data, io, util

    truth = util.img_as_float32(io.imread(paths[0], as_gray=True) if paths else data.camera())

    def psnr(*results):
        return "".join(f"{-20 * np.log10(rmse(result, truth)):8.2f}" for result in results)

    print("Denoising, PSNR: noisy, LRD, best linear filter, LRD-TV")
    for level in (10, 25, 50):
        grainy = noisy(truth, level / 255)
        plain, tv = (
            fastktd.denoise(grainy, level / 255, method=fastktd.LRD(**settings))
            for settings in ({"gamma": 0, "rank": 1}, {})
        )
        print(f"  sigma {level:<14}{psnr(grainy, plain, best_linear_filter(truth, grainy), tv)}")
    print("Filling, PSNR: the blur that LRD starts from, LRD")
    for share in (0.5, 0.8):
        holed = dropped(truth, share)
        fills = (fastktd.complete(holed, method=method) for method in (PlainBlur(), "lrd"))
        print(f"  {share:.0%} missing{psnr(*fills)}")
    print(f"Enhancing fine detail {DETAIL_GAIN} times: noise gain, halo height, halo area")
    masks = {f"unsharp mask, {width} px": unsharp_detail(width) for width in (1, 2, 3)}
    for name, detail in {"LRD": lrd_detail, **masks}.items():
        print(f"  {name:20}" + "".join(f"{value:8.2f}" for value in side_effects(detail, truth)))
    print(f"Representing {truth.size} pixels: parameters, PSNR")
    for settings in ({}, {"alpha": 10}):
        for learn in (0, 40):
            model = compact_model(truth, learn, **settings)
            name = f"learn {learn:2} {settings or ''}"
            print(f"  {name:23}{model.parameter_count:8}{psnr(model.reconstruct())}")


if __name__ == "__main__":
    main(sys.argv[1:])
