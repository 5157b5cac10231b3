"""Each test has a little package of kernels, and a cache folder, of its own."""

import os
import subprocess
import sys
import time

import pytest

HELPER = """
from fastktd.runtime.compiling import step

@step
def amount():
    return 1
"""
KERNEL = """
from fastktd.runtime.parallel import kernel
from middle import (
    amount,
)

@kernel
def fill(task, worker, out):
    out[task] = 10 + amount()
"""
USE = """
import numpy as np
from fastktd.runtime import cache
from own import fill
{between}
cache.on_compile.append((compiled := []).append)
fill(4, out := np.zeros(4, int))
print(out[3], "own.fill" in compiled)
"""


class Package:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache" / "fastktd"
        sources = {"helper": HELPER, "middle": "from helper import amount", "own": KERNEL}
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)

    def start(self, between="", **variables):
        own = {"NUMBA_CACHE_DIR": str(self.cache.parent), "NUMBA_NUM_THREADS": "1"}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", USE.format(between=between)],
            cwd=self.folder,
            env=os.environ | own | variables,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, between="", **variables):
        """The kernel's result, and whether it was compiled."""
        return self.start(between, **variables).communicate(timeout=120)[0].strip()

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_an_edit_to_a_kernel_or_to_what_it_imports_is_noticed(package):
    assert package.run() == "11 True"
    assert package.run("import sys; sys.modules['numba.np.linalg'] = None") == "11 False"
    package.edit("helper", "return 1", "return 2")
    assert package.run() == "12 True"
    package.edit("own", "10 +", "20 +")
    assert package.run() == "22 True"


def test_an_edit_after_the_import_does_not_poison_the_cache(package):
    edited = HELPER.replace("return 1", "return 2")
    assert package.run(f"open('helper.py', 'w').write({edited!r})") == "11 True"
    assert package.run() == "12 True"


def test_damaged_entries_are_replaced_and_outdated_ones_deleted(package):
    package.run()
    [outdated] = package.cache.glob("own.*")
    (abandoned := package.cache / "0.draft").touch()
    package.edit("own", "10 +", "20 +")
    package.run()
    assert outdated.exists()  # another installation may still want it

    [current] = set(package.cache.glob("own.*")) - {outdated}
    current.write_bytes(current.read_bytes()[:100])
    entries = set(package.cache.iterdir())
    for path in entries:
        os.utime(path, (time.time() - 30 * 86400,) * 2)
    assert package.run() == "21 True"
    assert set(package.cache.iterdir()) == entries - {outdated, abandoned}


def test_eight_processes_start_on_a_cold_cache(package):
    starters = [package.start() for _ in range(8)]
    assert {p.communicate(timeout=300)[0].split()[0] for p in starters} == {"11"}
    assert package.run() == "11 False"
    assert not list(package.cache.glob("*.draft"))


# Permissions do not bind root, so every write is refused here.
READ_ONLY = """
import sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and "w" in (arguments[1] or "")):
        raise PermissionError("read-only file system")
sys.addaudithook(refuse)
"""


def test_a_read_only_installation_works_and_uses_what_is_cached(package):
    nowhere = {"NUMBA_CACHE_DIR": "", "HOME": str(package.folder / "absent"), "XDG_CACHE_HOME": ""}
    assert package.run(READ_ONLY, **nowhere) == "11 True"
    assert not (package.folder / "absent").exists()
    assert package.run() == "11 True"
    assert package.run(READ_ONLY) == "11 False"
