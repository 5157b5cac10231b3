"""Content that moves from one format to another."""

from dataclasses import replace

from fastktd.io.content import Content
from fastktd.io.formats import JPEG, PNG, Format
from fastktd.io.orientation import upright, without_orientation


def converted(content: Content, source: Format, target: Format) -> Content:
    """`content` as `target` must store it: upright, in real units, without `source`'s own parts."""
    if source == target:
        return content
    if not target.takes_others:
        raise ValueError(f"{source.name} cannot be written as {target.name}")
    data, alpha = upright(content.data, content.orientation, content.plane), content.alpha
    if (content.slope, content.intercept) != (1, 0):
        data = data * content.slope + content.intercept
    if content.white_is_zero and target in (PNG, JPEG) and data.dtype.kind in "bu":
        data = ~data
    return replace(
        content,
        data=data,
        alpha=None if alpha is None else upright(alpha, content.orientation, content.plane),
        exif=without_orientation(content.exif),
        orientation=1,
        native=None,
        notes=(f"converted to {target.name}; what only {source.name} holds is left behind",),
    )
