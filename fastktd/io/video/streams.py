"""A clip's other streams: copied, converted, or left out with a note."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from av.stream import Disposition

#: Takes a packet of the input, and gives the packets for the output.
Carrier = Callable[[Any], list[Any]]

_TEXT_SUBTITLES = {"mov_text", "subrip", "srt", "ass", "ssa", "webvtt", "text"}
_SUBTITLE_CODECS = {"matroska": "ass", "webm": "webvtt", "mp4": "mov_text", "mov": "mov_text"}


def why_left_out(stream: Any, muxer: str) -> str | None:
    """A note on a stream that cannot go along, or must not."""
    if stream.type == "video":  # it may show what was masked in the main one
        kind = "cover art" if stream.disposition & Disposition.attached_pic else "video"
    elif stream.type == "attachment":
        if muxer == "matroska" and not stream.metadata.get("mimetype", "").startswith("image/"):
            return None
        kind = stream.type
    elif stream.type in ("data", "unknown"):  # FFmpeg cannot write these back
        kind = stream.type
    else:
        return None
    return f"{kind} stream {stream.index} left out"


def _converted(output: Any, old: Any, codec: str) -> tuple[Any, Carrier]:
    new = output.add_stream(codec)
    new.time_base = new.codec_context.time_base = Fraction(1, 1000)
    old.codec_context.open(strict=False)  # which makes the header
    new.codec_context.subtitle_header = old.codec_context.subtitle_header

    def carry(packet: Any) -> list[Any]:
        text = packet.stream.codec_context.decode2(packet)
        if text is None or not len(text):  # MP4 fills its pauses with empty ones
            return []
        result = new.codec_context.encode_subtitle(text)
        result.stream, result.time_base = new, packet.time_base
        result.pts = result.dts = packet.pts
        result.duration = packet.duration
        return [result]

    return new, carry


def carried(output: Any, old: Any, muxer: str) -> tuple[Any, Carrier]:
    """A new stream of `output` for `old`. Text subtitles change to a codec that it can hold."""
    codec = old.codec_context.codec.canonical_name if old.codec_context else None
    if old.type == "subtitle" and codec in _TEXT_SUBTITLES - output.supported_codecs:
        if muxer not in _SUBTITLE_CODECS:
            raise ValueError(f"{muxer} cannot hold its {codec} subtitles; use --format mkv")
        return _converted(output, old, _SUBTITLE_CODECS[muxer])
    new = output.add_stream_from_template(old)

    def carry(packet: Any) -> list[Any]:
        packet.stream = new
        return [packet]

    return new, carry
