"""The public functions."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Unpack

from numpy.typing import ArrayLike

from fastktd.keywords import Measuring, Restoring, Running, public
from fastktd.methods.protocols import (
    DEFAULT_QUALITY,
    Deconvolver,
    Denoiser,
    Enhancer,
    Filler,
    Quality,
)
from fastktd.running import run, sample_of
from fastktd.runtime.progress import reporting
from fastktd.runtime.threads import budget
from fastktd.tasks.deconvolving import Deconvolving
from fastktd.tasks.denoising import Denoising, denoising
from fastktd.tasks.enhancing import DEFAULT_GAIN, Enhancing
from fastktd.tasks.filling import Filling
from fastktd.tasks.finding import Finding
from fastktd.tasks.noisy_filling import completing

if TYPE_CHECKING:
    from fastktd.noise import Noise

Bounds = tuple[float | None, float | None]


@public
def complete(
    data: ArrayLike,
    sigma: "ArrayLike | Noise | None" = None,
    *,
    max_gap: int | str | timedelta | None = None,
    bounds: Bounds | Mapping[Any, Bounds] | None = None,
    return_std: bool = False,
    texture: bool = False,
    despike: bool | Literal["auto"] = "auto",
    destripe: bool | int | str = False,
    method: str | Filler = "auto",
    quality: Quality = DEFAULT_QUALITY,
    **keywords: Unpack[Restoring],
) -> Any:
    """Fill the gaps in `data`.

    Observed entries come back bit for bit. A series with no negative entry gets no negative fill,
    and no fill passes a limit that its series rests on.

    Parameters
    ----------
    {data}
    sigma : "auto", float, array_like or Noise, optional
        The noise, as in `denoise`. If it is given, the observed entries are denoised too.
    max_gap : int or duration, optional
        Entries stay gaps where they lie in a run, square or cube of gaps wider than this along
        the ordered axes. A duration, such as "6h", counts along a time axis alone.
    bounds : (low, high) or mapping, optional
        Limits for the fills, with None for no limit; or such a pair by column or variable.
    return_std : bool
        Also return the standard deviation of each entry's error. It takes about three times as
        long, and the fill is the same.
    texture : bool
        Give wide holes believable detail, copied from round them, for pictures that people look
        at. That detail was never there, so it is not for measurements.
    despike : bool or "auto"
        As in `denoise`. Without `sigma`, "auto" changes no observed entry: it only keeps spikes
        out of the fills.
    destripe : bool, int or str
        As in `denoise`. It changes observed entries.
    {description}
    method : {{"auto", "grouped", "lowrank", "ktd", "lrd"}} or settings such as ``KTD(...)``
        "auto" tries "grouped" and "lowrank" on hidden entries, and blends them if that pays.
    {dtype}
    {quality}
    {threads}
    {progress}

    Returns
    -------
    {result}
    std : array
        Only with `return_std`: floats in the same units and container; 0 where observed, and NaN
        where nothing was filled. Fill ± 1.96 std holds the truth at about 95% of the gaps.

    Warns
    -----
    UserWarning
        If a colour channel has no observed entry, or a table's series has none and stays a gap.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> fastktd.complete([2.0, 2.0, np.nan, 2.0]).round(3)
    array([2., 2., 2., 2.])
    """
    task = completing(
        method,
        quality,
        sigma,
        texture,
        max_gap=max_gap,
        bounds=bounds,
        return_std=return_std,
        despike=despike,
        destripe=destripe,
    )
    return run(task, data, keywords)


@public
def denoise(
    data: ArrayLike,
    sigma: "ArrayLike | Noise | None" = None,
    *,
    strength: float = 1.0,
    rician: bool = False,
    despike: bool | Literal["auto"] = "auto",
    destripe: bool | int | str = False,
    method: str | Denoiser = "auto",
    quality: Quality = DEFAULT_QUALITY,
    **keywords: Unpack[Restoring],
) -> Any:
    """Remove the noise from `data`.

    Gaps stay as they are and spread nowhere. Where the noise is under two steps of an integer
    result, rounding keeps local means: a flat 0.4 becomes two ones in five, not all zeros.

    Parameters
    ----------
    {data}
    sigma : "auto", float, array_like or Noise, optional
        The noise's standard deviation in the data's units: for all channels, for each, or as a
        map that broadcasts against the data. By default `estimate_noise` measures it.
    strength : float
        Multiplies the noise's level, measured or given.
    rician : bool
        The data is the magnitude of complex numbers, as in MRI: take off the bias that noise
        gives it. `sigma` is then that of the real or the imaginary part.
    despike : bool or "auto"
        True replaces what `find_spikes` finds. "auto" replaces only salt and pepper; a lone point
        may be a star, so it stays, and is kept from its neighbours. False looks for nothing.
    destripe : bool, int or str
        Remove offsets that a whole row or column shares. True tries both. Or give the axis that
        the stripes run along: 0 for a picture's columns.
    {description}
    method : {{"auto", "grouped", "lowrank", "lrd"}} or settings such as ``LRD(...)``
        "auto" is "lowrank" for data with unordered axes, and otherwise "grouped".
    {dtype}
    {quality}
    {threads}
    {progress}

    Returns
    -------
    {result}

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> noisy = np.random.default_rng(0).normal(size=(64, 64))
    >>> bool(fastktd.denoise(noisy).std() < 0.3)
    True
    """
    task = denoising(
        method=method,
        quality=quality,
        sigma=sigma,
        strength=strength,
        rician=rician,
        despike=despike,
        destripe=destripe,
    )
    return run(task, data, keywords)


@public
def find_spikes(data: ArrayLike, **keywords: Unpack[Measuring]) -> Any:
    """Mark what `despike=True` replaces: hot and dead pixels, cosmic rays, dust and glitches.

    Parameters
    ----------
    {data}
    {description}
    {threads}

    Returns
    -------
    array of bool
        With the shape and container of `data`; lazy if that is a Dask array. Gaps are False.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> wave = np.random.default_rng(0).normal(np.sin(np.arange(400) / 20), 0.05)
    >>> wave[123] += 2
    >>> np.flatnonzero(fastktd.find_spikes(wave)).tolist()
    [123]
    """
    return run(Finding(), data, {**keywords, "dtype": None, "progress": False})


@public
def deconvolve(
    data: ArrayLike,
    psf: ArrayLike,
    sigma: "ArrayLike | Noise | None" = None,
    *,
    method: str | Deconvolver = "auto",
    quality: Quality = DEFAULT_QUALITY,
    **keywords: Unpack[Restoring],
) -> Any:
    """Undo a known blur in `data`, and remove its noise.

    Gaps stay as they are, and saturated entries count as lower bounds. Flux is kept, and data with
    no negative entry gets none.

    Parameters
    ----------
    {data}
    psf : array_like, or a list of one for each channel
        The point-spread function, on the last 1 to 3 ordered axes; any axes before those are like
        time. Its middle is at index n // 2, and it need not sum to 1.
    sigma : float, sequence of float or Noise, optional
        The noise's standard deviation in the data's units, for all channels or for each.
        By default `estimate_noise` measures it.
    {description}
    method : {{"auto", "grouped", "lrd"}} or settings such as ``LRD(...)``
        "auto" is "grouped".
    {dtype}
    {quality}
    {threads}
    {progress}

    Returns
    -------
    {result}

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> bars, psf = np.arange(400) // 20 % 2, np.ones(9) / 9
    >>> blurred = np.random.default_rng(0).normal(np.convolve(bars, psf, "same"), 0.01)
    >>> bool(np.std(fastktd.deconvolve(blurred, psf) - bars) < np.std(blurred - bars) / 2)
    True
    """
    return run(Deconvolving(method, quality, psf, sigma), data, keywords)


@public
def enhance(
    data: ArrayLike,
    gain: float = DEFAULT_GAIN,
    *,
    method: str | Enhancer = "lrd",
    quality: Quality = DEFAULT_QUALITY,
    **keywords: Unpack[Restoring],
) -> Any:
    """Strengthen the fine detail of `data`: the result is data + gain · detail.

    Gaps stay as they are.

    Parameters
    ----------
    {data}
    gain : float
        How much detail to add. 0 returns the input, and a negative gain softens.
    {description}
    method : "lrd" or Enhancement
        The filters, and what counts as detail in each.
    {dtype}
    {quality}
    {threads}
    {progress}

    Returns
    -------
    {result}

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> ripples = np.sin(np.arange(64.0)) * np.ones((64, 1))
    >>> bool(fastktd.enhance(ripples, gain=1.5).std() > ripples.std())
    True
    """
    return run(Enhancing(method, quality, gain), data, keywords)


@public
def estimate_noise(
    data: ArrayLike, *, rician: bool = False, **keywords: Unpack[Measuring]
) -> "Noise":
    """Measure the noise in `data`; a Dask array is measured on a sample.

    Parameters
    ----------
    {data}
    rician : bool
        As in `denoise`.
    {description}
    {threads}

    Returns
    -------
    Noise
        Its `sigma` is in the data's units, for each channel. `denoise` takes it as `sigma`.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> noisy = np.random.default_rng(0).normal(scale=5, size=(128, 128))
    >>> round(float(fastktd.estimate_noise(noisy).sigma[0]))
    5
    """
    task = Denoising(rician=rician)
    with budget(keywords["threads"]):
        return task.noise(sample_of(data, keywords, task=task))


@public
def holdout_error(
    data: ArrayLike,
    *,
    method: str | Filler = "auto",
    quality: Quality = DEFAULT_QUALITY,
    **keywords: Unpack[Running],
) -> float:
    """How wrong `complete` is likely to be, with no truth at hand.

    Hides observed entries in gaps shaped like the real ones, fills them and compares. A Dask
    array is measured on a sample.

    Parameters
    ----------
    {data}
    {description}
    method : str or settings
        As in `complete`.
    {quality}
    {threads}
    {progress}

    Returns
    -------
    float
        The root-mean-square error to expect over the gaps, in the data's units.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> wave = np.sin(np.arange(400) / 20)
    >>> wave[np.random.default_rng(0).random(400) < 0.2] = np.nan
    >>> fastktd.holdout_error(wave) < 0.1
    True
    """
    from fastktd.numerics.cross_validation import error

    task = Filling(method, quality)
    with budget(keywords["threads"]), reporting(keywords["progress"]) as report:
        problem = sample_of(data, keywords, with_gaps=True)
        task.settle(problem)  # judge the settings that complete() would choose
        return error(problem, lambda hidden: task.estimate(hidden, report))
