"""An on-disk cache for compiled kernels, in place of Numba's own.

Numba's misses edits made in other files, needs a writable folder even to read, and shares an
unlocked index between signatures. Here each entry is one file, written atomically and named by
a digest of everything its machine code depends on.
"""

import ast
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

#: Called with a kernel's name just before it is compiled, so that a command can explain the wait.
on_compile: list[Callable[[str], None]] = []


def folders() -> list[Path]:
    """Where entries are looked for, in order; the first writable one receives new entries."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "fastktd"]
    return [Path(__file__).parent / "__pycache__", platformdirs.user_cache_path("fastktd")]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def source_digest(file: Path) -> str:
    """A digest of `file` and of every sibling module that it imports, directly or not."""
    source = file.read_text(encoding="utf-8")
    names: set[str] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom):
            names.add((node.module or "").rpartition(".")[2])
            names.update(alias.name for alias in node.names)
    siblings = {file.with_name(f"{name}.py") for name in names if name} - {file}
    return _digest(source, [source_digest(path) for path in sorted(siblings) if path.is_file()])


class KernelCache(NullCache):
    """The cache of one function, with the interface that Numba's dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._file = Path(function.__code__.co_filename)
        self._name = f"{self._file.stem}.{function.__name__}"

    def _entry(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, llvmlite.__version__
        flags = numba.config.BOUNDSCHECK, repr(numba.config.OPT)
        build = _digest(str(signature), codegen.magic_tuple(), versions, flags)
        return f"{self._name}.{source_digest(self._file)}.{build}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        entry = self._entry(sig, target_context.codegen())
        for folder in folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = pickle.loads((folder / entry).read_bytes())
                return CompileResult._rebuild(target_context, *payload)
        for listener in on_compile:
            listener(self._name)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # it holds addresses that die with this process
            return
        entry, payload = self._entry(sig, cres.codegen), serialize.dumps(cres._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{uuid.uuid4().hex}.draft"
                draft.write_bytes(payload)
                draft.replace(folder / entry)
                return
