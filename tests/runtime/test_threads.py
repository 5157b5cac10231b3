import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastktd.runtime import threads
from fastktd.runtime.parallel import kernel


@kernel
def _count(task, worker, visits, workers):
    visits[task] += 1
    workers[task] = worker


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(threads, "cpu_quota", lambda: 0.5)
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
