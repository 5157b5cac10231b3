import math
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastktd.runtime import threads
from fastktd.runtime.parallel import kernel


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
def test_the_tightest_quota_counts(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert threads.cgroup_quota(tmp_path, tmp_path / "membership") == expected


@kernel
def _count(task, worker, visits, workers):
    visits[task] += 1
    workers[task] = worker


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cgroup_quota", lambda: 0.5)
    with threads.budget(8):
        _count(10**6, np.zeros(10**6, int), workers := np.ones(10**6, int))
    assert not workers.any()


def test_each_task_of_a_range_runs_once_for_each_kind_of_argument():
    for dtype in (int, np.float32):
        _count(range(3, 9000), visits := np.zeros(9001, dtype), workers := np.zeros(9001, int))
        assert visits.tolist() == [0] * 3 + [1] * 8997 + [0]
        assert workers.max() < threads.workers()


@kernel
def _fail(task, worker, limit):
    if task > limit:
        raise ValueError


def test_a_failure_in_a_kernel_is_raised():
    with pytest.raises(RuntimeError, match="_fail"):
        _fail(5, 3)


def test_calls_at_once_share_the_cpus_and_the_last_restores_blas(monkeypatch):
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def other_call():
        with threads.budget(None):
            entered.set()
            leave.wait()

    monkeypatch.setattr(threads, "usable_cpus", lambda: 8)
    entered, leave = threading.Event(), threading.Event()
    other = threading.Thread(target=other_call, daemon=True)
    with threadpool_limits(2, "blas"):
        with threads.budget(6), threads.budget(None):
            assert (threads.workers(), threads.fair_share()) == (6, 6)
            other.start()
            entered.wait()
            assert (threads.workers(), threads.fair_share()) == (6, 4)
        assert blas() == {1}
        leave.set()
        other.join()
        assert blas() == {2}
