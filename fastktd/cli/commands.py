"""The commands. Each imports its work only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Any

import click

import fastktd
from fastktd.batch.jobs import ALPHA, Mask, Options
from fastktd.cli import arguments
from fastktd.cli.escaping import EscapingGroup


@click.group(
    cls=EscapingGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fastktd")
def main() -> None:
    """Fill gaps in and remove noise from pictures, stacks, volumes, arrays and video.

    Reads PNG, JPEG, TIFF, .npy, .npz, .mat, NIfTI, FITS, NetCDF, HDF5, CSV, Parquet,
    video and Zarr.

    \b
    Examples:
      fastktd demo
      fastktd denoise photos/ -o clean/
      fastktd complete scan.png --missing scratches.png -o mended.png
      fastktd deconvolve stack.tif --psf bead.tif -o sharp.tif
      fastktd enhance clip.mp4 --gain 1.5 -o crisp.mp4
    """


def _run(
    verb: Any,
    inputs: tuple[Path, ...],
    output: str,
    file_format: str | None,
    report: Path | None,
    stack: bool,
    also_read: tuple[Path, ...] = (),
    **given: Any,
) -> None:
    from fastktd.batch.planning import plan, stacked
    from fastktd.cli.reporting import run_and_report
    from fastktd.io import formats

    given = {name: value for name, value in given.items() if value is not None}
    if "missing" in given and "observed" in given:
        raise click.UsageError("give --missing or --observed, not both")
    if given.get("channel_axis") == "none":
        given["channel_axis"] = None
    if given.get("missing") == ALPHA:
        given["alpha_is_missing"] = bool(given.pop("missing"))
    if "stripe_axis" in given:
        given["destripe"] = given.pop("stripe_axis")
    masks = {name: given.pop(name) for name in list(given) if isinstance(given[name], Mask)}
    given["table"] = {n: given.pop(n) for n in ("columns", "by", "decimal") if n in given}
    own = {name: given.pop(name) for name in Options.__dataclass_fields__ if name in given}
    options = Options(verb, given, lossless_video=file_format in ("lossless", "mkv"), **own)
    try:
        jobs, strays = plan(inputs, output, masks, file_format, options, report, also_read)
        jobs = stacked(jobs) if stack else jobs
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    kinds = {formats.BY_SUFFIX.get(formats.suffix_of(job.source)) for job in jobs}
    if options.table and kinds.isdisjoint(formats.TABLES):
        raise click.UsageError(f"--{next(iter(options.table))} is for tables, and no input is one")
    if options.scheduler and not any(job.is_store for job in jobs):
        raise click.UsageError("--scheduler is for Zarr stores, and no input is one")
    if not run_and_report(jobs, strays, options, report):
        raise click.exceptions.Exit(1)


@main.command()
@arguments.shared
@arguments.method("complete")
@arguments.sigma("Also remove noise: measured, or of this level in the file's units.")
@arguments.max_gap
@arguments.bounds
@click.option(
    "--std",
    "return_std",
    is_flag=True,
    default=None,
    help="Also write each fill's standard deviation, as NAME.std.EXT.",
)
@click.option("--texture", is_flag=True, default=None, help="Give holes believable detail.")
@click.option("--fill-collar", is_flag=True, help="Also fill the nodata round a GeoTIFF's scene.")
@arguments.despike
@arguments.destripe
@arguments.stripe_axis
def complete(**given: Any) -> None:
    """Fill gaps: masked entries, NaN and nodata.

    \b
    Examples:
      fastktd complete scan.png --missing scratches.png -o mended.png
      fastktd complete photo.jpg --missing person.png --texture -o empty.png
      fastktd complete frames/ --missing masks/ -o mended/
      fastktd complete landsat.tif -o filled.tif
      fastktd complete dates/ --stack -o cloudless/
      fastktd complete weather.csv --by station -o filled.csv
      fastktd complete traffic.mat --variable speed --nodata 0 --unordered-axes 0 -o out/
    """
    _run("complete", **given)


@main.command()
@arguments.shared
@arguments.method("denoise")
@arguments.sigma(
    "The noise level in the file's units, one for each channel, or a map; by default measured."
)
@click.option("--strength", type=click.FloatRange(0), help="Multiplies the noise level.")
@click.option(
    "--rician", is_flag=True, default=None, help="Take the noise's bias off MRI magnitudes."
)
@arguments.despike
@arguments.destripe
@arguments.stripe_axis
def denoise(**given: Any) -> None:
    """Remove noise.

    \b
    Examples:
      fastktd denoise photo.jpg -o clean.png --preview
      fastktd denoise stacks/ -o clean/ --quality fast --report log.jsonl
      fastktd denoise brain.nii.gz --rician -o clean.nii.gz
    """
    _run("denoise", **given)


@main.command()
@arguments.shared
@arguments.method("deconvolve")
@arguments.file("--psf", "The point-spread function, centred: a picture, a stack or an array.")
@arguments.numbers(
    "--fwhm", "Or a Gaussian's full width at half maximum in pixels, in the order of the axes."
)
@arguments.numbers(
    "--sigma", "The noise level in the file's units, or one for each channel; by default measured."
)
def deconvolve(psf: Mask | None, fwhm: float | tuple[float, ...] | None, **given: Any) -> None:
    """Undo a known blur, and remove noise.

    \b
    Examples:
      fastktd deconvolve photo.png --fwhm 3 -o sharp.png
      fastktd deconvolve stacks/ --fwhm 5,2.5,2.5 --dtype float32 -o sharp/
      fastktd deconvolve galaxy.fits --psf star.fits -o sharp.fits
    """
    from fastktd.batch.blurs import Blur

    if (psf is None) == (fwhm is None):
        raise click.UsageError("give either --psf or --fwhm")
    try:
        blur = Blur.read(psf) if psf else Blur.gaussian(fwhm)
    except (ValueError, TypeError, OSError) as error:
        raise click.UsageError(f"cannot use {psf.path if psf else '--fwhm'}: {error}") from None
    _run("deconvolve", psf=blur, also_read=(psf.path,) if psf else (), **given)


@main.command()
@arguments.shared
@arguments.method("enhance")
@click.option("--gain", type=float, help="How much detail to add; 0 adds none. By default 1.")
@arguments.numbers("--gamma", "The penalty on roughness: one value, or one for each filter.")
@arguments.numbers("--zeta", "The penalty on broad shapes: one value, or one for each filter.")
@arguments.numbers("--delta", "The weight in the detail: one value, or one for each filter.")
def enhance(**given: Any) -> None:
    """Bring out fine detail.

    The filters are a low-pass one, then a difference along each axis: three for a picture, four
    for a volume or a video.

    \b
    Examples:
      fastktd enhance photo.png --gain 1.5 -o crisp.png
      fastktd enhance clips/ --delta 0,0,1,1 -o crisp/
    """
    weights = {name: given.pop(name) for name in ("gamma", "zeta", "delta")}
    if weights := {name: value for name, value in weights.items() if value is not None}:
        try:
            given["method"] = fastktd.Enhancement(**weights)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
    _run("enhance", **given)


@main.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="fastktd-demo.png",
    show_default=True,
    help="Where the picture goes.",
)
def demo(output: Path) -> None:
    """Damage a photo, restore it, and draw before and after."""
    from fastktd.cli.demo import run_demo

    run_demo(output)


@main.command()
def warmup() -> None:
    """Compile every kernel now, so that no later run waits for it."""
    from fastktd.cli.warmup import warm_up

    warm_up()
