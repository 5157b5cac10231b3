"""NIfTI-1 and NIfTI-2, through NiBabel. Values stay as stored, under the same scaling."""

import gzip
import io
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError

from fastktd.io.content import Content
from fastktd.io.limits import Admit

_COMPONENT_AXIS = 4  # the standard's order is x, y, z, time, components


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    image: Any = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise ValueError(f"it holds a {type(image).__name__}, not a volume")
    stored: Any = image.dataobj
    admit(stored.shape, stored.dtype)
    if path.suffix.lower() == ".gz":  # NiBabel stops at the last voxel, short of the checksum
        with gzip.open(path) as stream:
            stream.seek(0, io.SEEK_END)
    data = np.asarray(stored.get_unscaled())
    placed = image.header["sform_code"] or image.header["qform_code"]
    return Content(
        data,
        channel_axis=_COMPONENT_AXIS if data.ndim > _COMPONENT_AXIS else None,
        plane=(0, 1) if data.ndim > 1 else None,
        slope=float(stored.slope),
        intercept=float(stored.inter),
        directions="".join(map(str, nibabel.aff2axcodes(image.affine))) if placed else None,
        is_classes=image.header.get_intent()[0] in ("label", "neuroname"),
        native=image,
    )


def check(content: Content) -> None:
    try:
        content.native.header.copy().set_data_dtype(content.data.dtype)
    except HeaderDataError:
        raise ValueError(
            f"NIfTI cannot hold {content.data.dtype.name} values; choose another --dtype"
        ) from None


def write(path: Path, content: Content, suffix: str) -> list[str]:
    # With no affine given, the header's own qform and sform stay as they are.
    image = type(content.native)(content.data, None, content.native.header)
    image.set_data_dtype(content.data.dtype)
    image.header.set_slope_inter(content.slope, content.intercept)
    with path.open("wb") as file:
        zipped = suffix.endswith(".gz")
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as stream:
            image.to_stream(stream)
    return []
