"""Mask files, and the marks that a file carries itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastktd.batch.collar import collar
from fastktd.batch.jobs import Job, Mask, Options
from fastktd.io import formats, limits
from fastktd.io.content import Content
from fastktd.io.conversion import in_real_units
from fastktd.io.orientation import as_stored, upright
from fastktd.problem.masks import aligned_shape, equals_nodata
from fastktd.problem.problem import numeric
from fastktd.runtime.arrays import Bools


@dataclass(frozen=True)
class Marks:
    """A mask as displayed: true where it is nonzero."""

    marked: Bools
    is_picture: bool
    directions: str | None
    dims: tuple[str, ...] = ()

    def has_dims_of(self, content: Content) -> bool:
        """Whether each of the mask's axes has a name that just one of the data's has."""
        return bool(self.dims) and all(dim and content.dims.count(dim) == 1 for dim in self.dims)

    def fitted(self, name: str, content: Content, column_major: bool) -> Bools:
        """The marks with as many axes as the data, turned as the data is stored."""
        if self.directions and content.directions not in (None, self.directions):
            raise ValueError(
                f"the --{name} mask's axes run {self.directions}, but the volume's run "
                f"{content.directions}; save the mask on the volume's grid, with its affine"
            )
        if self.has_dims_of(content):
            marked = self.marked.transpose(
                [self.dims.index(d) for d in content.dims if d in self.dims]
            )
            return marked[tuple(slice(None) if d in self.dims else None for d in content.dims)]
        data = upright(content.data, content.orientation, content.plane)
        shape = self.marked.shape
        shape = shape[:-1] if shape[data.ndim :] == (1,) else shape  # one channel or time point
        spare = data.ndim - len(shape)
        channel_axis = content.channel_axis if isinstance(content.channel_axis, int) else None
        if column_major and shape == data.shape[: len(shape)]:
            shape += (1,) * spare
        elif self.is_picture and content.plane:
            sides = dict(zip(content.plane, shape, strict=True))
            if shape == tuple(data.shape[axis] for axis in content.plane):
                shape = tuple(sides.get(axis, 1) for axis in range(data.ndim))
        shape = aligned_shape(f"the --{name} mask", shape, data.shape, channel_axis)
        return as_stored(self.marked.reshape(shape), content.orientation, content.plane)


def _painted(content: Content, lossy: bool) -> Bools:
    """Where a mask is not black, or, on a transparent layer, where it has been drawn on."""
    if numeric(content.data).dtype.kind == "f" and np.isnan(content.data).any():
        raise ValueError("it contains NaN; a mask holds zero and nonzero")
    marked = content.data > 127 if lossy else content.data * content.slope != -content.intercept
    if not (content.colours or content.alpha is not None):
        return marked
    assert isinstance(content.channel_axis, int)
    marked = marked.any(content.channel_axis, keepdims=True)
    if content.alpha is not None and content.alpha.any() and not content.alpha.all():
        drawn = content.alpha != 0
        # Black is a pen on a layer that is mostly clear, and the paper on one that is mostly not.
        marked = marked & drawn if drawn.mean() > 0.5 and (marked & drawn).any() else drawn
    return np.asarray(marked)


def name_and_value(mask: Mask) -> tuple[str | None, int | None]:
    """The two halves of a variable such as "surface=0", which marks where it has that value."""
    found = re.fullmatch(r"(.+)=(-?[0-9]+)", mask.variable or "")
    return (found[1], int(found[2])) if found else (mask.variable, None)


def read_mask(mask: Mask) -> Marks:
    try:
        if formats.is_store(mask.path):
            raise ValueError("a Zarr store can only be the mask of another store")
        kind = formats.format_of(mask.path)
        if kind == formats.VIDEO:
            raise ValueError("a mask for each frame must be a TIFF stack or an array, not a video")
        variable, value = name_and_value(mask)
        content = kind.read(mask.path, variable, limits.bytes_needed)
        if value is not None:
            content = Content(in_real_units(content).data == value, dims=content.dims)
        marked = upright(
            _painted(content, kind == formats.JPEG), content.orientation, content.plane
        )
    except (ValueError, TypeError) as error:
        cause = str(error).replace("--variable", f"{mask.path.name}:NAME")
        raise ValueError(f"the mask {mask.path}: {cause}") from None
    if content.colours or content.alpha is not None:
        assert isinstance(content.channel_axis, int)
        marked = marked.squeeze(content.channel_axis)
    return Marks(marked, marked.ndim == 2, content.directions, content.dims)


def checked_masks(job: Job, read: Callable[[Mask], Marks]) -> tuple[dict[str, Marks], list[str]]:
    """The job's masks, and a note on any that looks wrong. One that leaves no data is an error."""
    masks, notes = {name: read(mask) for name, mask in job.masks.items()}, []
    for name, marks in masks.items():
        unused = ~marks.marked if name == "observed" else marks.marked
        state = f"the --{name} mask is {'full' if marks.marked.all() else 'empty'}"
        if unused.all():
            raise ValueError(f"{state}, which leaves no data to work from")
        if not unused.any():
            notes.append(f"{state}, so it changes nothing")
        elif name != "ignore" and marks.is_picture and unused.mean() > 0.5:
            other = "observed" if name == "missing" else "missing"
            notes.append(f"the mask makes most of it a gap; if it is inverted, use --{other}")
    return masks, notes


def gaps_in(content: Content, masks: dict[str, Bools]) -> Bools:
    gaps = ~np.isfinite(content.data)
    if content.nodata is not None:
        gaps |= equals_nodata(content.data, content.nodata)
    if "missing" in masks:
        gaps |= masks["missing"]
    if "observed" in masks:
        gaps |= ~masks["observed"]
    return gaps


def with_own_marks(
    content: Content, masks: dict[str, Bools], options: Options
) -> tuple[dict[str, Bools], list[str]]:
    """The user's masks joined with the file's mask band, collar and transparency; and notes."""
    masks, notes = dict(masks), []
    own = {} if content.masked is None else {"missing": content.masked}
    if own and "observed" in masks:
        masks["observed"] = masks["observed"] & ~own["missing"]
    elif own:
        masks["missing"] = masks.get("missing", False) | own["missing"]
    ignore = masks.get("ignore", np.zeros((), bool))
    if options.verb == "complete" and content.is_map and content.plane and not options.fill_collar:
        outside = collar(gaps_in(content, own), content.plane)
        if outside.any():
            ignore = ignore | outside
            notes.append(f"left a nodata collar of {outside.mean():.1%} (--fill-collar fills it)")
    if content.alpha is not None and content.alpha.any() and not content.alpha.all():
        ignore = ignore | ((content.alpha == 0) & ~gaps_in(content, masks))
    return masks | ({"ignore": ignore} if ignore.any() else {}), notes


def still_masked(masked: Bools, masks: dict[str, Bools]) -> Bools:
    """What a mask band hides once the gaps are filled: the pixels that were left alone."""
    left = masked & masks.get("ignore", False)
    return np.asarray(left.any(tuple(np.flatnonzero(np.equal(masked.shape, 1))), keepdims=True))
