"""Other training-free tools, each called on an array from 0 to 1 with NaN for its gaps."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout

import bm3d
import cv2
import numpy as np
import pandas as pd
import patchmatch
import pydineof
import tensorly
import xarray as xr
from scipy import ndimage
from skimage import restoration
from sklearn.impute import IterativeImputer
from statsmodels.tsa.statespace.dynamic_factor_mq import DynamicFactorMQ

from fastktd.runtime.arrays import Array, Floats

type Method = Callable[[Floats], Array]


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


def patch_match(data: Floats) -> Array:
    patchmatch.set_random_seed(0)
    return patchmatch.inpaint(_as_bytes(data), _lost_pixels(data), patch_size=3) / 255


def biharmonic(data: Floats) -> Array:
    return restoration.inpaint_biharmonic(np.nan_to_num(data), _lost_pixels(data), channel_axis=-1)


def tensorly_cp(data: Floats, rank: int) -> Array:
    known = np.isfinite(data)
    start = np.nan_to_num(data.astype(np.float64), nan=float(np.nanmean(data)))
    settings = {"init": "random", "random_state": 0, "l2_reg": 1e-3}
    return tensorly.cp_to_tensor(
        tensorly.decomposition.parafac(start, rank, mask=known, **settings)
    )


def dineof(data: Floats) -> Array:
    """It takes logarithms, so it is given values as far from zero as temperatures in kelvin."""
    dates = xr.DataArray(data + 5, {"time": np.arange(len(data))}, ("time", "y", "x"))
    with redirect_stdout(io.StringIO()):
        return pydineof.run_2D(dates, nev=15, ncv=21, seed=0).to_numpy() - 5


def linear_in_time(data: Floats) -> Array:
    table = pd.DataFrame(data.reshape(len(data), -1)).interpolate(limit_direction="both")
    return table.fillna(np.nanmean(data)).to_numpy().reshape(data.shape)


def chained_regression(data: Floats) -> Array:
    return IterativeImputer(random_state=0).fit_transform(data)


def kalman_smoother(data: Floats) -> Array:
    """A factor for each four columns, and an autoregression for what is left of each column."""
    table = pd.DataFrame(data.astype(float)).add_prefix("column ")  # an array's NaN would spread
    model = DynamicFactorMQ(table, factor_multiplicities=data.shape[1] // 4)
    return model.fit(maxiter=30, disp=False).predict(information_set="smoothed").to_numpy()


def blind_bm3d(data: Floats) -> Array:
    return bm3d.bm3d(data, restoration.estimate_sigma(data))


def blind_nl_means(data: Floats) -> Array:
    sigma = restoration.estimate_sigma(data)
    return restoration.denoise_nl_means(data, 5, 6, h=0.8 * sigma, sigma=sigma)


def hampel(data: Floats, width: int) -> Array:
    """Entries over three robust standard deviations from their window's median take that median."""
    reach, axes = width // 2, tuple(range(-data.ndim, 0))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(data, reach, "reflect"), (width,) * data.ndim
    )
    median = ndimage.median_filter(data, width, mode="mirror")
    spread = 1.4826 * np.median(np.abs(windows - np.expand_dims(median, axes)), axes)
    return np.where(np.abs(data - median) > 3 * spread, median, data)


def _with_margin(method: Method, data: Floats, psf: Floats) -> Array:
    """scikit-image's methods get a mirrored margin, or their borders would ring."""
    margin = max(psf.shape)
    return method(np.pad(data, margin, "symmetric"))[(slice(margin, -margin),) * psf.ndim]


def unsupervised_wiener(data: Floats, psf: Floats) -> Array:
    return _with_margin(
        lambda padded: restoration.unsupervised_wiener(padded, psf, clip=False, rng=0)[0], data, psf
    )


def richardson_lucy(data: Floats, psf: Floats, steps: int) -> Array:
    return _with_margin(
        lambda padded: restoration.richardson_lucy(padded.clip(0), psf, steps, False), data, psf
    )
