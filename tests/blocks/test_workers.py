import threading
import weakref

import numpy as np
import pytest

from fastktd.blocks.workers import Work, workers


@pytest.fixture(params=[1, 3], ids="{} at once".format)
def at_once(request, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.workers.usable_cpus", lambda: 4 * request.param)
    return request.param


def test_each_block_passes_through_every_stage_and_few_are_held(at_once):
    made, held = [], []

    def array(value):
        made.append(weakref.ref(values := np.array([value])))
        held.append(sum(each() is not None for each in made))
        return values

    work = Work(array, lambda piece, n: array(piece[0] * n), lambda result, n: result[0] + n)
    with workers(None, None) as pool:
        assert sorted(pool.run(work, list(range(60)))) == [n * n + n for n in range(60)]
    assert max(held) <= 6 * at_once


@pytest.mark.usefixtures("at_once")
def test_neighbours_are_read_and_written_while_a_block_is_computed():
    computing, read, written = (threading.Event() for _ in range(3))

    def disk(own, done, block):
        if block == own:
            assert computing.wait(30)
            done.set()

    def compute(piece, block):
        if block == 1:
            computing.set()
            assert read.wait(30)
            assert written.wait(30)

    work = Work(lambda n: disk(2, read, n), compute, lambda _, n: disk(0, written, n))
    with workers(None, None) as pool:
        assert len(list(pool.run(work, [0, 1, 2]))) == 3


@pytest.mark.usefixtures("at_once")
@pytest.mark.parametrize("stage", ["read", "compute", "write"])
@pytest.mark.parametrize("unlucky", [0, 9])
def test_an_error_in_any_stage_is_raised(stage, unlucky):
    def fail(*arguments):
        if arguments[-1] == unlucky:
            raise OSError("the disk is full")

    with workers(None, None) as pool, pytest.raises(OSError, match="full"):
        list(pool.run(Work(str)._replace(**{stage: fail}), list(range(10))))
