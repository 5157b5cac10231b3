"""NumPy's .npz. The other members are copied without being parsed."""

import copy
import math
import shutil
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from fastktd.io import npy
from fastktd.io.content import Content, choose, describe
from fastktd.io.limits import Admit


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    arrays: dict[str, str] = {}
    others: dict[str, str] = {}
    with ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, dtype = npy.header(stream)
                numeric = dtype.kind in "biufc" and math.prod(shape) > 1
                (arrays if numeric else others)[member[:-4]] = describe(shape, dtype)
        chosen = choose(arrays, others, variable) + ".npy"
        with archive.open(chosen) as stream:
            content = npy.load(stream, admit)
    return replace(content, native=(path, chosen, content.native))


def write(path: Path, content: Content, suffix: str) -> list[str]:
    source, chosen, order = content.native
    with ZipFile(source) as old, ZipFile(path, "w") as new:
        new.comment = old.comment
        for member in old.infolist():
            with new.open(copy.copy(member), "w", force_zip64=True) as target:
                if member.filename == chosen:
                    npy.save(target, replace(content, native=order))
                else:
                    with old.open(member) as stream:
                        shutil.copyfileobj(stream, target)
    return []
