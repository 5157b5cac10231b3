"""`fastktd warmup`: small calls that between them need every kernel."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import get_args

import click
import numpy as np

import fastktd
from fastktd.cli.console import explaining_compilation
from fastktd.cli.escaping import escaped
from fastktd.kernels.cells import find_cells, plain_numbers, with_numbers
from fastktd.methods.protocols import Quality
from fastktd.methods.rows import autoregression, mixture
from fastktd.runtime import cache, parallel
from fastktd.runtime.arrays import Array, Shape

# Kernels are compiled for no particular number of axes, but methods choose them by the data.
_SHAPES = {(400,): None, (48, 48): None, (48, 48, 3): -1, (16, 24, 24): None, (24, 24, 24): -1}


def _noisy_waves(shape: Shape) -> Array:
    rng = np.random.default_rng(0)
    return np.sin(sum(np.indices(shape)) / 5) + rng.normal(0, 0.1, shape)


def _from_a_sensor() -> Array:
    """A ramp whose noise grows with brightness, is shared by neighbours, and is clipped."""
    counts = np.random.default_rng(2).poisson(np.linspace(0, 150, 257), (256, 257))
    return np.minimum(counts[:, 1:] + counts[:, :-1], 255).astype(np.uint8)


def _with_gaps(data: Array) -> Iterator[Array]:
    """`data` with entries lost at random, with whole lines lost, and with one hole."""
    rng = np.random.default_rng(1)
    yield np.where(rng.random(data.shape) < 0.5, np.nan, data)
    yield np.where(
        rng.random((*data.shape[:-1], 1) if data.ndim > 1 else data.shape) < 0.5, np.nan, data
    )
    holed = data.copy()
    holed[(slice(4, 14),) * min(data.ndim, 2)] = np.nan
    yield holed


def _edit_cells() -> None:
    offsets, rows = find_cells(b"1", ",")
    values = plain_numbers(b"1", offsets, rows[:1], 1, ",", ".")
    with_numbers(b"1", offsets, rows[:1], np.zeros((1, 3), np.int64), values, ",", ".")


def _calls() -> Iterator[Callable[[], object]]:
    for shape, channel_axis in _SHAPES.items():
        noisy = _noisy_waves(shape)
        for quality in get_args(Quality):
            options = {"channel_axis": channel_axis, "quality": quality}
            yield partial(fastktd.denoise, noisy, **options)
            for holed in _with_gaps(noisy):
                yield partial(fastktd.complete, holed, **options)
            yield partial(fastktd.complete, holed, 0.1, **options)
    yield _edit_cells
    picture = _noisy_waves((48, 48))
    yield partial(fastktd.enhance, picture)
    yield partial(fastktd.deconvolve, picture, np.ones((3, 3)))
    yield partial(fastktd.complete, picture, missing=np.tri(48, k=-12), texture=True)
    rows = next(_with_gaps(picture))  # through the models, as `Imputer` needs an extra
    yield lambda: [model.fill(model.fit(rows), rows) for model in (mixture, autoregression)]
    yield partial(fastktd.complete, next(_with_gaps(picture)), method=fastktd.KTD(smoothness=1e-3))
    yield partial(fastktd.denoise, _from_a_sensor())
    yield partial(fastktd.denoise, picture, despike=True)
    for method in ("lowrank", "lrd"):
        yield partial(fastktd.denoise, picture, method=method)
    for holed in _with_gaps(picture):
        yield partial(fastktd.complete, holed, unordered_axes=1)
        for method in ("lowrank", "lrd", "ktd"):
            yield partial(fastktd.complete, holed, method=method)


def _writable_folder() -> Path:
    for folder in cache.folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    raise click.ClickException("no cache folder can be written; set NUMBA_CACHE_DIR to one")


def warm_up() -> None:
    """Fill the kernel cache, as when building a container image."""
    folder = _writable_folder()
    with explaining_compilation():
        parallel.compile_drivers()
        for call in _calls():
            call()
    click.echo(escaped(f"The kernels are ready, in {folder}"))
