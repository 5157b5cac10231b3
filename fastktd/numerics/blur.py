"""Blurred data, and the linear step of undoing its blur."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import correlate1d, uniform_filter

from fastktd.numerics.interpolation import blur
from fastktd.numerics.psf import reach
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats

# Keeps the spectrum finite at frequency zero.
_LOWEST_FREQUENCY = 1e-2
# Detail with under this share of the noise's power cannot be told from none.
_FAINTEST = 0.02
# Detail with over this many times the median's power, such as a bright star, does not count toward
# the scene's. Its ringing is treated as noise, whose variance grows as the excess to this power.
_BRIGHTEST, _GLARE = 20, 0.7
# The first estimate is a Wiener filter's for this many times the noise's variance.
_CAUTION = 3.4
# The stopband is where |H|² is under this, and is at least this share of the frequencies.
_STOPPED, _STOPBAND_SHARE = 1e-4, 0.1
# Entries that part the two margins of an axis, which meet on a periodic grid.
_SLACK = 4
# Conjugate gradients stop once a step saves less than this, in noise variances an unknown entry.
_TOLERANCE, _MOST_STEPS = 2e-4, 60
# The errors in the PSF's width, and the changes to the spectrum's slope, that are tried. The slope
# may only steepen: a flatter one would explain away a Gaussian that is too wide.
_WIDTH_ERRORS = np.array([0, 0.02, 0.04, 0.08, 0.15, 0.3], np.float32)
_TILTS = np.array([-1, -0.5, 0], np.float32)
# An error of a tenth must gain this log-likelihood for each frequency probed, and this in all.
_PROBES, _EVIDENCE_EACH, _EVIDENCE = 1 << 11, 0.006, 10
# The factor on that evidence for each error. It climbs, since the largest leaves little to sharpen.
_UNLIKELINESS = np.sqrt(10 * _WIDTH_ERRORS) + (10 * _WIDTH_ERRORS) ** 3 / 5
# What a wrong PSF leaves is not random, and does the harm of noise this many times as strong.
_MISFIT = 3
# Flux is kept over a Gaussian this wide, or narrower with three axes.
_FLUX_WIDTH = 12.0
_LEAST_LIGHT = np.float32(1e-3)


class Blurred(NamedTuple):
    """Channels-first data in units of each channel's noise."""

    values: Floats  # with a first guess at the gaps
    measured: Bools
    saturated: Bools  # not measured, but at least their value
    variances: Floats  # of each entry's noise; 1 on average
    psf: Doubles  # as `psf.laid_out` gives it
    floor: Floats  # each channel's zero if it has no negative entry, or else −inf


