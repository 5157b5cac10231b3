import numpy as np
import pytest

from fastktd.methods.lowrank.stopping import Judge


@pytest.mark.parametrize(("gap_size", "rounds"), [(1, 2), (100, 4)])
def test_a_model_that_learns_nothing_is_stopped_sooner_on_more_evidence(gap_size, rounds):
    judge = Judge(np.arange(5000), np.zeros(5000, "f4"), gap_size)
    assert judge.settled(lambda: np.ones(5000, "f4"), 10)[1] == rounds


def test_a_model_that_keeps_learning_gets_every_round():
    estimates = (np.full(5000, 0.5**done, "f4") for done in range(10))
    estimate, rounds = Judge(np.arange(5000), np.zeros(5000, "f4"), 1).settled(
        estimates.__next__, 10
    )
    assert rounds == 10
    assert estimate.max() < 0.1
