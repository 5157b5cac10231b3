"""EXIF orientation: from a picture as stored to the picture as displayed, and back."""

import struct
from contextlib import suppress

import numpy as np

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
_ORIENTATION_TAG = 274


def upright(array: Array, orientation: int, plane: tuple[int, int] | None) -> Array:
    if plane is None or orientation not in _STEPS:
        return array
    swap, backwards = _STEPS[orientation]
    return np.flip(array.swapaxes(*plane) if swap else array, tuple(plane[i] for i in backwards))


def as_stored(array: Array, orientation: int, plane: tuple[int, int] | None) -> Array:
    return upright(array, _INVERSE.get(orientation, orientation), plane)


def _orientation_entry(exif: bytes) -> tuple[int, str] | None:
    """Where the orientation's value lies, and its struct format. Pillow warns of cut EXIF."""
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):  # viewers show a picture with unreadable EXIF as stored
        [first] = struct.unpack_from(f"{order}I", exif, 4)
        [count] = struct.unpack_from(f"{order}H", exif, first)
        for entry in range(first + 2, first + 2 + 12 * count, 12):
            tag, kind, _ = struct.unpack_from(f"{order}HH8s", exif, entry)
            if tag == _ORIENTATION_TAG:
                return entry + 8, order + ("H" if kind == 3 else "I")
    return None


def orientation_in(exif: bytes | None) -> int:
    entry = _orientation_entry(exif or b"")
    return struct.unpack_from(entry[1], exif, entry[0])[0] if exif and entry else 1


def without_orientation(exif: bytes | None) -> bytes | None:
    """EXIF for a picture that has been turned upright."""
    if not exif or not (entry := _orientation_entry(exif)):
        return exif
    struct.pack_into(entry[1], changed := bytearray(exif), entry[0], 1)
    return bytes(changed)
