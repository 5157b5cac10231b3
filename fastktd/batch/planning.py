"""From the paths on the command line to jobs, refusing at once what would lose a file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fastktd.batch.jobs import OWN_FILE, PREVIEW_SUFFIX, Job, Mask, Options
from fastktd.batch.ledger import OWN_PREFIX
from fastktd.io import formats

_SUFFIX_OF_FORMAT = {"tiff": ".tif", "jpeg": ".jpg"}
_LOSSLESS_SUFFIX = {formats.JPEG: ".png", formats.VIDEO: ".mkv"}


def _walk(folder: Path, excluded: set[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files and stores under `folder`, in order. Links are followed, but not in circles."""
    above = (*above, folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        yield folder  # it fails as a job, with its cause, and the rest go on
        return
    for path in paths:
        real = Path(os.path.realpath(path))
        if path.name.startswith(OWN_PREFIX) or real in excluded or real in above:
            continue
        if path.name.startswith(".") or not path.is_dir() or formats.is_store(path):
            yield path
        else:
            yield from _walk(path, excluded, above)


def why_stray(path: Path) -> str | None:
    """Why something in an input folder is not an input, if it is not."""
    if path.name.startswith("."):
        return "hidden"
    if path.name.endswith(PREVIEW_SUFFIX):
        return "a preview"
    return None if formats.suffix_of(path) or path.is_dir() else "not a known format"


class _MaskFolder:
    """Masks that pair with inputs by their path in the tree, whatever their suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.by_stem = folder, defaultdict(list)
        for path in _walk(folder, set()):
            self.by_stem[formats.without_suffix(path).relative_to(folder.parent)].append(path)

    def mask_for(self, relative: Path) -> Mask:
        stem = formats.without_suffix(self.folder / relative).relative_to(self.folder.parent)
        found = self.by_stem.get(stem, [])
        found = [path for path in found if path.name == relative.name] or found
        if len(found) != 1:
            count = "several masks" if found else "no mask"
            raise LookupError(f"{self.folder} has {count} named {formats.without_suffix(relative)}")
        return Mask(found[0])


def _renamed(relative: Path, file_format: str | None) -> Path:
    own = formats.BY_SUFFIX.get(formats.suffix_of(relative))
    if file_format is None or own is None:
        return relative
    if file_format == "lossless":
        suffix = _LOSSLESS_SUFFIX.get(own, formats.suffix_of(relative))
    else:
        suffix = _SUFFIX_OF_FORMAT.get(file_format, f".{file_format}")
    if formats.BY_SUFFIX[suffix] == own != formats.VIDEO:
        return relative
    return relative.with_name(formats.without_suffix(relative).name + suffix)


def _is_one_output(inputs: Sequence[Path], output: str, file_format: str | None) -> bool:
    """Whether `output` names the result itself, not a folder to put results in."""
    path, alone = Path(output), len(inputs) == 1
    if alone and formats.is_store(inputs[0]):
        if formats.suffix_of(path) or file_format not in (None, "lossless"):
            raise ValueError("a Zarr store can only be written as a Zarr store")
        return path.suffix.lower() == ".zarr" or formats.is_store(path)
    if path.is_dir() or output.endswith(("/", os.sep)):
        return False
    if alone and inputs[0].is_file() and path.suffix:
        if not formats.suffix_of(path):
            raise ValueError(
                f"cannot write {path.suffix} files, only {' '.join(formats.BY_SUFFIX)}; "
                "to name a folder, end it with /"
            )
        if _renamed(path, file_format) != path:
            raise ValueError(f"--format {file_format} does not fit the name {path.name}")
        return True
    # Another run may have just made the folder.
    if (path.exists() or formats.suffix_of(path)) and not path.is_dir():
        raise ValueError(f"--output must be a folder for these inputs, and {path} is a file")
    return False


def _sources(inputs: Sequence[Path], excluded: set[Path]) -> tuple[dict[Path, Path], list[Path]]:
    """Each input with its path in the mirrored tree, and the files that are not inputs."""
    sources, strays = {}, []
    for given in inputs:
        if not given.is_dir() or formats.is_store(given):
            sources[given] = Path(given.absolute().name)
            continue
        for path in _walk(given, excluded):
            if why_stray(path):
                strays.append(path)
            else:
                sources[path] = path.relative_to(given)
    sidecars = {file for path in sources if strays for file in formats.sidecars_read(path)}
    return sources, [path for path in strays if path not in sidecars]


def _job(source: Path, relative: Path, target: Path, masks: dict[str, Mask | _MaskFolder]) -> Job:
    try:
        paired = {n: m if isinstance(m, Mask) else m.mask_for(relative) for n, m in masks.items()}
        paired = {
            n: replace(m, path=source) if m.path == OWN_FILE else m for n, m in paired.items()
        }
        if formats.is_store(source):
            return Job(source, target, paired, is_store=True)
        if source.exists() and not source.is_file():
            return Job(source, target, fault="it is not a file, or a folder that can be listed")
        return Job(source, target, paired, max(source.stat().st_size, 1))
    except (LookupError, OSError) as error:
        return Job(source, target, fault=str(error))


def _identity(path: Path) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _refuse_clashes(
    jobs: list[Job], options: Options, report: Path | None, also_read: Sequence[Path]
) -> None:
    read = {*also_read, *(path for job in jobs for path in job.inputs)}
    read |= {file for path in read if report for file in formats.sidecars_read(path)}
    protected = {_identity(path) for path in read}
    stores = [path.resolve() for path in read if path.is_dir()]
    written: list[tuple[Path, object]] = [
        (path, job.source if path == job.target else f"the {kind} of {job.source}")
        for job in jobs
        for path in job.outputs(options)
        for kind in ["preview" if path == job.preview else "--std"]
    ]
    written += [(report, "--report")] if report else []
    makers: dict[object, object] = {}
    for path, maker in written:
        identity = _identity(path)
        if identity in protected or any(
            path.resolve().is_relative_to(store) or store.is_relative_to(path.resolve())
            for store in stores
        ):
            raise ValueError(f"writing {path} would overwrite an input, which is never done")
        if makers.setdefault(identity, maker) != maker:
            raise ValueError(f"{makers[identity]} and {maker} would both write {path}")


def _natural(job: Job) -> list[str | int]:
    """A key by which frame9 comes before frame10."""
    parts = re.split(r"([0-9]+)", job.source.name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def stacked(jobs: list[Job]) -> list[Job]:
    """A job for the files of each folder."""
    folders = defaultdict(list)
    for job in sorted(jobs, key=_natural):
        kind = formats.BY_SUFFIX.get(formats.suffix_of(job.source))
        if job.is_store or kind in (formats.VIDEO, formats.NETCDF, *formats.TABLES):
            raise ValueError(f"--stack takes pictures and arrays, and {job.source} is neither")
        folders[job.source.parent].append(job)
    return [
        replace(
            members[0],
            size=sum(job.size for job in members),
            fault=next((f"{job.source}: {job.fault}" for job in members if job.fault), None),
            members=tuple(members),
        )
        for members in folders.values()
    ]


def plan(
    inputs: Sequence[Path],
    output: str,
    masks: dict[str, Mask],
    file_format: str | None,
    options: Options,
    report: Path | None,
    also_read: Sequence[Path] = (),
) -> tuple[list[Job], list[Path]]:
    """The jobs, and the files in the input folders that are not inputs."""
    one_output = _is_one_output(inputs, output, file_format)
    excluded = {Path(output), *(mask.path for mask in masks.values() if mask.path != OWN_FILE)}
    sources, strays = _sources(inputs, {path.resolve() for path in (*excluded, *also_read)})
    if not sources:
        raise ValueError(f"found no file that ends in {' '.join(formats.BY_SUFFIX)}")
    for mask in masks.values():
        kinds = (formats.BY_SUFFIX.get(formats.suffix_of(source)) for source in sources)
        if mask.path == OWN_FILE and not all(kind in formats.WITH_VARIABLES for kind in kinds):
            raise ValueError(f"the mask {mask.variable} does not exist")
    pairing: dict[str, Mask | _MaskFolder] = {
        name: _MaskFolder(mask.path.resolve())
        if mask.path != OWN_FILE and mask.path.is_dir() and not formats.is_store(mask.path)
        else mask
        for name, mask in masks.items()
    }
    jobs = []
    for source, relative in sources.items():
        target = Path(output) if one_output else output / _renamed(relative, file_format)
        jobs.append(_job(source, relative, target, pairing))
    _refuse_clashes(jobs, options, report, also_read)
    return jobs, [path for path in strays if not (report and path.resolve() == report.resolve())]
