"""On real worker processes, which talk over the loopback interface only."""

import os
import signal
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from distributed import Client, LocalCluster, get_task_stream

import fastktd
from asv_benchmarks import samples
from fastktd.cli import main

HOLED = samples.dropped(samples.grey(400), 0.5)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its plain HTTP status port
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("verb", [fastktd.complete, fastktd.denoise])
def test_a_cluster_gives_the_local_result_from_data_that_it_holds(client, verb):
    data = da.from_array(HOLED, 200)
    expected = verb(data, quality="fast").compute()
    with client.as_current(), dask.config.set(scheduler=client):
        result = verb(client.persist(data), quality="fast").compute()
    np.testing.assert_array_equal(result, expected)


def test_a_killed_worker_costs_nothing_but_time(client, tmp_path):
    def die_once(block):
        with suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    result = fastktd.complete(da.from_array(HOLED, 200), quality="fast")
    survived = client.compute(result.map_blocks(die_once, meta=HOLED[:0, :0])).result(timeout=120)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(survived, result.compute())


@pytest.mark.parametrize("side", [50, 130])  # the larger chunks need halos
def test_the_command_takes_a_scheduler(client, side, tmp_path, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", 200 * 200)
    monkeypatch.chdir(tmp_path)
    zarr.create_array("in.zarr", data=HOLED, chunks=(side, side))
    command = ["complete", "in.zarr", "--quality", "fast", "-o"]
    with get_task_stream(client) as tasks:
        for rest in (["here.zarr"], ["there.zarr", "--scheduler", client.scheduler.address]):
            result = CliRunner().invoke(main, command + rest)
            assert result.exit_code == 0, result.output
    assert len(tasks.data) > 1
    np.testing.assert_allclose(zarr.open("there.zarr")[:], zarr.open("here.zarr")[:], atol=1e-6)
