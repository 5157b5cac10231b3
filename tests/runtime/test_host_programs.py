"""fastktd inside other people's programs. Each program runs in a process of its own."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

PRELUDE = """
import numpy as np

def work(threads=None):
    import fastktd
    rng = np.random.default_rng(0)
    data = np.sin(np.add.outer(np.arange(200), np.arange(200)) / 9) + rng.normal(0, 0.1, (200, 200))
    data[rng.random(data.shape) < 0.5] = np.nan
    return fastktd.denoise(fastktd.complete(data, threads=threads), threads=threads).tobytes()

def workers(_=None):
    from fastktd.runtime import threads
    return threads.workers()

def own_parallel_code():
    import numba
    return numba.njit(parallel=True, nogil=True)(lambda x: (x * 2).sum())
"""

forking = pytest.mark.skipif(sys.platform != "linux", reason="only Linux programs fork freely")


def run(program, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + dedent(program)]
    done = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=300, check=False
    )
    if "No threading layer could be loaded" in done.stderr:
        pytest.skip(f"not installed: {variables}")
    assert done.returncode == 0, done.stderr


@forking
@pytest.mark.parametrize("layer", ["omp", "workqueue", "tbb"])
def test_threads_and_forks_on_each_threading_layer(layer):
    program = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        expected = work(1)
        assert work() == expected
        with ThreadPoolExecutor(3) as pool:
            running = [pool.submit(work) for _ in range(6)]
            with multiprocessing.get_context("fork").Pool(2) as children:  # in mid-call
                assert children.map_async(work, [None, 2]).get(200) == [expected] * 2
                assert children.apply(workers) == 1
            assert {call.result() for call in running} == {expected}
    """
    # pip puts TBB in the environment's lib folder, where the loader does not look.
    folders = filter(None, [os.environ.get("LD_LIBRARY_PATH"), f"{sys.prefix}/lib"])
    run(program, NUMBA_THREADING_LAYER=layer, LD_LIBRARY_PATH=os.pathsep.join(folders))


# Each stops a thread where a call holds a lock, by making `wait` a part of what it does there.
STOPS = {
    "the first import": "on_import('fastktd.problem.problem')",
    "a library's import": "work(); on_import('pyfftw.pyfftw')",
    "planning": "import pyfftw; before(pyfftw, 'empty_aligned')",
    "loading a kernel": "from fastktd.runtime import cache; before(cache.pickle, 'loads')",
    "finding BLAS": "import threadpoolctl as t; before(t.LibController, '__init__')",
    "drawing the bar": "from tqdm import tqdm; before(tqdm, 'display')",
}


@forking
@pytest.mark.parametrize("stop", STOPS)
def test_a_fork_while_another_thread_holds_a_lock(stop):
    run(f"""
        import os, signal, sys, threading, time
        import fastktd

        reached = threading.Event()
        def wait():
            if not reached.is_set():
                reached.set()
                time.sleep(0.3)
        def on_import(name):
            sys.addaudithook(lambda event, a: event == "import" and a[0] == name and wait())
        def before(owner, name):
            function = getattr(owner, name)
            setattr(owner, name, lambda *a, **k: wait() or function(*a, **k))
        def call():
            fastktd.enhance(np.eye(24), progress=True)

        {STOPS[stop]}
        threading.Thread(target=call).start()
        assert reached.wait(200)
        if not os.fork():
            signal.alarm(200)
            call()
            os._exit(0)
        assert os.wait()[1] == 0
    """)


@forking
def test_a_fork_after_the_program_used_numba_and_before_fastktd_was_imported():
    program = """
        import multiprocessing

        own_parallel_code()(np.ones(10**5))
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert children.apply_async(work, [2]).get(200) == work()
    """
    run(program, NUMBA_THREADING_LAYER="omp")


def test_beside_the_programs_own_numba_code_on_the_workqueue():
    program = """
        import threading

        expected, own, stop = work(), own_parallel_code(), threading.Event()
        own(np.ones(10))
        def busy():
            while not stop.is_set():
                own(np.ones(10**6))
        threading.Thread(target=busy).start()
        try:
            assert work() == expected
        finally:
            stop.set()
    """
    run(program, NUMBA_THREADING_LAYER="workqueue")


def test_under_joblib():
    run("""
        from joblib import Parallel, cpu_count, delayed

        expected = work()
        for backend in ("loky", "threading"):
            assert Parallel(2, backend)(delayed(work)() for _ in range(2)) == [expected] * 2
        assert sum(Parallel(2)(delayed(workers)() for _ in range(2))) <= max(cpu_count(), 2)
    """)


def test_global_state_is_left_as_it_was():
    run("""
        import multiprocessing, os, random, signal, sys
        import numba, scipy.linalg
        from threadpoolctl import threadpool_info

        def state():
            return (
                np.random.get_state()[1].tobytes(), random.getstate(), np.geterr(),
                [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"],
                multiprocessing.get_start_method(allow_none=True), dict(os.environ),
                signal.getsignal(signal.SIGINT),
                sys.float_info.min / 2 > 0,  # denormals are not flushed
            )

        np.seterr(under="raise")
        before = state()
        work()
        assert state() == before
        numba.set_num_threads(1)
        work()
        assert numba.get_num_threads() == 1
    """)


@forking
def test_ctrl_c_interrupts_a_long_call_and_the_next_one_works():
    run("""
        import os, signal, threading
        import fastktd

        expected, seen = work(), []
        data = np.random.default_rng(0).random((1500, 1500))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def progress(fraction):
            if not seen:
                threading.Timer(0.005, os.kill, (os.getpid(), signal.SIGINT)).start()
            seen.append(fraction)
        try:
            fastktd.denoise(data, quality="best", progress=progress)
        except KeyboardInterrupt:
            assert seen[-1] < 0.9
        else:
            raise AssertionError("the call ran to its end")
        assert work() == expected
    """)
