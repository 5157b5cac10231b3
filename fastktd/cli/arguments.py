"""The options that the restoring commands share. Nothing heavy is imported, for `--help`."""

import csv
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

import click

from fastktd.batch.jobs import ALPHA, OWN_FILE, Mask
from fastktd.methods.registry import Verb, classes_for

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _parsed_by(name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    """The keywords of an option whose text `parse` reads, raising ValueError if it cannot."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, TypeError) as error:
            raise click.BadParameter(f"expected {name}; {error}") from None

    return {
        "metavar": name,
        "callback": lambda _, __, text: text if text is None else convert(text),
    }


def _number(text: str) -> float:
    """A whole number stays one, since a float cannot name every int64."""
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _numbers(text: str) -> float | tuple[float, ...]:
    values = tuple(float(part) for part in text.split(","))
    return values if len(values) > 1 else values[0]


def _axes(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(","))


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in next(csv.reader([normalize("NFC", text)])))


def _channel_axis(text: str) -> int | str:
    return text.lower() if text.lower() in ("auto", "none") else int(text)


def _dtype(text: str) -> str:
    import numpy as np

    if np.dtype(text).kind not in "biufc":
        raise ValueError(f"{text} does not hold numbers")
    return np.dtype(text).name


def _mask(text: str) -> Mask:
    if Path(text).exists():
        return Mask(Path(text))
    file, _, variable = text.rpartition(":")
    if not (file or Path(text).suffix or text.endswith("/")):
        return Mask(OWN_FILE, variable)
    if not Path(file).is_file():
        raise ValueError(f"{text} does not exist")
    return Mask(Path(file), variable)


def _file(text: str) -> Mask:
    if (found := _mask(text)).path == OWN_FILE:
        raise ValueError(f"{text} does not exist")
    return found


def file(name: str, help: str) -> Decorator:
    return click.option(name, **_parsed_by("FILE[:VARIABLE]", _file), help=help)


def numbers(name: str, help: str) -> Decorator:
    return click.option(name, **_parsed_by("X[,X...]", _numbers), help=help)


def _sigma(text: str) -> object:
    if text == "auto":
        return text
    with suppress(ValueError):
        return _numbers(text)
    from fastktd.batch.noise_maps import NoiseMap

    return NoiseMap.of(_mask(text))


def sigma(help: str) -> Decorator:
    return click.option("--sigma", **_parsed_by("auto|X[,X...]|FILE", _sigma), help=help)


def _bounds(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    named = {}
    for text in texts:
        name, _, pair = text.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in pair.split(","))
        except ValueError:
            raise click.BadParameter(f"{text!r} is not LOW,HIGH or NAME=LOW,HIGH") from None
        named[name] = low, high
    if "" in named and len(texts) > 1:
        raise click.BadParameter("give one LOW,HIGH for everything, or a name with each")
    return named.get("", named or None)


bounds = click.option(
    "--bounds",
    metavar="[NAME=]LOW,HIGH",
    multiple=True,
    callback=_bounds,
    help="Limits for the fills, in the file's units; either may be empty. With NAME, for one "
    "column or variable: repeat it for others.",
)
max_gap = click.option(
    "--max-gap",
    **_parsed_by("N|DURATION", lambda text: int(text) if text.isdigit() else text),
    help="Leave gaps that are wider than so many entries, or longer than a time such as 6h.",
)
despike = click.option(
    "--despike/--no-despike",
    default=None,
    help="Replace hot pixels, cosmic rays and glitches, or look for none. By default only salt "
    "and pepper goes, where noise is removed.",
)
destripe = click.option(
    "--destripe", is_flag=True, default=None, help="Remove offsets that a row or column shares."
)
stripe_axis = click.option(
    "--stripe-axis",
    type=int,
    metavar="AXIS",
    help="As --destripe, for stripes along this axis alone.",
)


def method(verb: Verb) -> Decorator:
    names = list(classes_for(verb))
    names = ["auto", *names] if len(names) > 1 else names
    return click.option("--method", type=click.Choice(names), help=f"By default {names[0]}.")


_SHARED = [
    click.argument(
        "inputs",
        nargs=-1,
        required=True,
        metavar="INPUT...",
        type=click.Path(exists=True, path_type=Path),
    ),
    click.option(
        "-o",
        "--output",
        required=True,
        type=click.Path(),
        help="A folder, in which the inputs' tree is mirrored; or, for one input, a file.",
    ),
    click.option(
        "--missing",
        **_parsed_by("MASK", lambda text: text if text == ALPHA else _mask(text)),
        help="Nonzero at the gaps: a file, FILE:VARIABLE, a folder of masks named as the inputs, "
        f"or '{ALPHA}' for the transparent pixels.",
    ),
    click.option("--observed", **_parsed_by("MASK", _mask), help="Zero at the gaps."),
    click.option(
        "--ignore",
        **_parsed_by("MASK", _mask),
        help="Nonzero where nothing is used or changed. A mask may be a variable of the input.",
    ),
    click.option(
        "--nodata",
        **_parsed_by("NUMBER", _number),
        help="The value that marks a gap; by default the file's nodata tag.",
    ),
    click.option(
        "--variable",
        metavar="NAME",
        help="Which array of a .mat, .npz or Zarr group, which series of a TIFF, or which "
        "variables of a NetCDF, HDF5 or FITS file.",
    ),
    click.option(
        "--columns", **_parsed_by("NAME[,NAME...]", _names), help="Which columns of a table."
    ),
    click.option(
        "--by",
        **_parsed_by("NAME[,NAME...]", _names),
        help="The column that names each row's station, in a long table.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="A CSV's decimal mark; by default as its numbers show.",
    ),
    click.option("--stack", is_flag=True, help="Restore each folder's files as one array."),
    click.option(
        "--channel-axis",
        **_parsed_by("AXIS|none|auto", _channel_axis),
        help="The axis of colours or bands, counted from 0; by default as the file says.",
    ),
    click.option(
        "--unordered-axes",
        **_parsed_by("AXIS[,AXIS...]", _axes),
        help="Axes whose order means nothing, such as stations.",
    ),
    click.option(
        "--dtype", **_parsed_by("DTYPE", _dtype), help="The result's type; values are not rescaled."
    ),
    click.option(
        "--quality",
        type=click.Choice(["fast", "balanced", "best"]),
        help="Time against accuracy; by default balanced.",
    ),
    click.option(
        "--format",
        "file_format",
        type=click.Choice(["lossless", "png", "tiff", "npy", "jpeg", "mkv"]),
        help="By default each input's own. 'lossless' turns JPEG into PNG and video into FFV1 "
        "(.mkv), and leaves the rest.",
    ),
    click.option(
        "--threads",
        type=click.IntRange(min=1),
        metavar="N",
        help="For the whole batch; by default every usable CPU.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, for Zarr stores."),
    click.option("--overwrite", is_flag=True, help="Replace outputs that were made otherwise."),
    click.option("--preview", is_flag=True, help="Also draw before, after and their difference."),
    click.option(
        "--report",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Add a line of JSON for each file to this one.",
    ),
]


def shared(command: Callable[..., None]) -> Callable[..., None]:
    for decorator in reversed(_SHARED):
        command = decorator(command)
    return command
