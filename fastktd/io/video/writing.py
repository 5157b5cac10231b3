"""Writing video through PyAV: new pictures, with the input's timing, tags and other streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np
from av.codec import find_best_pix_fmt_of_list

from fastktd.io.video import matroska, streams
from fastktd.io.video.hdr import LightLevels
from fastktd.io.video.reading import Clip, Picture, opened, plane_view

_MUXERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
}
_LOSSLESS_CODECS = {"rawvideo", "ffv1", "ffvhuff", "huffyuv", "utvideo", "png", "qtrle", "v210"}
_BRAND_TAGS = ("major_brand", "minor_version", "compatible_brands")  # the muxer writes its own

# H.264's quantiser step is 2.5 levels at 12, finer than cameras and services use, and 1 level at 4.
_USUAL_QP, _MASTERING_QP = 12, 4
_MASTERING_BITS_PER_PIXEL = 0.5  # above this a codec's own step may be finer than the usual one
_VP9_QUANTISER, _VP9_INDEX_PER_STEP = 4, 4  # of 63; the bitstream counts to 255
_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's AVFieldOrder
# What a frame may carry that no encoder here can be given.
_LOST_SIDE_DATA = {
    "A53_CC": "closed captions",
    "DOVI_METADATA": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "ICC_PROFILE": "ICC profile",
    "SPHERICAL": "360° projection",
    "STEREO3D": "stereo layout",
}


@dataclass(frozen=True)
class _Encoding:
    codec: str
    options: dict[str, str]
    description: str


def _encoding(clip: Clip, codec: str, suffix: str, lossless: bool) -> _Encoding:
    """An encoding that quantises no more coarsely than the input's."""
    lossless = lossless or codec in _LOSSLESS_CODECS
    if lossless and suffix in (".mkv", ".avi"):
        return _Encoding("ffv1", {}, "FFV1, without loss")
    if suffix == ".webm":
        own = clip.finest_quantiser() if codec == "vp9" else None
        step = _VP9_QUANTISER if own is None else min(_VP9_QUANTISER, own // _VP9_INDEX_PER_STEP)
        step = 0 if lossless else step
        options = {"qmin": str(step), "qmax": str(step), "crf": str(step), "cpu-used": "4"}
        return _Encoding("libvpx-vp9", options | {"b": "0"}, f"VP9 at quantiser {step}")
    own = clip.finest_quantiser() if codec == "h264" else None
    mastered = own is None and clip.bits_per_pixel > _MASTERING_BITS_PER_PIXEL
    step = (_MASTERING_QP if mastered else _USUAL_QP) + 6 * (clip.format.components[0].bits - 8)
    step = 0 if lossless else step if own is None else min(step, own)
    levels = LightLevels.of(clip.first)
    parameters = ["ipratio=1", "pbratio=1", *(levels.x264_parameters() if levels else ())]
    options = {"qp": str(step), "preset": "veryfast", "x264-params": ":".join(parameters)}
    if suffix == ".avi":  # it has no time stamps by which to reorder frames
        options["bf"] = "0"
    name = "libx264rgb" if clip.format.is_rgb else "libx264"
    return _Encoding(name, options, f"H.264 at QP {step}" if step else "H.264, without loss")


def _pixel_format(clip: Clip, encoding: _Encoding) -> Any:
    parts = clip.format.components
    offered = av.Codec(encoding.codec, "w").video_formats or []
    chosen: Any = find_best_pix_fmt_of_list(offered, clip.format, parts[-1].is_alpha)[0]
    halved = clip.format.chroma_width(2) == 1, clip.format.chroma_height(2) == 1
    odd = (halved[0] and clip.width % 2) or (halved[1] and clip.height % 2)
    if (
        len(chosen.components) < len(parts)
        or chosen.components[0].bits < parts[0].bits
        or (odd and encoding.codec == "libx264")
    ):
        raise ValueError(
            f"{encoding.codec} cannot hold {clip.width}x{clip.height} {clip.format.name}; "
            "use --format mkv"
        )
    return chosen


def _interlaced(picture: Any, first_field: str) -> Any:
    """`picture` marked as two fields, which PyAV can do only through a filter."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(
        None, picture.width, picture.height, picture.format, None, picture.time_base
    )
    graph.link_nodes(
        source, graph.add("setfield", first_field), graph.add("buffersink")
    ).configure()
    graph.vpush(picture)
    return graph.vpull()


class Writer:
    """Takes frames in order, and the packets of the other streams as they come."""

    def __init__(self, output: Any, clip: Clip, suffix: str, lossless: bool) -> None:
        self._output, self._clip, self._carriers = output, clip, dict[int, streams.Carrier]()
        muxer, self.light_levels = _MUXERS[suffix], LightLevels.of(clip.first)
        self.notes: list[str] = []
        with opened(clip.path) as (container, pictures):
            output.metadata.update(container.metadata)
            if muxer in ("mp4", "mov") and any("." in key for key in output.metadata):
                # A phone's tags need this layout, which fewer players read than the classic one.
                output.container_options["movflags"] = "use_metadata_tags"
                for key in _BRAND_TAGS:
                    output.metadata.pop(key, None)
            output.set_chapters(container.chapters())
            for stream in container.streams:
                if stream.index == pictures.index:
                    encoding = _encoding(clip, stream.codec_context.name, suffix, lossless)
                    new = self._stream = self._add_pictures(stream, encoding)
                    self.notes.insert(0, f"re-encoded as {encoding.description}")
                elif note := streams.why_left_out(stream, muxer):
                    self.notes.append(note)
                    continue
                else:
                    new, self._carriers[stream.index] = streams.carried(output, stream, muxer)
                new.metadata.update({k: v for k, v in stream.metadata.items() if k != "encoder"})
                new.disposition = stream.disposition
        lost = [
            name
            for kind, name in _LOST_SIDE_DATA.items()
            if kind in (t.name for t in clip.first.side_data)
        ]
        if muxer not in ("matroska", "webm"):
            lost += ["HDR mastering data"] * bool(self.light_levels and encoding.codec == "ffv1")
            self.light_levels = None
        elif self.light_levels:
            self._stream.metadata["title"] = self._stream.metadata.get("title", "") + matroska.ROOM
        self.notes += [f"{', '.join(lost)} left out"] * bool(lost)
        self._last_pts: int | None = None
        self._durations: dict[int, int] = {}
        output.start_encoding()

    def _add_pictures(self, old: Any, encoding: _Encoding) -> Any:
        rate = old.guessed_rate or old.average_rate
        new = self._output.add_stream(encoding.codec, rate, encoding.options)
        context, first = new.codec_context, self._clip.first
        context.width, context.height = first.width, first.height
        context.pix_fmt = _pixel_format(self._clip, encoding).name
        if context.pix_fmt != (own := first.format.name.replace("yuvj", "yuv")):
            self.notes.append(f"{own} pixels became {context.pix_fmt}")
        context.thread_count = 1  # x264's output depends on it
        self._time_base = context.time_base = new.time_base = old.time_base
        self._frame_ticks = max(round(1 / float(rate * old.time_base)), 1)
        if old.sample_aspect_ratio:
            context.sample_aspect_ratio = old.sample_aspect_ratio
        for tag, value in self._clip.colour_tags.items():
            setattr(context, tag, value)
        context.chroma_sample_location = old.codec_context.chroma_sample_location
        self._first_field = _FIRST_FIELDS.get(old.codec_context.field_order)
        if self._first_field:
            context.field_order = old.codec_context.field_order
            if encoding.codec != "libvpx-vp9" and first.height % 4 == 0:  # as H.264's fields need
                context.flags |= av.codec.context.Flags.interlaced_dct
        if self._clip.matrix:
            new.set_display_matrix(self._clip.matrix)
        return new

    def pass_on(self, packet: Any) -> None:
        if carry := self._carriers.get(packet.stream.index):
            self._output.mux(carry(packet))

    def write(self, frame: Picture) -> None:
        first = self._clip.first
        picture = av.VideoFrame(first.width, first.height, self._clip.format.name)
        highest = 2 ** self._clip.format.components[0].bits - 1
        for index, plane in enumerate(frame.planes):
            np.minimum(plane, highest, out=plane_view(picture, index))
        for tag, value in self._clip.colour_tags.items():
            setattr(picture, tag, value)
        pts = frame.pts
        if pts is None or (self._last_pts is not None and pts <= self._last_pts):
            pts = 0 if self._last_pts is None else self._last_pts + self._frame_ticks
        picture.pts, picture.time_base, self._last_pts = pts, self._time_base, pts
        self._durations[pts] = frame.duration or self._frame_ticks
        self.encode(_interlaced(picture, self._first_field) if self._first_field else picture)

    def encode(self, picture: Any) -> None:
        """Encode a picture; None flushes the encoder."""
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, self._frame_ticks)
            self._output.mux(packet)


@contextmanager
def writing(path: Path, clip: Clip, suffix: str, lossless: bool) -> Iterator[Writer]:
    # Without "bitexact", Matroska files get random identifiers.
    with av.open(str(path.absolute()), "w", _MUXERS[suffix], {"fflags": "+bitexact"}) as output:
        writer = Writer(output, clip, suffix, lossless)
        yield writer
        writer.encode(None)
    if writer.light_levels:
        matroska.state_light_levels(path, writer.light_levels)
