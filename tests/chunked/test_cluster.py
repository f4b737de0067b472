"""A real cluster of local processes, on a Zarr array that is larger than all their memory."""

import os
import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import rsfront

WORKER_MEMORY_BYTES = 400 << 20  # for each of two workers
SHAPE, CHUNKS = (16384, 16384), (1024, 2048)  # 1 GiB of floats


def instrument_worker():
    """Runs on each worker, to record the variants that it compiles and the tile counts of its launches."""
    from rsfront.driver import codegen
    from rsfront.runtime.cpu.thread_pool import ThreadPool

    compile_for_cpu, run = codegen.compile_for_cpu, ThreadPool.run_tiles
    compiled, tiles = rsfront.recorded = [], set()
    codegen.compile_for_cpu = lambda module, key, cpu: (
        compiled.append(key) or compile_for_cpu(module, key, cpu)
    )
    ThreadPool.run_tiles = lambda self, entry, state, count: (
        tiles.add(count) or run(self, entry, state, count)
    )
    os.environ["RSFRONT_CACHE_DIR"] += str(os.getpid())


@pytest.fixture
def client(tmp_path):
    settings = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "memory_limit": WORKER_MEMORY_BYTES,
        "dashboard_address": None,
    }
    with (
        LocalCluster(host="127.0.0.1", local_directory=str(tmp_path), **settings) as cluster,
        Client(cluster) as client,
    ):
        client.run(instrument_worker)
        yield client


def test_stencil_runs_on_array_larger_than_cluster_memory(client, tmp_path):
    # Rows repeat with a period that no chunk shares, so the array compresses well and boundary errors show.
    rows = np.random.default_rng(0).integers(0, 999, (7, SHAPE[1])).astype(np.float32)
    stored = zarr.create_array(tmp_path / "in.zarr", shape=SHAPE, chunks=CHUNKS, dtype=np.float32)
    assert stored.nbytes > 2 * WORKER_MEMORY_BYTES
    for top in range(0, SHAPE[0], CHUNKS[0]):
        stored[top : top + CHUNKS[0]] = rows[np.arange(top, top + CHUNKS[0]) % 7]
    instance = rsfront.load(shutil.copy(Path(__file__).with_name("grid.rs"), tmp_path), "cpu")
    (tmp_path / "grid.rs").unlink()

    instance.source, instance.radius, instance.gain = da.from_zarr(stored), 2, 3
    instance.scale(instance.diagonal(halo=2)).to_zarr(tmp_path / "out.zarr")
    mean = instance.mean(da.from_zarr(stored)).compute()

    result, columns = (
        zarr.open_array(tmp_path / "out.zarr"),
        np.minimum(np.arange(SHAPE[1]) + 2, SHAPE[1] - 1),
    )
    for top in range(0, SHAPE[0], CHUNKS[0]):
        above = np.maximum(np.arange(top, top + CHUNKS[0]) - 2, 0)
        assert np.array_equal(result[top : top + CHUNKS[0]], (3 * rows[:, columns])[above % 7])
    assert mean == pytest.approx(rows.mean(1, float)[np.arange(SHAPE[0]) % 7].mean(), 1e-12)
    for compiled, tiles in client.run(lambda: rsfront.recorded).values():
        launches = [key for key in compiled if key.is_launch]
        assert len(set(launches)) == len(launches) == 3
        assert tiles == {1}

    instance.source = rows
    assert (
        client.submit(
            lambda instance: instance.diagonal(shape=rows.shape)[2, 0] * instance.gain, instance
        ).result()
        == 3 * rows[0, 2]
    )
    instance.source = da.from_zarr(stored)
    with pytest.raises(rsfront.KernelError, match="past the halo") as caught:
        instance.diagonal(halo=1).blocks[1, 1].compute()
    assert caught.value.file == "grid.rs"
