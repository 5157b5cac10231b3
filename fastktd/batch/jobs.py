"""What the user asked for, one file's share of it, and how that ended."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fastktd.methods.registry import Verb

#: As a mask, stands for the picture's own transparent pixels.
ALPHA = "alpha"
OWN_FILE = Path()
PREVIEW_SUFFIX = ".preview.png"


@dataclass(frozen=True)
class Mask:
    """A mask file, or a folder of them, and the array to take from it if it holds several.

    Until planning, a path of `OWN_FILE` stands for each input itself.
    """

    path: Path
    variable: str | None = None


@dataclass(frozen=True)
class Options:
    """What holds for every file of a batch."""

    verb: Verb
    #: Keywords for `fastktd.<verb>`, only those that the user gave: any of sigma, gain, nodata,
    #: channel_axis, unordered_axes, dtype, method and quality.
    keywords: dict[str, Any] = field(default_factory=dict)
    alpha_is_missing: bool = False
    fill_collar: bool = False
    variable: str | None = None
    table: dict[str, Any] = field(default_factory=dict)  # any of columns, by and decimal
    lossless_video: bool = False
    threads: int | None = None
    scheduler: str | None = None
    overwrite: bool = False
    preview: bool = False

    @property
    def std(self) -> bool:
        return "return_std" in self.keywords

    def recipe(self) -> str:
        """Every option that bears on a result, as text."""
        keywords = sorted(k for k in (self.keywords | self.table).items() if k[0] != "return_std")
        switches = self.alpha_is_missing, self.fill_collar, self.lossless_video
        return repr((self.verb, keywords, self.variable, switches))


@dataclass(frozen=True)
class Job:
    """One input and where its result goes."""

    source: Path
    target: Path
    masks: dict[str, Mask] = field(default_factory=dict)  # by keyword: missing, observed, ignore
    size: int = 1  # bytes on disk, as a guess at the work
    is_store: bool = False
    fault: str | None = None  # why it cannot be done, if planning already showed that
    members: tuple["Job", ...] = ()  # the files of a stack, in order; the rest is its first's

    @property
    def inputs(self) -> list[Path]:
        return [self.source, *(mask.path for mask in self.masks.values())]

    @property
    def preview(self) -> Path:
        return self.target.with_name(self.target.name + PREVIEW_SUFFIX)

    @property
    def std(self) -> Path:
        """Where the standard deviations go: a TIFF, if the target's format has no floats."""
        from fastktd.io import formats  # it imports NumPy, which `--help` does without

        name, suffix = self.target.name, formats.suffix_of(self.target) or self.target.suffix
        cut = len(name) - len(suffix)
        is_picture = formats.BY_SUFFIX.get(suffix) in (formats.PNG, formats.JPEG)
        return self.target.with_name(f"{name[:cut]}.std{'.tif' if is_picture else name[cut:]}")

    def outputs(self, options: Options) -> list[Path]:
        previewed = options.preview and not self.is_store
        return [self.target, *[self.std] * options.std, *[self.preview] * previewed]


@dataclass(frozen=True)
class Outcome:
    """How a job ended."""

    status: Literal["done", "skipped", "failed"] = "done"
    filled: float | None = None  # the share of the entries
    sigma: tuple[float, ...] | None = None  # for each channel, in the file's units
    notes: tuple[str, ...] = ()  # for a job that was skipped or failed, the cause
    findings: dict[str, str] = field(default_factory=dict)  # as `Task.findings`
