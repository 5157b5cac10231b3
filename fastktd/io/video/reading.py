"""Reading video through PyAV, a frame at a time, in the planes and depth that it is stored in."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec import find_best_pix_fmt_of_list
from av.stream import Disposition

from fastktd.io.formats import suffix_of
from fastktd.io.limits import Admit
from fastktd.io.video import matroska
from fastktd.runtime.arrays import Array

COLOUR_TAGS = ("color_range", "color_primaries", "color_trc", "colorspace")

# Named, not probed: a playlist called .mp4 would otherwise send FFmpeg to other files.
_DEMUXERS = {".mkv": "matroska", ".webm": "matroska", ".avi": "avi"}
_PLANAR = [
    f"{kind}{depth}"
    for kind in ("gray", "yuv420p", "yuv422p", "yuv444p", "gbrp")
    for depth in ("", "10le", "12le", "16le")
] + ["yuva420p", "yuva444p", "yuva444p10le", "yuva444p12le", "yuva444p16le", "gbrap", "gbrap16le"]
# From the signs of a display matrix's turning part to EXIF's codes.
_ORIENTATIONS = {(-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5}
_ORIENTATIONS |= {(0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_MISSING_SECONDS = 0.5  # an AVI's stream may end this much before its header says
_FULL_RANGE = 2
_ZEROS, _NEVER_ZEROS = bytes(2048), ("h264", "hevc", "mpeg4", "vp9", "av1")
_PLACEHOLDER_BYTES = 19  # MPEG-4 has such short packets for frames that are not coded


@dataclass(frozen=True)
class Picture:
    planes: list[Array]
    pts: int | None
    duration: int


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its main picture stream."""
    demuxer = _DEMUXERS.get(suffix_of(path), "mov")
    try:
        with av.open(str(path.absolute()), format=demuxer) as container:
            covers = Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & covers]
            if not streams or streams[0].codec_context is None:
                raise ValueError("it holds no video stream that can be decoded")
            streams[0].codec_context.thread_count = 1
            # H.264 flags its damaged frames, and would "explode" on a clip cut at an open GOP.
            if streams[0].codec_context.name != "h264":
                streams[0].codec_context.options = {"err_detect": "crccheck+explode"}
            yield container, streams[0]
    except (av.InvalidDataError, av.EOFError) as error:
        raise ValueError(f"the video is truncated or damaged: {error.strerror}") from None


def _decoder(stream: Any) -> Any:
    """FFmpeg's own decoders pass over the alpha that WebM stores beside each frame."""
    name = _ALPHA_DECODERS.get(stream.codec_context.name)
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if not name or tags.get("alpha_mode") != "1":
        return stream
    decoder = av.CodecContext.create(name, "r")
    decoder.thread_count = 1
    for tag in COLOUR_TAGS:
        setattr(decoder, tag, getattr(stream.codec_context, tag))
    return decoder


def _is_zeroed(packet: Any) -> bool:
    """Whether a lost disk block lies inside the packet, which a decoder may take for a picture."""
    codec = packet.stream.codec_context.name
    if codec not in _NEVER_ZEROS:
        return False
    return _ZEROS in (bytes(packet).rstrip(b"\0") if codec == "h264" else bytes(packet))  # padding


def _shows_a_frame(packet: Any) -> bool:
    if not packet.size or packet.is_discard:
        return False
    if (codec := packet.stream.codec_context.name) == "vp8":  # it may be only a reference
        return bool(memoryview(packet)[0] & 0x10)
    return codec != "mpeg4" or packet.size > _PLACEHOLDER_BYTES


def plane_view(frame: Any, index: int) -> Array:
    plane = frame.planes[index]
    dtype = np.dtype("<u2" if frame.format.components[0].bits > 8 else "u1")
    strides = (plane.line_size, dtype.itemsize)
    return np.ndarray((plane.height, plane.width), dtype, plane, strides=strides)


