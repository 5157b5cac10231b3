"""EXIF orientation: from a picture as stored to the picture as displayed, and back."""

import numpy as np
from PIL import ExifTags, Image

from fastktd.runtime.arrays import Array

# For each code: whether rows and columns swap, and then which of the two run backwards.
_STEPS = {
    2: (False, [1]),
    3: (False, [0, 1]),
    4: (False, [0]),
    5: (True, []),
    6: (True, [1]),
    7: (True, [0, 1]),
    8: (True, [0]),
}
_INVERSE = {6: 8, 8: 6}


def upright(array: Array, orientation: int, plane: tuple[int, int] | None) -> Array:
    if plane is None or orientation not in _STEPS:
        return array
    swap, backwards = _STEPS[orientation]
    return np.flip(array.swapaxes(*plane) if swap else array, tuple(plane[i] for i in backwards))


def as_stored(array: Array, orientation: int, plane: tuple[int, int] | None) -> Array:
    return upright(array, _INVERSE.get(orientation, orientation), plane)


def _parsed(exif: bytes) -> Image.Exif:
    tags = Image.Exif()
    tags.load(exif)
    return tags


def orientation_in(exif: bytes | None) -> int:
    try:
        return _parsed(exif or b"").get(ExifTags.Base.Orientation, 1)
    except SyntaxError:  # viewers show a picture with unreadable EXIF as stored
        return 1


def without_orientation(exif: bytes | None) -> bytes | None:
    """EXIF for a picture that has been turned upright."""
    if not exif or orientation_in(exif) == 1:
        return exif
    tags = _parsed(exif)
    tags[ExifTags.Base.Orientation] = 1
    return tags.tobytes().removeprefix(b"Exif\0\0")
