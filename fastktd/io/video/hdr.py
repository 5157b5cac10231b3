"""The light levels for which HDR video was mastered."""

import struct
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LightLevels:
    #: x and y of red, green, blue and white; then the display's highest and lowest cd/m².
    display: tuple[float, ...]
    #: The brightest pixel's and the brightest frame's cd/m²: MaxCLL and MaxFALL.
    content: tuple[int, ...]

    @classmethod
    def of(cls, frame: Any) -> "LightLevels | None":
        """Read from FFmpeg's AVMasteringDisplayMetadata and AVContentLightMetadata."""
        display: tuple[float, ...] = ()
        content: tuple[int, ...] = ()
        if (found := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
            terms = struct.unpack_from("20i", found)
            *colours, lowest, highest = (
                top / (bottom or 1) for top, bottom in zip(terms[::2], terms[1::2], strict=True)
            )
            display = (*colours, highest, lowest)
        if (found := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
            content = struct.unpack_from("2I", found)
        return cls(display, content) if display or content else None

    def x264_parameters(self) -> list[str]:
        parameters = ["cll={},{}".format(*self.content)] if self.content else []
        if self.display:
            steps = [round(50000 * value) for value in self.display[:8]]
            steps += [round(10000 * value) for value in self.display[8:]]
            layout = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})"
            parameters.append("mastering-display=" + layout.format(*steps))
        return parameters
