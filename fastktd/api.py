"""The façade: check, choose, run, wrap."""

from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from fastktd import jobs
from fastktd.casting import checked_dtype
from fastktd.containers import Description, Unwrapped, is_dask, remasked, unwrap
from fastktd.kernels.threads import budget
from fastktd.layout import warn_of_empty_slices
from fastktd.marks import MASKS
from fastktd.method import DEFAULT_QUALITY, Denoiser, Enhancer, Filler, Quality
from fastktd.problem import Problem, numeric, prepare
from fastktd.progress import Report, reporting
from fastktd.units import with_units_axis

if TYPE_CHECKING:
    from fastktd.noise import Noise

Axis = int | str
Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_DOCS = {
    "data": """data : array_like, MaskedArray, DataArray, DataFrame, Series or Dask array
    Numbers on 1 to 5 axes. NaN, ±inf and masked entries are gaps. It is not changed.""",
    "description": """missing, observed : array_like of bool, optional
    True at further gaps, or true everywhere else; give one at most. A mask may omit the
    channel axis, and one frame's mask serves a stack.
nodata : number, optional
    A value that marks gaps. No valid entry of the result has it.
ignore : array_like of bool, optional
    True at entries that are neither used nor changed.
channel_axis : int, str, None or "auto"
    The axis of colours or bands. With three or more axes, "auto" takes a last, or else a
    first, axis of length 4 or less. A DataArray's axes may be given by name.
unordered_axes : int, str or sequence of them
    Axes whose order means nothing, such as stations. A DataFrame's columns are unordered.""",
    "dtype": """dtype : dtype, optional
    The result's dtype; by default the input's. Integers are rounded and clipped.""",
    "quality": """quality : {"fast", "balanced", "best"}
    How much time to spend.""",
    "threads": """threads : int, optional
    The most threads to use; by default every CPU that the process may use, or one for each
    block of a Dask array. The result does not depend on it.""",
    "progress": """progress : bool or callable
    True draws a bar; a callable receives the fraction done.""",
    "result": """array
    With the shape, units and container of `data`; lazy if that is a Dask array.""",
}


def _documented(function: Function) -> Function:
    """Put the shared entries into a docstring."""
    function.__doc__ = cleandoc(function.__doc__ or "").format_map(_SHARED_DOCS)
    return function


def _unwrapped(arguments: dict[str, Any], dtype: DTypeLike | None = None) -> Unwrapped:
    names = (*MASKS, "nodata", "channel_axis", "unordered_axes")
    array, given, wrap = unwrap(arguments["data"], {name: arguments[name] for name in names}, dtype)
    array = array if hasattr(array, "shape") else numeric(array)
    description = with_units_axis(given, array.shape, lambda: _to_measure(array, given))
    return Unwrapped(array, description, wrap)


def _run(job: jobs.Job, arguments: dict[str, Any]) -> Any:
    """Do `job` as the `arguments` of a public function say."""
    dtype, threads = arguments["dtype"], arguments["threads"]
    array, description, wrap = _unwrapped(arguments, dtype)
    if is_dask(array):
        from fastktd.blocks.lazy import lazy_result

        if arguments["progress"]:
            raise ValueError("progress= cannot follow a lazy result; use Dask's progress bar")
        return wrap(lazy_result(job, array, description, dtype, threads))
    with budget(threads), reporting(arguments["progress"]) as report:
        problem = prepare(array, **description)
        checked_dtype(dtype, problem.data.dtype)
        if isinstance(job, jobs.Filling):
            warn_of_empty_slices(problem.layout, problem.observed, problem.gaps, stacklevel=4)
        result = job.merged(problem, job.estimate(problem, report), dtype)
        return wrap(remasked(array, problem, result, job.replaced(problem)))


def _to_measure(array: Any, description: Description, with_gaps: bool = False) -> Problem:
    """The problem in `array`; of a Dask array, a sample."""
    if is_dask(array):
        from fastktd.blocks.lazy import DaskSource

        return DaskSource(array, description).sample(with_gaps)
    return prepare(array, **description)