class Clip:
    """A video file. Making one reads the file through once, so that damage shows before work."""

    def __init__(self, path: Path, admit: Admit) -> None:
        self.path = path
        if _DEMUXERS.get(suffix_of(path)) == "matroska":
            matroska.check_whole(path)
        with opened(path) as (container, stream):
            self.height, self.width = stream.codec_context.height, stream.codec_context.width
            admit((self.height, self.width, 3), np.uint8)
            self.frame_count, size = self._counted(container, stream)
        self.bits_per_pixel = 8 * size / (self.frame_count * self.height * self.width)
        with opened(path) as (container, stream):
            decoded = map(_decoder(stream).decode, container.demux(stream))
            self.first: Any = next(chain.from_iterable(decoded), None)
        if self.first is None:
            raise ValueError("it holds no frame that can be decoded")
        matrix = self.first.side_data.get("DISPLAYMATRIX")
        self.matrix = [] if matrix is None else np.frombuffer(matrix, np.int32).tolist()
        self.orientation = _ORIENTATIONS.get(tuple(np.sign(self.matrix[:2] + self.matrix[3:5])), 1)
        # The "j" formats are the plain ones at full range, which the frames also say.
        own = self.first.format.name.replace("yuvj", "yuv")
        has_alpha = any(part.is_alpha for part in self.first.format.components)
        planar: Any = find_best_pix_fmt_of_list(_PLANAR, own, has_alpha)[0]
        self.format = planar
        self.colour_tags = {tag: getattr(self.first, tag) for tag in COLOUR_TAGS}
        if own.startswith("gray"):  # untagged, it is full range, and H.264 of it would not be
            self.colour_tags["color_range"] = self.first.color_range or _FULL_RANGE
        self._is_planar = planar.name == own

    @staticmethod
    def _counted(container: Any, stream: Any) -> tuple[int, int]:
        """The frames and the bytes of `stream`."""
        packets = frames = size = 0
        end, listed = 0.0, sum(entry.size > 0 for entry in stream.index_entries)
        for packet in container.demux():
            if packet.is_corrupt or (packet.stream.index == stream.index and _is_zeroed(packet)):
                raise ValueError("the video is truncated or damaged")
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
            if packet.size and packet.stream.index == stream.index:
                packets, size = packets + 1, size + packet.size
                frames += not packet.is_discard
        cut = container.format.name != "matroska,webm" and packets < listed
        if container.format.name == "avi":  # its index is at its end, so a cut one has none
            cut |= end < stream.frames * stream.time_base - _MISSING_SECONDS
            with Path(container.name).open("rb") as file:
                cut |= int.from_bytes(file.read(8)[4:], "little") in range(
                    container.size, 2**32 - 1
                )
        if cut or not frames:
            raise ValueError(f"the video is truncated or damaged: it ends after {frames} frames")
        return frames, size

    def frames(self, pass_on: Callable[[Any], None]) -> Iterator[Picture]:
        """Each frame in turn. The packets of the other streams go to `pass_on` meanwhile."""
        with opened(self.path) as (container, stream):
            # AVI has only the times of decoding, and FFmpeg's guesses from them are out of order.
            times = deque[int]() if container.format.name == "avi" else None
            decoder, awaited, start = _decoder(stream), 0, self.first.pts or 0
            for packet in container.demux():
                if packet.stream.index == stream.index:
                    if times is not None and packet.size:
                        times.append(packet.dts)
                    # What comes before the first frame may refer to pictures that were cut off.
                    awaited += _shows_a_frame(packet) and (packet.pts or 0) >= start
                    for frame in decoder.decode(packet):
                        if frame.is_corrupt:
                            raise ValueError("the video is damaged: a frame cannot be decoded")
                        awaited -= 1 + frame.interlaced_frame  # each field may have a packet
                        frame.pts = times.popleft() if times else frame.pts
                        yield self._planes(frame)
                elif packet.size:
                    pass_on(packet)
            if awaited > 0:
                raise ValueError(f"the video is damaged: {awaited} frames cannot be decoded")

    def _planes(self, frame: Any) -> Picture:
        if (frame.height, frame.width) != (self.first.height, self.first.width):
            raise ValueError("its frames change size part of the way through")
        pts, duration = frame.pts, frame.duration
        if not self._is_planar or frame.format.name != self.first.format.name:
            frame = frame.reformat(format=self.format.name)
        planes = [plane_view(frame, index).copy() for index in range(len(frame.planes))]
        return Picture(planes, pts, duration)

    def finest_quantiser(self) -> int | None:
        """The lowest mean quantiser of any key frame, where the decoder tells."""
        means = []
        with opened(self.path) as (container, stream):
            stream.codec_context.options = {"export_side_data": "venc_params"}
            stream.codec_context.skip_frame = "NONKEY"
            for frame in container.decode(stream):
                if (found := frame.side_data.get("VIDEO_ENC_PARAMS")) is not None:
                    means.append(found.qp_map().mean() if found.nb_blocks else found.qp)
        return int(min(means)) if means else None
