"""FITS, through Astropy. Values stay as stored, under the same BSCALE and BZERO."""

import gzip
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy import logger
from astropy.io import fits

from fastktd.io.archives import Archive, Put
from fastktd.io.content import Content, usable_nodata
from fastktd.io.conversion import in_real_units
from fastktd.io.limits import Admit
from fastktd.runtime.arrays import Array

# Importing Astropy sends its warnings straight to the console, past the file's line.
with suppress(logger.LoggingError):  # it was imported earlier, and has been overruled since
    logger.log.disable_warnings_logging()

_BLOCK = 2880  # bytes
_UNSCALED: dict[str, float | None] = {"BSCALE": 1, "BZERO": 0, "BLANK": None}
_WCS = re.compile(r"(CTYPE|CRVAL|CRPIX|CDELT|CROTA|(CD|PC)[12]_)[12]")
# Extensions that describe the picture: its uncertainty, weights, flags and distortion.
_ANCILLARY = re.compile(
    r"(I?VAR|VARIANCE|STAT|ERR|ERROR|UNCERT|SIGMA|RMS|WHT|WEIGHT|DQ|QUAL|QUALITY|FLAGS?|\w*MASK|BPM"
    r"|CTX|CON|WCSDVARR|D2IMARR|WAVE|WAVELENGTH)([_.].*|\d*)"
)


def _other_sign(data: Array) -> Array:
    """FITS stores unsigned integers as signed ones, less half their range."""
    unsigned = data.view(f"u{data.itemsize}") ^ (1 << 8 * data.itemsize - 1)
    return unsigned if data.dtype.kind == "i" else unsigned.view(f"i{data.itemsize}")


def _check_whole(stream: IO[bytes]) -> None:
    """Astropy only warns of a file that is cut, or whose checksum fails."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    for hdu in fits.open(stream, memmap=False, disable_image_compression=True):
        place = hdu.fileinfo()
        if place["datLoc"] + hdu.size > size:
            raise ValueError(f"it is cut short, in {hdu.name or 'an extension'}")
        if hdu.verify_datasum() == 0:
            raise ValueError(f"it is damaged: {hdu.name or 'an extension'} fails its DATASUM")
    stream.seek(place["datLoc"] + place["datSpan"])
    if stream.read(_BLOCK).strip(b"\0 "):
        raise ValueError("it is cut short or damaged, in the header of an extension")
    stream.seek(0)


class Opened(Archive):
    def __init__(self, path: Path) -> None:
        super().__init__()
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rb") as stream:
            _check_whole(stream)
        self._file = self.enter_context(
            fits.open(path, memmap=False, do_not_scale_image_data=True, uint=False)
        )
        names = [hdu.name for hdu in self._file]
        self._images = {
            hdu.name if hdu.name and names.count(hdu.name) == 1 else str(number): hdu
            for number, hdu in enumerate(self._file)
            if hdu.is_image and not isinstance(hdu, fits.GroupsHDU) and sum(hdu.shape) > 1
        }
        self.arrays = {name: hdu.section for name, hdu in self._images.items()}
        science = [name for name, hdu in self._images.items() if hdu.name == "SCI"]
        self.measured = science or [
            name for name, hdu in self._images.items() if not _ANCILLARY.fullmatch(hdu.name)
        ]

    def content(self, name: str) -> Content:
        header, data = self._images[name].header, self._images[name].data
        slope, intercept = header.get("BSCALE", 1), header.get("BZERO", 0)
        blank = header.get("BLANK") if data.dtype.kind in "iu" else None
        data = data.astype(data.dtype.newbyteorder("="))
        if data.dtype.kind == "i" and (slope, intercept) == (1, -np.iinfo(data.dtype).min):
            data = _other_sign(data)
            blank, intercept = None if blank is None else blank + int(intercept), 0
        return Content(
            data,
            channel_axis=0 if data.ndim == 3 and len(data) == 3 else None,
            plane=(data.ndim - 2, data.ndim - 1) if data.ndim > 1 else None,
            nodata=usable_nodata(blank, data.dtype),
            slope=slope,
            intercept=intercept,
            grid=tuple(sorted(card for card in header.items() if _WCS.fullmatch(card[0]))),
            native=(Path(self._file.filename()), name),
        )

    def _put(self, name: str, content: Content) -> None:
        hdu, data = self._images[name], content.data
        header, real = hdu.header.copy(), in_real_units(content).data
        gaps = ~np.isfinite(data) | (data == content.nodata)
        scaling = {"BSCALE": content.slope, "BZERO": content.intercept, "BLANK": content.nodata}
        if data.dtype.kind == "f" and header["BITPIX"] > 0:  # floats have no BLANK
            data, scaling = np.where(gaps, np.nan, real).astype(data.dtype), dict(_UNSCALED)
        elif data.dtype.kind == "u" and data.itemsize > 1:
            data, scaling["BZERO"] = _other_sign(data), 2 ** (8 * data.itemsize - 1)
            scaling["BLANK"] = (
                None if content.nodata is None else content.nodata - 2 ** (8 * data.itemsize - 1)
            )
        hdu.data = data
        for keyword, value in scaling.items():
            if value is not None and (keyword in header or value != _UNSCALED[keyword]):
                hdu.header[keyword] = value
            else:
                hdu.header.remove(keyword, ignore_missing=True)
        for keyword, extreme in (("DATAMIN", np.min), ("DATAMAX", np.max)):
            if keyword in header:
                hdu.header[keyword] = extreme(real[~gaps]).item()
        if isinstance(hdu, fits.CompImageHDU):
            hdu.hcomp_scale = 0
            if data.dtype.kind == "f":  # quantising again would change what was observed
                if not hdu.compression_type.startswith("GZIP"):
                    warnings.warn("lossy tile compression became GZIP_2", stacklevel=1)
                    hdu.compression_type = "GZIP_2"
                hdu.quantize_level, hdu.quantize_method = 0, -1

    @contextmanager
    def copied_to(self, path: Path, suffix: str) -> Iterator[Put]:
        with fits.open(self._file.filename(), disable_image_compression=True) as stored:
            summed = any("CHECKSUM" in hdu.header or "DATASUM" in hdu.header for hdu in stored)
        yield self._put
        with path.open("wb") as file:
            zipped = suffix.endswith(".gz")
            with gzip.GzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as out:
                self._file.writeto(out, output_verify="ignore", checksum=summed)

    @contextmanager
    def std_to(self, path: Path, suffix: str) -> Iterator[Put]:
        with Opened(Path(self._file.filename())) as copy, copy.copied_to(path, suffix) as put:
            yield put


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with Opened(path) as file:
        return file.read(variable, admit)


def write(path: Path, content: Content, suffix: str) -> list[str]:
    source, name = content.native
    with Opened(source) as file, file.copied_to(path, suffix) as put:
        put(name, content)
    return []


def check(content: Content) -> None:
    if content.data.dtype.kind not in "iuf" or content.data.dtype in (np.float16, np.int8):
        raise ValueError(f"FITS cannot hold {content.data.dtype.name} values")
