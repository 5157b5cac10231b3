import math

import psutil
import pytest

from fastktd.runtime import quotas


@pytest.fixture(autouse=True)
def cgroups(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(quotas, "_ROOT", tmp_path)
    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "membership")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "50000 100000"}, 0.5),
        ("0::/a", {"other/cpu.max": "100000 100000"}, math.inf),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
        (
            "3:cpu,cpuacct:/a/b",
            {"cpu/a/cpu.cfs_quota_us": "300", "cpu/a/cpu.cfs_period_us": "100"},
            3,
        ),
        (
            "3:cpu:/seen/from/the/host",
            {"cpu/cpu.cfs_quota_us": "2", "cpu/cpu.cfs_period_us": "1"},
            2,
        ),
    ],
)
def test_the_tightest_cpu_quota_counts(expected):
    assert quotas.cpu_quota.__wrapped__() == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/job/step", {"job/memory.max": 7000, "job/step/memory.max": "max"}, 7000),
        ("0::/job/step", {"job/memory.max": 7000, "job/step/memory.high": 6000}, 6000),
        ("0::/job", {"other/memory.max": 7000}, None),
        ("4:memory:/job/step\n3:cpu:/", {"memory/job/memory.limit_in_bytes": 9000}, 9000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
    ],
)
def test_the_tightest_memory_limit_counts(expected):
    assert quotas.memory.__wrapped__() == (expected or psutil.virtual_memory().total)
