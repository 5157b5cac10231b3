"""Video of any length in constant memory: overlapping runs of frames, faded into each other."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from fastktd.batch import preview
from fastktd.batch.jobs import Job, Options, Outcome
from fastktd.batch.masks import checked_masks
from fastktd.batch.noise_maps import NoiseMap
from fastktd.batch.resources import Resources
from fastktd.batch.restoring import as_asked, restore
from fastktd.io import formats, limits
from fastktd.io.content import Content
from fastktd.io.video.reading import Clip, Picture
from fastktd.io.video.writing import writing
from fastktd.runtime.arrays import Array, Bools
from fastktd.runtime.progress import part

# Longer runs waste less on their overlaps, and shorter ones need less memory.
_RUN_PIXELS, _SHORTEST_RUN, _LONGEST_RUN = 1 << 26, 16, 64
_OVERLAP = 6  # about a patch's length in time
_NOT_FOR_VIDEO = ("dtype", "channel_axis", "unordered_axes")


def _runs(frames: Iterator[Picture], length: int) -> Iterator[tuple[int, list[Picture]]]:
    """Each run with the number of its first frame."""
    start, run = 0, list(islice(frames, length))
    yield start, run
    while fresh := list(islice(frames, length - _OVERLAP)):
        start, run = start + length - _OVERLAP, run[-_OVERLAP:] + fresh
        yield start, run


def _faded(earlier: Picture, later: Picture, position: int) -> Picture:
    weight = np.float32((position + 1) / (_OVERLAP + 1))
    pairs = zip(earlier.planes, later.planes, strict=True)
    planes = [np.rint(old * (1 - weight) + new * weight).astype(old.dtype) for old, new in pairs]
    return replace(later, planes=planes)


def _at_size(name: str, mask: Bools, plane: Array) -> Bools:
    """A mask for a plane that may be subsampled: a sample is lost if any of its pixels is."""
    combine = np.logical_and if name == "observed" else np.logical_or
    for axis, side in enumerate(plane.shape, 1):
        if mask.shape[axis] > side:
            mask = combine.reduceat(mask, np.arange(0, mask.shape[axis], 2), axis)
    return mask


@dataclass
class _Restorer:
    clip: Clip
    masks: dict[str, Bools]  # frames × rows × columns × 1
    options: Options
    resources: Resources
    filled: list[float] = field(default_factory=list)
    sigmas: list[tuple[float, ...]] = field(default_factory=list)
    findings: dict[str, str] = field(default_factory=dict)  # of the first run's first planes
    middle: tuple[Content, Array, dict[str, Bools]] | None = None  # for the preview

    def groups(self) -> list[list[int]]:
        """The planes that are restored together: those of one size. Alpha is not among them."""
        if self.clip.format.is_rgb:
            return [[2, 0, 1]]  # stored as green, blue, red
        count = sum(not component.is_alpha for component in self.clip.format.components)
        subsampled = count == 3 and self.clip.format.chroma_width(2) == 1
        return [[0], [1, 2]] if subsampled else [list(range(count))]

    def _options_for(self, group: list[int]) -> Options:
        keywords, layout = dict(self.options.keywords), self.clip.format
        if isinstance(sigma := keywords.get("sigma"), tuple):
            planes = [index for each in self.groups() for index in each]
            if len(sigma) != len(planes):
                raise ValueError(f"--sigma needs one value or {len(planes)}; got {len(sigma)}")
            keywords["sigma"] = [sigma[planes.index(i)] for i in group]
        if isinstance(sigma, NoiseMap):
            raise ValueError("a noise map cannot serve a video, whose planes differ in size")
        if "psf" in keywords and group == [1, 2]:
            keywords["psf"] = keywords["psf"].subsampled(layout.chroma_height(2) == 1, True)
        return replace(self.options, keywords=keywords)

    def restored(self, start: int, run: list[Picture]) -> list[Picture]:
        stop, total = start + len(run), self.clip.frame_count
        report = part(self.resources.report, min(start + _OVERLAP, stop) / total, stop / total)
        results = [replace(frame, planes=list(frame.planes)) for frame in run]
        outcomes, groups = [], self.groups()
        for number, group in enumerate(groups):
            data = np.stack([np.stack([f.planes[i] for i in group], axis=-1) for f in run])
            options = self._options_for(group)
            content = Content(data, 3, (1, 2), orientation=self.clip.orientation)
            content = as_asked(content, options)
            masks = {
                name: _at_size(name, m[start:stop] if len(m) > 1 else m, run[0].planes[group[0]])
                for name, m in self.masks.items()
            }
            with self.resources.threads() as threads:
                stage = part(report, number / len(groups), (number + 1) / len(groups))
                result, _, outcome = restore(content, masks, options, threads, stage)
            outcomes.append(outcome)
            for frame, planes in zip(results, result, strict=True):
                for channel, index in enumerate(group):
                    frame.planes[index] = planes[..., channel]
            if self.options.preview and number == 0 and start <= total // 2 < stop:
                self._keep_middle(content, result, masks, total // 2 - start)
        self.filled += [outcomes[0].filled or 0] * (stop - len(self.filled))
        self.findings = self.findings or outcomes[0].findings
        self.sigmas.append(tuple(level for outcome in outcomes for level in outcome.sigma or ()))
        return results

    def _keep_middle(
        self, content: Content, result: Array, masks: dict[str, Bools], at: int
    ) -> None:
        shown = [0, 1, 2] if self.clip.format.is_rgb else [0]  # luma alone
        before, after = (array[[at]][..., shown] for array in (content.data, result))
        masks = {name: mask[[min(at, len(mask) - 1)]] for name, mask in masks.items()}
        self.middle = replace(content, data=before), after, masks

    def frames(self, frames: Iterator[Picture], length: int) -> Iterator[Picture]:
        tail: list[Picture] = []
        for start, run in _runs(frames, length):
            results = self.restored(start, run)
            results[: len(tail)] = map(_faded, tail, results, range(_OVERLAP))
            yield from results[:-_OVERLAP]
            tail = results[-_OVERLAP:]
        yield from tail

    def outcome(self, notes: list[str]) -> Outcome:
        filled = float(np.mean(self.filled)) if self.options.verb == "complete" else None
        sigma = tuple(np.mean(self.sigmas, 0).tolist()) or None
        return Outcome("done", filled, sigma, tuple(notes), self.findings)


def restore_clip(job: Job, options: Options, resources: Resources) -> Outcome:
    if formats.format_of(job.target) != formats.VIDEO:
        raise ValueError(
            f"{formats.format_of(job.target).name} cannot hold video; use --format mkv"
        )
    unfit = [f"--{name.replace('_', '-')}" for name in _NOT_FOR_VIDEO if name in options.keywords]
    if unfit := unfit + ["--missing alpha"] * options.alpha_is_missing:
        raise ValueError(f"{unfit[0]} does not apply to video")
    clip = Clip(job.source, limits.bytes_needed)
    length = int(np.clip(_RUN_PIXELS // (clip.height * clip.width), _SHORTEST_RUN, _LONGEST_RUN))
    resources.admit((min(length, clip.frame_count), clip.height, clip.width, 2), np.uint16)
    marks, notes = checked_masks(job, resources.read_mask)
    whole: Array = np.broadcast_to(0, (clip.frame_count, clip.height, clip.width, 1))
    outline = Content(whole, 3, (1, 2), orientation=clip.orientation)
    masks = {name: mask.fitted(name, outline, False) for name, mask in marks.items()}
    restorer, suffix = _Restorer(clip, masks, options, resources), formats.suffix_of(job.target)
    lossless = options.lossless_video or ".mkv" == suffix != formats.suffix_of(job.source)
    with resources.draft(job.target) as draft:
        with writing(draft, clip, suffix, lossless) as writer:
            for frame in restorer.frames(clip.frames(writer.pass_on), length):
                writer.write(frame)
        if restorer.middle:
            with resources.draft(job.preview) as picture:
                preview.draw(picture, *restorer.middle)
    return restorer.outcome([*writer.notes, *notes])
