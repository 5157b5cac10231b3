"""Complex frames each have a phase ramp of their own, which hides how alike they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastktd.noise.model import Noise, frozen
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Floats

_WORTH = 0.01  # the share of the data's energy by which neighbours must agree better
_LAG_FACTOR = 4  # each lag refines the slope that the last one found


def _lagged(values: Array, axis: int, lag: int) -> Array:
    """Each entry times the conjugate of the one `lag` before it."""
    lines = np.moveaxis(values, axis, 0)
    return np.moveaxis(lines[lag:] * lines[:-lag].conj(), 0, axis)


def _unwinding(values: Array, plane: tuple[int, ...]) -> Array:
    """The unit numbers that take the mean slope and the mean phase out of each `plane`."""
    turns = np.ones((), np.complex64)
    for axis in plane:
        slope, lag = np.zeros(()), 1
        while 2 * lag <= values.shape[axis]:
            sums = _lagged(values, axis, lag).sum(plane, keepdims=True)
            slope = slope + np.angle(sums * np.exp(-1j * lag * slope)) / lag
            lag *= _LAG_FACTOR
        places = np.arange(values.shape[axis]).reshape(-1, *[1] * (values.ndim - axis - 1))
        turns = turns * np.exp(-1j * slope * places).astype(np.complex64)
    return turns * np.exp(-1j * np.angle((values * turns).sum(plane, keepdims=True)))


def _likeness(values: Array, axes: Sequence[int]) -> float:
    """How well neighbours agree. Noise adds nothing to it, whatever its phase."""
    return sum(float(_lagged(values, axis, 1).real.sum(dtype=float)) for axis in axes)


def _joined(values: Floats) -> Array:
    real, imaginary = np.split(values, 2)
    return real + 1j * imaginary


def from_imaginary(noise: Noise) -> Noise:
    """The noise of both parts, given that of the imaginary one, which holds little signal."""
    mixing = frozen(np.kron(np.eye(2), noise.mixing)) if noise.mixing else ()
    return replace(
        noise,
        sigma=noise.sigma * 2,
        curves=(),
        mixing=mixing,
        spectra=noise.spectra * 2,
        sparse=False,
    )


def is_circular(problem: Problem, noise: Noise) -> bool:
    """Whether the data is complex, and its noise the same at any phase."""
    if not np.iscomplexobj(problem.data) or noise.curves or noise.roughness:
        return False
    half = len(noise.sigma) // 2
    apart = not noise.mixing or not np.any(np.array(noise.mixing)[:half, half:])
    return apart and noise.sigma[:half] == noise.sigma[half:] and all(noise.sigma)


def unwound(problem: Problem) -> tuple[Problem, Callable[[Floats], Floats]]:
    """`problem` without its frames' ramps, if neighbours then agree better; and the way back."""
    axes = [axis for axis in problem.ordered if problem.values.shape[axis] > 1]
    values = _joined((problem.values - problem.zero) * problem.observed)
    best, chosen = _likeness(values, axes) + _WORTH * float(np.vdot(values, values).real), None
    for plane in dict.fromkeys([tuple(axes[-2:]), tuple(axes[:2])] if axes else []):
        turns = _unwinding(values, plane)
        if (likeness := _likeness(values * turns, axes)) > best:
            best, chosen = likeness, turns
    if chosen is None:
        return problem, lambda clean: clean
    values *= chosen

    def back(clean: Floats) -> Floats:
        turned = _joined(clean) * chosen.conj()
        return np.concatenate([turned.real, turned.imag]) + problem.zero

    return replace(problem, values=np.concatenate([values.real, values.imag])), back
