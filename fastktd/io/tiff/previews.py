"""What shows a TIFF's picture besides its overviews: loose reduced pages, and some tags."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastktd.io import thumbnails
from fastktd.io.tiff.patching import reduced
from fastktd.io.tiff.reading import is_overview, pyramids
from fastktd.runtime.arrays import Array

# Two different pictures of one scene seldom correlate this well; a picture and its thumbnail do.
_LEAST_LIKENESS = 0.95
_STATISTICS = re.compile(rb'<Item name="STATISTICS_.*?</Item>')
_XMP, _PHOTOSHOP, _EXIF, _LAYERS, _GDAL_METADATA = 700, 34377, 34665, 37724, 42112
_CLEANERS = {
    _XMP: thumbnails.without_pictures,
    _PHOTOSHOP: thumbnails.photoshop_without_pictures,
    _LAYERS: lambda layers: b"",  # they hold the whole picture again
    _GDAL_METADATA: lambda metadata: _STATISTICS.sub(b"", metadata),
}


def _pages(pages: Any) -> Iterator[Any]:
    for page in pages:
        yield (page := page.aspage())
        yield from _pages(page.pages or ())


def _grey(page: Any) -> Array:
    return page.asarray(squeeze=False, maxworkers=1).real.mean((0, 1, 4), np.float32)


def _is_likeness(small: Any, large: Any) -> bool:
    """Whether the page `small` is `large` reduced, though no tag says so."""
    from scipy.ndimage import uniform_filter

    rows, columns = large.imagelength / small.imagelength, large.imagewidth / small.imagewidth
    if min(rows, columns) < 1.5 or abs(rows / columns - 1) > 0.1:
        return False
    found, whole = _grey(small), _grey(large)
    shape = found.shape
    with np.errstate(all="ignore"):  # a flat picture correlates with nothing
        return any(
            abs(np.corrcoef(found.ravel(), reduced(source, shape).ravel())[0, 1]) > _LEAST_LIKENESS
            for source in (whole, uniform_filter(whole, round(rows)))
        )


def remade(
    file: Any, levels: list[Any], samples: Array
) -> tuple[list[tuple[Any, Array]], list[str]]:
    """The reduced pages that belong to no series' overviews, with their new samples; and notes."""
    first = levels[0].keyframe
    pictures = [each for each in pyramids(file) if not is_overview(each[0])]
    stacks = [each for each in pictures if len(each[0].pages) > 1 or len(each) > 1]
    owned = {p.offset for each in (levels, *stacks) for level in each for p in level.pages if p}
    pending, notes = [], {}
    for page in _pages(file.pages):
        if page.offset in owned or page.is_mask or page.dtype is None:
            continue
        is_likeness = _is_likeness(page, first)
        if not (is_likeness or page.is_reduced or page.is_subifd):
            continue
        alike = all(
            getattr(page, a) == getattr(first, a) for a in ("dtype", "axes", "samplesperpixel")
        )
        if alike and samples.shape == first.shape and (is_likeness or len(pictures) == 1):
            pending.append((page, reduced(samples, page.shape)))
            notes["reduced pages made again from the result"] = True
        else:
            pending.append((page, np.zeros(page.shape, page.dtype)))
            notes["thumbnail pages blanked"] = True
    return pending, list(notes)


def clean_tags(file: Any) -> list[str]:
    """Take thumbnails, layers and statistics out of the tags of a file that is open for writing."""
    handle, changed = file.filehandle, set()
    for page in _pages(file.pages):
        for code, cleaned in _CLEANERS.items():
            if (tag := page.tags.get(code)) is not None:
                handle.seek(tag.valueoffset)
                if (new := cleaned(old := handle.read(tag.valuebytecount))) != old:
                    tag.overwrite(new, dtype=2 if tag.dtype == 2 else 7, erase=True)
                    changed.add(code)
        note = page.tags.valueof("ExifTag", {}).get("MakerNote")
        if isinstance(note, bytes) and (new := thumbnails.without_pictures(note)) != note:
            handle.seek(0)
            if (offset := handle.read().find(note)) > 0:  # tifffile does not say where it lies
                handle.seek(offset)
                handle.write(new)
            changed.add(_EXIF)
    return [thumbnails.NOTE] * bool(changed - {_LAYERS, _GDAL_METADATA}) + [
        "Photoshop's layers left out"
    ] * (_LAYERS in changed)