class Inverse:
    """Least squares for the scene x behind y = H·x, with a pull toward an earlier estimate.

    The scene has a margin, since light enters from beyond the frame. There, in gaps and where y is
    saturated, y is one more unknown; given it, the solve is a division in the Fourier domain
    (Reeves, 2005). Those unknowns are found by conjugate gradients, and kept from solve to solve.
    """

    def __init__(self, data: Blurred) -> None:
        self.data, lengths = data, data.values.shape
        blurred = (axis for axis, n in enumerate(data.psf.shape) if axis and n > 1)
        self.axes = tuple(blurred) or (len(lengths) - 1,)
        self.shape = tuple(
            fft.next_fast_len(n + 2 * r + _SLACK, True) if axis in self.axes else n
            for axis, (n, r) in enumerate(zip(lengths, (0, *reach(data.psf)), strict=True))
        )
        self._pads = [
            ((m - n) // 2, (m - n + 1) // 2) for m, n in zip(self.shape, lengths, strict=True)
        ]
        self.frame = tuple(slice(a, a + n) for (a, _), n in zip(self._pads, lengths, strict=True))
        self._completed = self.padded(data.values)
        self._unknown = np.flatnonzero(~np.pad(data.measured, self._pads))
        self.response = self._transfer(data.psf)
        self.gains = np.square(np.abs(self.response))  # less where the PSF is in doubt
        self._trust: Any = 1
        self.power, self.glare = self._measured_power()

    def _transfer(self, taps: Doubles) -> Array:
        """The response to `taps`. The grid is periodic, and their middle goes to its origin."""
        sizes = [self.shape[a] if a in self.axes else n for a, n in enumerate(taps.shape)]
        places = [(np.arange(n) - n // 2) % m for n, m in zip(taps.shape, sizes, strict=True)]
        wrapped = np.zeros(sizes, np.float32)
        np.add.at(wrapped, np.ix_(range(len(taps)), *places[1:]), taps.astype(np.float32))
        return self.forward(wrapped)

    def padded(self, values: Floats) -> Floats:
        return np.pad(values, self._pads, "edge")

    def forward(self, values: Floats) -> Array:
        # SciPy keeps the plans. One worker, as it does not promise the same rounding with more.
        return fft.rfftn(values, axes=self.axes)

    def backward(self, spectrum: Array) -> Floats:
        """Overwrites `spectrum`."""
        return fft.irfftn(spectrum, [self.shape[a] for a in self.axes], self.axes, overwrite_x=True)

    def blurred(self, scene: Floats) -> Floats:
        return self.backward(self.forward(scene) * self.response)[self.frame]

    def _frequencies(self, axis: int) -> Floats:
        along = 2 * np.pi * fft.fftfreq(self.shape[axis])[: self.gains.shape[axis]]
        return along.astype(np.float32).reshape(-1, *[1] * (self.gains.ndim - 1 - axis))

    def roughness(self) -> Floats:
        """The response of the negative Laplacian: about frequency squared."""
        least = np.full((1,) * self.gains.ndim, _LOWEST_FREQUENCY**2, np.float32)
        return sum((4 * np.sin(self._frequencies(axis) / 2) ** 2 for axis in self.axes), least)

    def spectrum(self) -> Floats:
        """The scene's spectrum for a `power` of 1: that of sharp edges, ω to the −(axes + 1)."""
        return self.roughness() ** np.float32(-(len(self.axes) + 1) / 2)

    def mean(self, spectrum: Floats) -> Floats:
        """Each channel's mean over all frequencies, of which a real transform holds half."""
        last = self.axes[-1]
        whole = spectrum.sum(self.axes, keepdims=True) * 2
        return (whole - spectrum.take([0], last).sum(self.axes, keepdims=True)) / math.prod(
            self.shape[axis] for axis in self.axes
        )

    def _measured_power(self) -> tuple[Floats, Floats]:
        """The scene's `power`, from the curvature that the blur passes, and each entry's glare."""
        data, others = self.data, tuple(range(1, len(self.shape)))
        curvature = sum(correlate1d(data.values, [1, -2, 1], axis) for axis in self.axes)
        curvature = np.pad(curvature * data.measured / np.sqrt(data.variances), self._pads)
        local = np.square(self.blurred(curvature))
        uniform_filter(local, [4 * r + 5 for r in reach(data.psf)], local, axes=others)
        places = probes(local[0].size, _PROBES)
        pairs = zip(local, data.measured, strict=True)
        samples = (plane.take(places)[seen.take(places)] for plane, seen in pairs)
        medians = [np.median(sample) if sample.size else 0 for sample in samples]
        passed = self.gains * self.roughness() ** 2
        noise, scene = self.mean(passed), self.mean(passed * self.gains * self.spectrum())
        most = _BRIGHTEST * np.maximum(
            np.reshape(medians, data.floor.shape), noise, dtype=np.float32
        )
        found = np.minimum(local, most).sum(others, keepdims=True)
        found /= np.maximum(data.measured.sum(others, keepdims=True), 1)
        power = np.maximum(found - noise, _FAINTEST * noise) / scene
        return power, np.maximum(local / most, 1) ** np.float32(_GLARE)

    def stopband_variance(self) -> Floats:
        """An upper bound on each channel's noise: the data's power where the blur passes no scene.

        The lowest such frequencies count most, as it is their noise that a solve amplifies.
        """
        data, others = self.data, tuple(range(1, len(self.shape)))
        window = np.ones((1,) * len(self.shape), np.float32)
        for axis in self.axes:
            taps = np.hanning(data.values.shape[axis] + 2)[1:-1].astype(np.float32)
            window = window * taps.reshape(-1, *[1] * (len(others) - axis))
        found = self.forward(np.pad(window * data.values / np.sqrt(data.variances), self._pads))
        weights = (self.gains <= np.quantile(self.gains, _STOPBAND_SHARE)) | (self.gains < _STOPPED)
        weights = weights / self.roughness() ** (len(self.axes) / 2)
        power = (np.square(np.abs(found)) * weights).sum(others, keepdims=True)
        energy = (window**2 * data.measured).sum(others, keepdims=True) + np.float32(1e-6)
        return power / (weights.sum(others, keepdims=True) * energy)

    def _sensitivity(self) -> Floats:
        """|dH/ds|², where s is the logarithm of the PSF's width."""
        psf, change = self.data.psf, np.zeros_like(self.response)
        for axis in self.axes:
            places = np.arange(psf.shape[axis]).reshape(-1, *[1] * (psf.ndim - 1 - axis))
            moments = psf * (places - (psf * places).sum(self.axes, keepdims=True))
            change += self._transfer(moments) * self._frequencies(axis)
        return np.square(np.abs(change))

    def _width_error(self, scene: Floats, sensitivity: Floats) -> float:
        """The least error in the PSF's width that explains light where it should pass none.

        Whittle's likelihood tries the periodogram against 1 + a·ω⁻ᵖ·(|H|² + error²·|dH/ds|²).
        """
        periodogram = np.square(np.abs(self.forward(self._completed)))
        periodogram /= math.prod(self.data.values.shape[axis] for axis in self.axes)
        telling = (scene * (self.gains + sensitivity / 10) > 1) & (sensitivity > self.gains / 10)
        places = np.flatnonzero(np.broadcast_to(telling, periodogram.shape))
        if not places.size:
            return 0
        picks = np.unravel_index(places[probes(places.size, _PROBES)], periodogram.shape)
        found, scene, rough, gains, sensitivity = (
            np.broadcast_to(array, periodogram.shape)[picks]
            for array in (periodogram, scene, self.roughness(), self.gains, sensitivity)
        )
        tilts = (rough / np.median(rough)) ** _TILTS[:, None, None]
        models = scene * tilts * (gains + _WIDTH_ERRORS[:, None] ** 2 * sensitivity)
        for _ in range(4):  # a fixed-point search for a
            shares = models / (1 + models)
            models *= np.average(found / (1 + models), -1, shares + 1e-20, keepdims=True) + 1e-6
        costs = (np.log1p(models) + found / (1 + models)).mean(-1).min(0)
        # Unknown entries were made up under the model, so they bias this test.
        known = max(1 - self._unknown.size / self._completed.size, 0.01)
        costs += (_EVIDENCE_EACH / known**2 + _EVIDENCE / found.size) * _UNLIKELINESS
        return float(_WIDTH_ERRORS[costs.argmin()])

    def start(self) -> Floats:
        """A cautious Wiener estimate. What it leaves unexplained decides how far H is trusted."""
        spectrum = self.power * self.spectrum()
        scene, sensitivity = self.solved(None, _CAUTION / spectrum), self._sensitivity()
        if not (error := self._width_error(spectrum, sensitivity)):
            return scene
        self._trust = 1 / (1 + (_MISFIT * error) ** 2 * sensitivity * spectrum)
        self.gains = self.gains * self._trust
        return self.solved(None, _CAUTION / spectrum)

    def linear_error(self) -> Array:
        """The variance of each channel's error after a Wiener filter."""
        return self.mean(1 / (self.gains + 1 / (self.power * self.spectrum())))

    def solved(self, toward: Floats | None, pull: Array) -> Floats:
        """The x that minimises ‖H·x − y‖² + pull·‖x − toward‖²; `pull` may vary with frequency."""
        residual, inverse = self.forward(self._completed), 1 / (self.gains + pull)
        if toward is not None:
            residual -= self.response * self.forward(toward)
        inverse *= self._trust
        self._complete(residual, pull * inverse)
        residual *= self.response.conj() * inverse
        scene = self.backward(residual)
        return scene if toward is None else np.add(scene, toward, out=scene)

    def _complete(self, residual: Array, weights: Floats) -> None:
        """Move the unknown data so as to minimise Σ weights·|residual|², and update `residual`."""
        unknown, spread = self._unknown, np.zeros(self.shape, np.float32)
        descent = -self.backward(weights * residual).take(unknown)
        direction, size = descent.copy(), float(descent @ descent)
        for _ in range(_MOST_STEPS):
            spread.put(unknown, direction)
            change = self.forward(spread)
            turn = self.backward(weights * change).take(unknown)
            if not (curvature := float(direction @ turn)) > 0:
                break
            step = size / curvature
            self._completed.ravel()[unknown] += step * direction
            change *= step
            residual += change
            if step * size < _TOLERANCE * unknown.size:
                break
            descent -= step * turn
            size, earlier = float(descent @ descent), size
            direction = descent + size / earlier * direction
        if self.data.saturated.any():
            completed = self._completed[self.frame]
            shortfall = np.maximum(self.data.values - completed, 0) * self.data.saturated
            completed += shortfall
            residual += self.forward(np.pad(shortfall, self._pads))

    def finished(self, scene: Floats) -> Floats:
        """The frame of `scene`, above its floor and with the data's flux in every neighbourhood."""
        data, scene = self.data, np.maximum(scene, self.data.floor)
        model, scene = self.blurred(scene), scene[self.frame]
        # Light that cannot be negative is scaled, and anything else is shifted.
        bounded = np.isfinite(data.floor)
        light, width = (
            np.where(bounded, model - data.floor, 1),
            _FLUX_WIDTH ** min(2 / len(self.axes), 1),
        )
        lacking, held = (
            blur(a * data.measured, width, self.axes) for a in (data.values - model, light)
        )
        change = lacking / np.maximum(held, _LEAST_LIGHT) * np.where(bounded, scene - data.floor, 1)
        return np.maximum(scene + change, data.floor)
