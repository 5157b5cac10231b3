"""Small data of each kind, and the plain methods that the grouped one must beat."""

from functools import cache

import numpy as np
from scipy import ndimage

from asv_benchmarks import samples

#: How to make each kind, and its channel axis.
_KINDS = {
    "grey": (lambda: samples.grey((120, 131)), None),
    "photo": (lambda: samples.photo((120, 131)), -1),
    "video": (lambda: samples.video((10, 44, 50)), None),
    "colour video": (lambda: samples.video((8, 40, 44, 3)), -1),
    "cube": (lambda: samples.cube((96, 90, 16)), -1),
    "volume": (lambda: samples.volume((26, 28, 30)), None),
    "series": (lambda: samples.series((6, 18, 22, 24)), None),
    "signal": (lambda: samples.signal(20_001), None),
}
KINDS = list(_KINDS)


@cache
def scene(kind):
    """The truth, and the keywords that describe it."""
    make, channel_axis = _KINDS[kind]
    return make(), {"channel_axis": channel_axis}


def psnr(estimate, truth):
    return -20 * np.log10(samples.rmse(estimate, truth))


def _along(line):
    seen = np.flatnonzero(np.isfinite(line))
    return np.interp(range(len(line)), seen, line[seen]) if seen.size else line


def linear(data):
    """Linear interpolations along each axis, and their average; the mean where none reaches."""
    each = np.ma.masked_invalid([np.apply_along_axis(_along, a, data) for a in range(data.ndim)])
    return [estimate.filled(np.nanmean(data)) for estimate in (*each, each.mean(0))]


def blurs(data, channel_axis):
    """Gaussian blurs of several widths that skip the gaps."""
    seen, results = np.isfinite(data), []
    for width in (0.4, 0.6, 0.8, 1.1, 1.5, 2, 3):
        widths = np.full(data.ndim, float(width))
        if channel_axis is not None:
            widths[channel_axis] = 0
        sums, weights = (
            ndimage.gaussian_filter(a, widths) for a in (np.nan_to_num(data), 1.0 * seen)
        )
        results.append((sums + 1e-9 * np.nanmean(data)) / (weights + 1e-9))
    return results


def best_plain_fill(data, truth, channel_axis):
    """The PSNR of whichever interpolation or blur turns out best."""
    estimates = linear(data) + blurs(data, channel_axis)
    return max(psnr(np.where(np.isnan(data), estimate, data), truth) for estimate in estimates)
