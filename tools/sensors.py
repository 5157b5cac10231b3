"""Seeded clean data of many kinds, and simulated sensors that add their noise to it.

Values run from 0 to about 255. A sensor takes a scene, a level and a generator, and returns the
truth and the noisy data; the level is about the noise's standard deviation at middle grey.
"""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data as pictures

from asv_benchmarks import samples

SIDE = 256
PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "stereo_motorcycle")

# Scenes


def halved(picture):
    """Reduced twofold, which also hides the picture's own grain."""
    rows, columns = (n // 2 for n in picture.shape[:2])
    quarters = picture[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2, *picture.shape[2:])
    return quarters.mean((1, 3))


@cache
def bundled(name):
    picture = getattr(pictures, name)()
    return np.asarray(picture[0] if isinstance(picture, tuple) else picture, float)


def cropped(picture, rng, side=SIDE):
    top, left = (rng.integers(max(n - side, 0) + 1) for n in picture.shape[:2])
    picture = picture[top : top + side, left : left + side]
    return picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2]


def photo(rng):
    return cropped(halved(bundled(rng.choice(PHOTOS))), rng)


def close_up(rng):
    """A crop of a picture with many pixels, in which little is sharp."""
    zoom = rng.uniform(2, 8)
    part = cropped(halved(bundled(rng.choice(PHOTOS))), rng, int(SIDE / zoom) + 2)
    return cropped(ndimage.zoom(part, (zoom, zoom, 1), order=3), rng).clip(0, 255)


def objects(rng):
    """Shaded discs that hide each other, some of them textured, through a lens."""
    picture, (rows, columns) = np.zeros((SIDE, SIDE, 3)), np.indices((SIDE, SIDE))
    texture = close_up(rng) if rng.random() < 0.5 else photo(rng)
    texture = np.pad(texture, [(0, SIDE - n) for n in texture.shape[:2]] + [(0, 0)], "symmetric")
    for radius in (2 * SIDE, *np.sort(6 / rng.uniform(0.05, 1, rng.integers(10, 120)))[::-1]):
        down, right = rows - rng.uniform(0, SIDE), columns - rng.uniform(0, SIDE)
        shading = 1 + (rng.normal() * down + rng.normal() * right)[..., None] / (8 * radius)
        colour = rng.uniform(20, 220) * rng.uniform(0.6, 1.15, 3) * shading
        colour *= 1 + max(rng.normal(0, 0.4), 0) * (texture / texture.mean() - 1)
        picture = np.where((np.hypot(down, right) < radius)[..., None], colour, picture)
    return _blur(picture, rng.uniform(0.7, 2)).clip(0, 255)


def grey(rng):
    return photo(rng).mean(-1)


def text(rng):
    page = Image.new("L", (SIDE, SIDE), 235)
    size, pen = int(rng.integers(9, 12)), ImageDraw.Draw(page)
    for top in range(0, SIDE, size + 1):
        line = "".join(rng.choice(list("etaoinshrdlucmfwypTAB   "), 90))
        pen.text((0, top), line, 25, ImageFont.load_default(size))
    return np.asarray(page, float)


