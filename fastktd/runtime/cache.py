"""An on-disk cache for compiled kernels, in place of Numba's own.

Numba's misses edits made in other files, needs a writable folder even to read, and shares an
unlocked index between signatures. Here each entry is one file, written atomically and named by
a digest of everything its machine code depends on.
"""

import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

#: Called with a kernel's name just before it is compiled, so that a command can explain the wait.
on_compile: list[Callable[[str], None]] = []

# Entries for other sources are kept this long, since two installations may share a folder.
_GRACE_SECONDS = 7 * 24 * 3600
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+\S+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*)", re.MULTILINE)
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__
_FOLDER = Path(__file__).parent
# These shape the machine code of every kernel.
_RUNTIME = [
    hashlib.sha256((_FOLDER / f"{name}.py").read_bytes()).digest()
    for name in ("compiling", "parallel", "shuffles", "simd")
]


def folders() -> Iterator[Path]:
    """Where entries are looked for, in order; the first writable one receives new entries."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR) / "fastktd"
        return
    yield _FOLDER.parent / "kernels" / "__pycache__"
    import platformdirs

    with suppress(RuntimeError):  # a user with no home
        if (home := platformdirs.user_cache_path("fastktd")).is_absolute():
            yield home


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class _Sources:
    """The modules of one folder, as they were when the first of them was imported."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._texts = {path.stem: path.read_bytes() for path in folder.glob("*.py")}

    @cache  # noqa: B019  (instances live as long as the process)
    def _needs(self, module: str) -> list[str]:
        """`module` and every sibling that it imports, directly or not."""
        found = [module]
        for name in found:
            words = re.findall(r"\w+", b" ".join(_IMPORT.findall(self._texts[name])).decode())
            found += self._texts.keys() & set(words) - set(found)
        return sorted(found)

    def digest(self, module: str) -> str | None:
        """None if the source is unknown or has changed: the loaded code could then be either."""
        with suppress(KeyError, OSError):
            texts = {name: self._texts[name] for name in self._needs(module)}
            if all((self._folder / f"{n}.py").read_bytes() == t for n, t in texts.items()):
                return _digest(
                    _VERSIONS, _RUNTIME, hashlib.sha256(b"".join(texts.values())).digest()
                )
        return None


_sources = cache(_Sources)
_OWN_SOURCES = _sources(_FOLDER), _sources(_FOLDER.parent / "kernels")


def _spelled(kind: Any) -> Any:
    """A Numba type in full: its name alone omits the fields of a named tuple."""
    parts = kind if isinstance(kind, tuple) else getattr(kind, "types", ())
    return str(kind), getattr(kind, "fields", None), [_spelled(part) for part in parts]


class KernelCache(NullCache):
    """The cache of one function, with the interface that Numba's dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        file = Path(function.__code__.co_filename)
        self._function, self._module, self._sources = function, file.stem, _sources(file.parent)
        self._name = f"{file.stem}.{function.__name__}"

    def _entry(self, signature: Any, codegen: Any) -> str | None:
        source = self._sources.digest(self._module)
        if source is None or self._function.__closure__:  # its source is not the whole story
            return None
        flags = numba.config.BOUNDSCHECK, repr(numba.config.OPT)
        line = self._function.__code__.co_firstlineno
        build = _digest(line, _spelled(signature), codegen.magic_tuple(), flags)
        return f"{self._name}.{source}.{build}.kernel"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        entry = self._entry(sig, target_context.codegen())
        for path in (folder / entry for folder in folders()) if entry else ():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                payload = path.read_bytes()
                # Numba's own cache imports the whole compiler here; loading needs far less.
                if b"NRT_" in payload:
                    rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        for listener in on_compile:
            listener(self._name)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        entry = self._entry(sig, cres.codegen)
        if entry is None or cres.library.has_dynamic_globals:  # addresses die with the process
            return
        payload = serialize.dumps(cres._reduce())
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{os.urandom(8).hex()}.draft"
                draft.write_bytes(payload)
                draft.replace(folder / entry)
                self._prune(folder)
                return

    def _prune(self, folder: Path) -> None:
        """Delete abandoned drafts, and old entries that no present source would produce."""
        for path in (*folder.glob("*.kernel"), *folder.glob("*.draft")):
            with suppress(OSError):  # another process was quicker
                if path.stat().st_mtime < time.time() - _GRACE_SECONDS:
                    module = path.name.partition(".")[0]
                    digests = (sources.digest(module) for sources in (self._sources, *_OWN_SOURCES))
                    if not any(f".{digest}." in path.name for digest in digests):
                        path.unlink()