@_documented
def complete(
    data: ArrayLike,
    sigma: "ArrayLike | Noise | None" = None,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: Axis | None = "auto",
    unordered_axes: Axis | Sequence[Axis] = (),
    method: str | Filler = "auto",
    dtype: DTypeLike | None = None,
    quality: Quality = DEFAULT_QUALITY,
    threads: int | None = None,
    progress: bool | Report = False,
) -> Any:
    """Fill the gaps in `data`.

    Observed entries come back bit for bit, and data with no negative entry gets no negative fill.

    Parameters
    ----------
    {data}
    sigma : float, sequence of float or Noise, optional
        The noise's standard deviation in the data's units, for all channels or for each.
        If it is given, the observed entries are denoised too.
    {description}
    method : {{"auto", "grouped", "lowrank", "ktd", "lrd"}} or settings such as ``KTD(...)``
        "auto" is "lowrank" for data with unordered axes, and otherwise "grouped". On small data
        that looks like a table, it tries both on hidden entries and blends them.
    {dtype}
    {quality}
    {threads}
    {progress}

    Returns
    -------
    {result}

    Warns
    -----
    UserWarning
        If a colour channel, or a slice of an unordered axis, has no observed entry.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> fastktd.complete([2.0, 2.0, np.nan, 2.0]).round(3)
    array([2., 2., 2., 2.])
    """
    return _run(jobs.completing(method, quality, sigma), locals())


@_documented
def denoise(
    data: ArrayLike,
    sigma: "ArrayLike | Noise | None" = None,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: Axis | None = "auto",
    unordered_axes: Axis | Sequence[Axis] = (),
    method: str | Denoiser = "auto",
    dtype: DTypeLike | None = None,
    quality: Quality = DEFAULT_QUALITY,
    threads: int | None = None,
    progress: bool | Report = False,
) -> Any:
    """Remove the noise from `data`.

    Gaps stay as they are and spread nowhere. Where the noise is under two steps of an integer
    result, rounding keeps local means: a flat 0.4 becomes two ones in five, not all zeros.

    Parameters
    ----------
    {data}
    sigma : float, sequence of float or Noise, optional
        The noise's standard deviation in the data's units, for all channels or for each.
        By default `estimate_noise` measures it.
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
    return _run(jobs.Denoising(method, quality, sigma), locals())


def denoise_and_tell(data: ArrayLike, **keywords: Any) -> "tuple[Any, Noise]":
    """`denoise`, and the noise that it worked with, from one pass over the input."""
    arguments = {"data": data, "sigma": None, **(denoise.__kwdefaults__ or {}), **keywords}
    job = jobs.Denoising(arguments["method"], arguments["quality"], arguments["sigma"])
    result = _run(job, arguments)
    assert job.found_noise is not None
    return result, job.found_noise


@_documented
def enhance(
    data: ArrayLike,
    gain: float = jobs.DEFAULT_GAIN,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: Axis | None = "auto",
    unordered_axes: Axis | Sequence[Axis] = (),
    method: str | Enhancer = "lrd",
    dtype: DTypeLike | None = None,
    quality: Quality = DEFAULT_QUALITY,
    threads: int | None = None,
    progress: bool | Report = False,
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
    return _run(jobs.Enhancing(method, quality, gain), locals())


@_documented
def estimate_noise(
    data: ArrayLike,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: Axis | None = "auto",
    unordered_axes: Axis | Sequence[Axis] = (),
    threads: int | None = None,
) -> "Noise":
    """Measure the noise in `data`; a Dask array is measured on a sample.

    Parameters
    ----------
    {data}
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
    from fastktd.noise import estimate

    arguments = locals()
    with budget(threads):
        return estimate(_to_measure(*_unwrapped(arguments)[:2]))


@_documented
def holdout_error(
    data: ArrayLike,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: Axis | None = "auto",
    unordered_axes: Axis | Sequence[Axis] = (),
    method: str | Filler = "auto",
    quality: Quality = DEFAULT_QUALITY,
    threads: int | None = None,
    progress: bool | Report = False,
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
    from fastktd.holdout import error

    arguments = locals()
    job = jobs.Filling(method, quality)
    with budget(threads), reporting(progress) as report:
        problem = _to_measure(*_unwrapped(arguments)[:2], with_gaps=True)
        job.settle(problem)  # judge the settings that complete() would choose
        return error(problem, lambda hidden: job.estimate(hidden, report))
