"""The data that `tools.peers` compares on, from 0 to 1, and the damage that it simulates.

All of it ships inside packages of the `peers` extra; docs/contributing-benchmarks.md credits it.
"""

import iris_sample_data
import numpy as np
import pandas as pd
import pywt.data
import skimage.data
import tensorly.datasets
import xarray as xr
from bokeh_sampledata import airport_weather, cycling, glucose, sea_surface_temperature

from asv_benchmarks import samples
from fastktd.runtime.arrays import Array, Floats

# Bands this near to each other may share some of their noise.
_NEIGHBOURS = 2
_OUTAGES = (1, 6, 24)  # their lengths in rows; each kind hides a twentieth of a column


def centre(array: Array, side: int) -> Array:
    starts = [max(n - side, 0) // 2 for n in array.shape]
    return array[tuple(slice(start, start + side) for start in starts)].copy()


def _by_peak(values: Array) -> Floats:
    return (values / np.nanmax(values)).astype(np.float32)


def _by_range(values: Array, axis: int | None = None) -> Floats:
    return ((values - values.min(axis)) / np.ptp(values, axis)).astype(np.float32)


def photos(side: int = 512) -> list[Floats]:
    pictures = skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()
    return [np.float32(centre(picture, side) / 255) for picture in pictures]


def greys() -> list[Floats]:
    return [np.float32(picture / 255) for picture in (pywt.data.ascent(), pywt.data.aero())]


def spectral_cube() -> Floats:
    return _by_peak(tensorly.datasets.load_indian_pines().tensor[..., ::4])


def fluorescence() -> Floats:
    """Samples × emission × excitation × time, with NaN where nothing was measured."""
    kinetic = tensorly.datasets.load_kinetic()
    return _by_peak(np.where(kinetic.missing_values_position, np.nan, kinetic.tensor))


def noisiest_bands(count: int = 8) -> list[tuple[Floats, Floats]]:
    """Bands of Indian Pines as recorded, each with its least-squares fit from distant bands."""
    cube = tensorly.datasets.load_indian_pines().tensor
    pixels = cube.reshape(-1, cube.shape[-1])
    pixels = (pixels - pixels.mean(0)) / pixels.std(0)
    products, bands, pairs = pixels.T @ pixels, np.arange(cube.shape[-1]), []
    for band in bands:
        far = np.abs(bands - band) > _NEIGHBOURS
        weights = np.zeros(len(bands))
        weights[far] = np.linalg.solve(products[np.ix_(far, far)], products[far, band])
        pairs.append(np.reshape([pixels[:, band], pixels @ weights], (2, *cube.shape[:2])))
    pairs.sort(key=lambda pair: -samples.rmse(*pair))
    return [tuple(_by_range(pair)) for pair in pairs[:count]]


def _met_office(name: str, variable: str) -> Array:
    path = f"{iris_sample_data.path}/{name}.nc"
    return xr.load_dataset(path, decode_times=False)[variable].to_numpy()


def air_temperature() -> Floats:
    """Years × latitude × longitude, from a climate model."""
    return _by_range(_met_office("A1B_north_america", "air_temperature")[:60])


def clouded(truth: Floats) -> Floats:
    """Each date under another part of a satellite's picture, whose coldest 40% counts as cloud."""
    infrared = _met_office("toa_brightness_stereographic", "data")[75:]  # north of this has gaps
    windows = np.lib.stride_tricks.sliding_window_view(
        infrared < np.nanquantile(infrared, 0.4), truth.shape[1:]
    )
    places = np.random.default_rng(0).integers(windows.shape[:2], size=(len(truth), 2))
    return np.where(windows[*places.T], np.nan, truth)


def airports() -> Floats:
    """Days × the lowest temperature, the highest and the rain at six airports."""
    measured = ["actual_min_temp", "actual_max_temp", "actual_precipitation"]
    reports = pd.read_csv(airport_weather.csv_path)
    table = reports.pivot(index="date", columns="airport", values=measured)
    return _by_range(table.to_numpy(float), 0)


def bicycle() -> Floats:
    """Seconds × the sensors of one ride."""
    table = cycling.cycling[["altitude", "power", "cadence", "speed"]]
    return _by_range(table.to_numpy(float), 0)


def with_outages(truth: Floats) -> Floats:
    data, random = truth.copy(), np.random.default_rng(0)
    for column in data.T:
        for length in _OUTAGES:
            for start in random.integers(len(column), size=round(len(column) / length / 20)):
                column[start : start + length] = np.nan
    return data


def series() -> list[Floats]:
    """A buoy's thermometer and a glucose monitor."""
    sea = sea_surface_temperature.sea_surface_temperature["temperature"]
    return [_by_range(each.dropna().to_numpy()[:10_000]) for each in (sea, glucose.data["glucose"])]


def with_spikes(data: Floats) -> Floats:
    """One entry in 200 takes a random value."""
    spiked, random = data.copy(), np.random.default_rng(0)
    places = random.choice(data.size, data.size // 200, replace=False)
    spiked.put(places, random.random(places.size))
    return spiked


def holed(truth: Floats) -> Floats:
    """`truth` without a box in its middle, a sixth as high and as wide."""
    data = truth.copy()
    data[tuple(slice(5 * n // 12, 7 * n // 12) for n in truth.shape[:2])] = np.nan
    return data
