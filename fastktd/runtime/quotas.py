"""The CPUs and memory that a container, Slurm or systemd allows this process, through cgroups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _limits(controller: str, *settings: str) -> Iterator[list[int]]:
    """The numbers in each setting's files, for this process's cgroup and for all above it."""
    groups = [_ROOT, _ROOT / controller]
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2, or version 1
                mount, own = _ROOT / controller if controllers else _ROOT, Path(name.lstrip("/"))
                groups += [mount / group for group in (own, *own.parents)]
    for group in groups:
        for files in settings:
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield [int(n) for file in files.split() for n in (group / file).read_text().split()]


@cache
def cpu_quota() -> float:
    """The CPUs that the tightest quota pays for; infinite if there is none."""
    quotas = _limits("cpu", "cpu.max", "cpu.cfs_quota_us cpu.cfs_period_us")
    return min((quota / period for quota, period in quotas if quota > 0), default=math.inf)


@cache
def memory() -> int:
    """The bytes this process may use: the machine's, or the tightest limit if that is less."""
    import psutil

    limits = _limits("memory", "memory.max", "memory.high", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])
