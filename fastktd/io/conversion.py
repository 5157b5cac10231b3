"""Content that moves from one format to another."""

from dataclasses import replace

import numpy as np

from fastktd.io.content import Content, opaque
from fastktd.io.formats import JPEG, PNG, Format
from fastktd.io.orientation import upright, without_orientation
from fastktd.problem.casting import cast


def in_real_units(content: Content) -> Content:
    if (content.slope, content.intercept) == (1, 0):
        return content
    data = content.data * content.slope + content.intercept
    return replace(content, data=data, slope=1.0, intercept=0.0)


def converted(content: Content, source: Format, target: Format) -> Content:
    """`content` as `target` must store it: upright, in real units, without `source`'s own parts."""
    if source == target:
        return content
    if not target.takes_others:
        raise ValueError(f"{source.name} cannot be written as {target.name}")
    data, alpha = in_real_units(content).data, content.alpha
    if content.premultiplied and alpha is not None:
        data = cast(data / np.where(alpha, alpha / opaque(alpha.dtype), 1), data.dtype)
    if content.white_is_zero and target in (PNG, JPEG) and data.dtype.kind in "bu":
        data = ~data
    return replace(
        content,
        data=upright(data, content.orientation, content.plane),
        alpha=None if alpha is None else upright(alpha, content.orientation, content.plane),
        alpha_index=-1,
        premultiplied=False,
        exif=without_orientation(content.exif),
        orientation=1,
        native=None,
        notes=(f"converted to {target.name}; what only {source.name} holds is left behind",),
    )
