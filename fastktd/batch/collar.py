"""Telling the blank rim round a map's scene from the clouds and holes in it."""

import numpy as np
from PIL import Image, ImageDraw

from fastktd.runtime.arrays import Array, Bools

# Gaps narrower than this belong to the scene even where they run out into the collar.
# Landsat 7's scan-line gaps, the usual case, reach 14 pixels.
_WIDEST_STRIPE = 17
# A few pixels lost in a corner are a gap, though no scene lies beyond them.
_LARGEST_CORNER_GAP = 64
# A straight edge strays from its line by this many pixels, and by this share of its length.
_EDGE_PIXELS, _EDGE_SHARE = 1, 0.005
# Shares of the border. A collar takes more than the first, unless its edge is long and ruled.
# A blank area that takes more than the second surrounds the scene, whatever its outline.
_WIDE, _SURROUNDING = 0.25, 0.8
_RULED_PIXELS, _RULED_SHARE = 48, 0.98


def _wide_and_at_border(blank: Bools) -> Bools:
    """`blank` without stripes, specks, and holes that do not reach the border."""
    from scipy import ndimage

    padded: Array = np.pad(blank, _WIDEST_STRIPE, constant_values=True)
    wide = ndimage.maximum_filter(ndimage.minimum_filter(padded, _WIDEST_STRIPE), _WIDEST_STRIPE)
    regions = ndimage.label(wide)[0]
    inner = slice(_WIDEST_STRIPE, -_WIDEST_STRIPE)
    pieces = ndimage.label((regions == regions[0, 0])[inner, inner])[0]
    large = np.bincount(pieces.ravel()) > min(_LARGEST_CORNER_GAP, pieces.size // 50)
    large[0] = False
    return large[pieces]


def _share_of_border(area: Bools) -> float:
    return float(np.concatenate([area[0], area[-1], area[:, 0], area[:, -1]]).mean())


def _convex_hull(scene: Bools) -> Bools:
    from scipy.spatial import ConvexHull

    rows = np.flatnonzero(scene.any(1))
    sides = scene.argmax(1)[rows], scene.shape[1] - 1 - scene[:, ::-1].argmax(1)[rows]
    points = np.concatenate([np.stack([columns, rows], 1) for columns in sides] * 2)
    corners = points[ConvexHull(points, qhull_options="QJ").vertices]  # QJ allows a mere line
    picture = Image.new("1", scene.shape[::-1])
    ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), fill=1, outline=1)
    return np.asarray(picture) | scene


def _outside_scene(blank: Bools) -> Bools:
    """A swath, a reprojected tile and a globe are convex, so their edges follow their convex hulls.

    A cloud bites into the hull, or, over a corner, meets it only here and there.
    """
    from scipy import ndimage

    rim = _wide_and_at_border(blank)
    if rim.all() or not rim.any():
        return rim
    hull = _convex_hull(~rim)
    pieces, count = ndimage.label(~hull)
    edge = ~hull & ndimage.binary_dilation(hull)
    owners, depths = pieces[edge], ndimage.distance_transform_cdt(rim)[edge] - 1
    lengths = np.bincount(owners, minlength=count + 1)
    follows = depths <= _EDGE_PIXELS + _EDGE_SHARE * lengths[owners]
    if _share_of_border(rim) > _SURROUNDING and 2 * follows.sum() <= follows.size:
        return rim  # such as the land beyond a catchment
    followed = np.bincount(owners, follows, count + 1)
    is_collar = 2 * followed > lengths
    if _share_of_border(is_collar[pieces]) <= _WIDE:
        is_collar = (followed >= _RULED_SHARE * lengths) & (lengths >= _RULED_PIXELS)
    reach = _EDGE_PIXELS + int(_EDGE_SHARE * lengths.max()) + 1
    return rim & ndimage.maximum_filter(is_collar[pieces], 2 * reach + 1)


def collar(blank: Bools, plane: tuple[int, int]) -> Bools:
    """The area round the scene that is blank in every band, with the axes of `blank`."""
    others = tuple(axis for axis in range(blank.ndim) if axis not in plane)
    everywhere = np.asarray(blank.all(others, keepdims=True))
    return _outside_scene(everywhere.squeeze(others)).reshape(everywhere.shape)