def barcode(rng):
    cell = rng.integers(2, 4)
    return 30 + 200.0 * np.kron(rng.integers(0, 2, (SIDE // cell,) * 2), np.ones((cell, cell)))


def chirp(rng):
    times = np.arange(8000)
    return 128 + 100 * np.sin(rng.uniform(0.4, 1.4) * times**2 / times.size)


def zone_plate(rng):
    rows, columns = np.indices((SIDE, SIDE)) - SIDE / 2
    return 128 + 100 * np.cos(rng.uniform(1, 2) * (rows**2 + columns**2) / SIDE)


def _points(shape, share, rng):
    return 20 + rng.uniform(60, 230, shape) * (rng.random(shape) < share)


def spike_train(rng):
    return _points(8000, 0.05, rng)


def point_sources(rng):
    return _points((SIDE, SIDE), 0.03, rng)


def stars(rng):
    """A crowded field, with many more faint stars than bright ones."""
    fluxes = rng.pareto(1.2, (SIDE, SIDE)) * (rng.random((SIDE, SIDE)) < 0.05)
    return 20 + ndimage.gaussian_filter(40 * fluxes.clip(0, 500), 1.2)


def cells(rng, shape=(20, 96, 96)):
    """Bright, textured blobs on a dark ground."""
    outline, grain = (ndimage.gaussian_filter(rng.normal(size=shape), w) for w in (7, 1.5))
    inside = ndimage.gaussian_filter(1.0 * (outline > outline.std()), 1)
    return 4 + inside * (130 + 25 * grain / grain.std()).clip(0)


def diffusion(rng, shape=(32, 32, 12), directions=30):
    """x × y × z × direction, and the gradients: one unweighted volume, then random directions."""
    gradients = rng.normal(size=(directions + 1, 3))
    fibres = ndimage.gaussian_filter(rng.normal(size=(*shape, 3)), (2, 2, 2, 0))
    fibres, gradients = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (fibres, gradients))
    tissue = samples.volume(shape)[..., None]
    rates = 0.9 - 0.7 * tissue + 2 * tissue * (fibres @ gradients.T) ** 2
    return (300 - 200 * tissue) * np.exp(-rates * (np.arange(directions + 1) > 0)), gradients


def _plain(name):
    return lambda rng: cropped(halved(bundled(name)), rng)


def _synthetic(name, size):
    return lambda rng: 255.0 * getattr(samples, name)(size)


SCENES = {
    **{f.__name__: f for f in (photo, close_up, objects, grey, text, barcode, chirp, zone_plate)},
    **{f.__name__: f for f in (spike_train, point_sources, stars, cells)},
    **{name: _plain(name) for name in ("gravel", "grass", "brick", "camera", "coins", "moon")},
    "histology": _plain("immunohistochemistry"),
    "galaxies": lambda rng: _blur(_plain("hubble_deep_field")(rng), 1),  # without its own noise
    "phantom": lambda rng: 255 * halved(bundled("shepp_logan_phantom")),
    "drawing": lambda rng: np.kron(rng.integers(0, 255, (18, 20)), np.ones((13, 11))),
    "smooth_field": lambda rng: (
        128 + 200 * _blur(rng.normal(size=(SIDE, SIDE)), rng.uniform(1.5, 3))
    ),
    "cell_slice": lambda rng: cells(rng, (SIDE, SIDE)),
    "diffusion": lambda rng: diffusion(rng)[0],
    "grey_objects": lambda rng: objects(rng).mean(-1),
    "blank": lambda rng: np.full((SIDE, SIDE, 3)[: rng.integers(2, 4)], 128.0),
    "colour_shapes": _synthetic("photo", SIDE),
    "shapes": _synthetic("grey", SIDE),
    "signal": _synthetic("signal", 8000),
    "video": _synthetic("video", (16, 80, 80)),
    "colour_video": _synthetic("video", (10, 64, 64, 3)),
    "volume": _synthetic("volume", (48, 48, 48)),
    "cube": _synthetic("cube", (64, 64, 31)),
    "time_series": _synthetic("series", (8, 20, 24, 24)),
}

# Sensors


def white(scene, level, rng):
    return scene, rng.normal(scene, level)


def faint(scene, level, rng):
    return white(scene, level / 30, rng)


def clipped(scene, level, rng):
    return scene, rng.normal(scene, level).round().clip(0, 255)


def photons(scene, level, rng):
    gain = level**2 / 128
    return scene, rng.normal(gain * rng.poisson(scene.clip(0) / gain), rng.uniform(0, 0.2) * level)


def speckle(scene, level, rng):
    looks, truth = max((60 / level) ** 2 / 4, 1), (scene + 10) ** 2 / 255
    return truth, truth * rng.gamma(looks, 1 / looks, scene.shape)


def coil_gain(shape, rng):
    """From 1 to 3, highest near a random place in the plane of the two longest axes."""
    axes = np.argsort(shape)[-2:]
    grid = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij", sparse=True)
    return 1 + 2 * np.exp(-sum((grid[a] - rng.uniform(0.2, 0.8)) ** 2 for a in axes) / 0.1)


def coil(scene, level, rng):
    return scene, rng.normal(scene, level / 2 * coil_gain(scene.shape, rng))


def resampled(scene, level, rng):
    """Noise that neighbours share, with up to half as much white noise on top."""
    grain = _blur(rng.normal(size=scene.shape), rng.uniform(0.4, 1.1))
    grain += max(rng.uniform(-0.5, 0.5), 0) * grain.std() * rng.normal(size=scene.shape)
    return scene, scene + level * grain / grain.std()


def as_jpeg(picture, quality, subsampling=2):
    file = io.BytesIO()
    image = Image.fromarray(picture.round().clip(0, 255).astype(np.uint8))
    image.save(file, "JPEG", quality=int(quality), subsampling=subsampling)
    return np.asarray(Image.open(file), float)


def compressed(scene, level, rng):
    return scene, as_jpeg(scene, np.interp(level, (1, 4, 12, 30), (92, 75, 35, 12)))


def _demosaicked(mosaic, sites):
    """Green by interpolation; red and blue as their differences from it."""

    def spread(values, where):
        return np.where(
            where, values, np.divide(*(_blur(a, 0.7) for a in (values * where, 1.0 * where)))
        )

    green = spread(mosaic, sites[..., 1])
    red, blue = (green + spread(mosaic - green, sites[..., c]) for c in (0, 2))
    return np.stack([red, green, blue], -1)


def _blur(values, width):
    return ndimage.gaussian_filter(values, width, axes=(0, 1))


def camera(scene, level, rng):
    """Photons behind a Bayer mosaic, a colour matrix, a tone curve, smoothing and sharpening."""
    rows, columns = np.indices(scene.shape[:2]) % 2
    sites = (rows + columns)[..., None] == np.arange(3)
    balance = np.array([rng.uniform(1.4, 2.4), 1, rng.uniform(1.3, 2.4)])
    vivid, exposure = rng.uniform(1.1, 1.7), rng.uniform(0.25, 1)
    matrix = vivid * np.eye(3) + (1 - vivid) / 3
    light = exposure * (scene / 255) ** 2.2 @ np.linalg.inv(matrix) / balance
    mosaic, gain = (light * sites).sum(-1), (level / 700) ** 2 * 3
    noisy = rng.normal(gain * rng.poisson(mosaic / gain), gain * rng.uniform(1, 4))
    toe, colour_width = rng.uniform(0.005, 0.05), rng.uniform(0.6, 5)
    smoothing, sharpening = rng.uniform(0, 1), rng.uniform(0, 1.5)
    softening = rng.uniform(0, 0.6)
    zoom = rng.choice([1, 1, 1, rng.uniform(0.7, 1.3)])

    def developed(raw):
        linear = (_demosaicked(raw, sites) * balance @ matrix).clip(-toe / 2)
        tones = 255 * ((linear + toe) ** 0.45 - toe**0.45) / ((1 + toe) ** 0.45 - toe**0.45)
        luma = tones @ np.array([[0.3], [0.59], [0.11]])
        colour, detail = _blur(tones - luma, colour_width), luma - _blur(luma, 2)
        luma -= (
            smoothing * detail / (1 + (_blur(detail**2, 1.5) / (level / 2) ** 2) ** 2)
        )  # spares edges
        luma = _blur(luma + sharpening * (luma - _blur(luma, 1.2)), softening)
        return ndimage.zoom(luma + colour, (zoom, zoom, 1), order=3).clip(0, 255)

    return developed(mosaic), developed(noisy).round()


def camera_jpeg(scene, level, rng):
    """As the camera saves it, and half of the time saved again by an editor."""
    truth, noisy = camera(scene, level, rng)
    noisy = as_jpeg(noisy, rng.uniform(80, 97), 1)
    return truth, as_jpeg(noisy, rng.uniform(70, 90)) if rng.random() < 0.5 else noisy


SENSORS = {
    f.__name__: f
    for f in (
        white,
        faint,
        clipped,
        photons,
        speckle,
        coil,
        resampled,
        compressed,
        camera,
        camera_jpeg,
    )
}
