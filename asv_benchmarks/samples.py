"""Seeded synthetic data for the benchmarks: float32 in 0..1, the same on every call.

Features have a fixed size in samples, so a larger array holds more of them and is no easier.
"""

import numpy as np
from scipy import ndimage

_REGIONS = 16  # two fields, each cut into four levels
_REGION_WIDTH = 40
_GRAIN = 0.01  # detail that nothing predicts, as real sensors have


def _axes(shape):
    return np.ix_(*(np.arange(n, dtype=np.float32) for n in shape))


def _field(shape, width, rng):
    """Smooth noise of about unit variance, with features `width` samples across."""
    field = rng.standard_normal([n // width + 4 for n in shape], np.float32)
    for axis, n in enumerate(shape):
        fine = ndimage.uniform_filter1d(field.repeat(width, axis), width, axis)
        field = ndimage.uniform_filter1d(fine, width, axis).take(range(width, width + n), axis)
        field *= 1.35
    return field


def _regions(shape, rng, width=_REGION_WIDTH):
    """Labels of regions with curved, sharp borders."""
    first, second = (np.digitize(_field(shape, width, rng), [-0.7, 0, 0.7]) for _ in range(2))
    return (4 * first + second).astype(np.uint8)


def _scene(shape, channels, rng, width=_REGION_WIDTH):
    """Shaded regions, each with a colour and half of them with stripes; channels last."""
    labels = _regions(shape, rng, width)
    waves = rng.uniform(-0.9, 0.9, (len(shape), _REGIONS)).astype(np.float32)
    phase = sum(wave[labels] * axis for wave, axis in zip(waves, _axes(shape), strict=True))
    depth = (rng.uniform(0.03, 0.12, _REGIONS) * (np.arange(_REGIONS) % 2)).astype(np.float32)
    light = depth[labels] * np.sin(phase) + 0.05 * _field(shape, 24, rng)
    light += _GRAIN * _field(shape, 2, rng)
    colours = rng.uniform(0.25, 0.75, (_REGIONS, 1)) + rng.normal(0, 0.06, (_REGIONS, channels))
    scene = colours.astype(np.float32)[labels]
    scene += light[..., None]
    return scene.clip(0, 1, out=scene)


def _sides(size):
    return (size, size) if np.ndim(size) == 0 else tuple(size)


def _unit(values):
    return ((values - values.min()) / np.ptp(values)).astype(np.float32)


def photo(size):
    """A colour picture, (size, size, 3); `size` may also be (height, width)."""
    return _scene(_sides(size), 3, np.random.default_rng(1))


def grey(size):
    """A grey picture, (size, size); `size` may also be (height, width)."""
    return _scene(_sides(size), 1, np.random.default_rng(2))[..., 0]


def video(shape):
    """(frames, height, width) or (frames, height, width, 3): a disc crosses a panning scene."""
    frames, height, width, *colour = shape
    rng = np.random.default_rng(3)
    channels = colour[0] if colour else 1
    back = _scene((height, width + frames), channels, rng)
    front = _scene((height, width), channels, rng, _REGION_WIDTH // 2)
    rows, columns = _axes((height, width))
    disc = np.hypot(rows - height / 2, columns - width / 2) < min(height, width) / 4
    clip = np.empty((frames, height, width, channels), np.float32)
    for t, frame in enumerate(clip):
        frame[...] = back[:, t // 2 : t // 2 + width]
        moved, inside = (np.roll(layer, (t, 2 * t), (0, 1)) for layer in (front, disc))
        frame[inside] = moved[inside]
    return clip.reshape(shape)


def cube(shape):
    """(height, width, bands): mixtures of six materials with smooth spectra."""
    rng = np.random.default_rng(4)
    shares = np.concatenate([_scene(shape[:2], 3, rng) for _ in range(2)], axis=-1) ** 2
    spectra = np.stack([_unit(_field(shape[2:], max(shape[2] // 6, 2), rng)) for _ in range(6)])
    return _unit(shares @ spectra)


def volume(shape):
    """(depth, height, width): textured tissues with sharp borders."""
    return _scene(tuple(shape), 1, np.random.default_rng(5), _REGION_WIDTH // 2)[..., 0]


def series(shape):
    """(times, depth, height, width): a volume whose parts brighten and fade out of step."""
    lag = 2 * _field(shape[1:], 16, np.random.default_rng(6))
    times = np.arange(shape[0], dtype=np.float32).reshape(-1, *[1] * lag.ndim)
    return volume(shape[1:]) * (0.8 + 0.2 * np.sin(0.5 * times + lag))


def signal(n):
    """(n,): steps, slow drift and bursts of oscillation."""
    return _scene((n,), 1, np.random.default_rng(7), 10 * _REGION_WIDTH)[..., 0]


def table(shape):
    """(sensors, …, times), like traffic counts: only the last axis has an order.

    Eight shared profiles, on a different scale for each sensor, with drift and noise of its own.
    """
    rng = np.random.default_rng(8)
    values = np.zeros(shape, np.float32)
    for term in range(8):
        profile = _field(shape[-1:], 12 - term, rng) / (1 + term)
        for n in reversed(shape[:-1]):
            profile = np.multiply.outer(rng.normal(0.5, 0.6, n).astype(np.float32), profile)
        values += profile
    values /= values.std()
    drift = ndimage.gaussian_filter1d(rng.standard_normal(shape, np.float32), 3)
    values += 0.3 * drift + 0.05 * rng.standard_normal(shape, np.float32)
    sizes = rng.uniform(0.3, 1, shape[:1] + (1,) * (len(shape) - 1))
    return (_unit(values) * sizes).astype(np.float32)


def clouded(shape, share):
    """(dates, y, x) of rough ground with seasons and weather; and it with `share` under clouds."""
    rng = np.random.default_rng(11)
    seasons = np.sin(np.arange(shape[0])[:, None] / 3 + [0, 1.5])
    ground = rng.normal(size=shape[1:]) + np.tensordot(seasons, rng.normal(size=(2, *shape[1:])), 1)
    weather, cover = (ndimage.gaussian_filter(rng.normal(size=shape), (0, 3, 3)) for _ in range(2))
    truth = _unit(ground + 4 * weather + rng.normal(0, 0.1, shape)).astype(np.float32)
    return truth, np.where(cover < np.quantile(cover, share), np.float32(np.nan), truth)


def dropped(truth, share, axes=None):
    """`truth` with NaN in about `share` of its entries.

    Gaps are drawn over `axes` and shared along the others: `axes=(0, 1)` drops whole pixels.
    """
    axes = range(truth.ndim) if axes is None else np.arange(truth.ndim)[list(axes)]
    shape = [n if axis in axes else 1 for axis, n in enumerate(truth.shape)]
    lost = np.random.default_rng(9).random(shape, np.float32) < share
    return np.where(lost, np.float32(np.nan), truth)


def noisy(truth, sigma):
    """`truth` plus white Gaussian noise, unclipped."""
    noise = np.random.default_rng(10).standard_normal(truth.shape, np.float32)
    return truth + np.float32(sigma) * noise


def rmse(a, b):
    """The root of the mean squared difference, over all entries."""
    return float(np.sqrt(np.mean(np.square(np.subtract(a, b)), dtype=np.float64)))
