import importlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

from catmc.runtime import lanes, memory
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import kernel
from catmc.runtime.lanes import RUN, WIDTH, exp, load, log, store, transpose
from catmc.runtime.pool import Pool, balanced_edges, open_pool, thread_count
from catmc.runtime.products import dots, gram, multiply


@kernel
def exp_and_log(values, powers, logs):
    for k in range(0, len(values), WIDTH):
        store(powers, k, exp(load(values, k)))
        store(logs, k, log(load(powers, k)))


def test_exp_and_log_match_numpy():
    values = np.linspace(-59, 59, 4096, dtype=np.float32)
    powers, logs = np.empty((2, 4096), np.float32)
    exp_and_log(values, powers, logs)
    np.testing.assert_allclose(powers, np.exp(values.astype(float)), rtol=5e-6)
    np.testing.assert_allclose(logs, np.log(powers.astype(float)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("width", [1, 16, 40])
def test_products_match_scipy(width):
    matrix = sparse.random(900, 200, 0.3, "csr", np.float32, random_state=0)
    ours = Compressed(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    dense = lanes.pad(np.random.default_rng(0).random((200, width)))
    np.testing.assert_allclose(multiply(ours, dense, Pool()), matrix @ dense, rtol=1e-5)
    with open_pool(2) as pool:
        np.testing.assert_allclose(gram(ours, dense, pool), matrix.T @ (matrix @ dense), rtol=1e-4)


@pytest.mark.parametrize("counts", [[], [0], [0, 0, 10**6, 0], [3] * 50_000])
def test_blocks_cover_every_row_once(counts):
    edges = balanced_edges(np.cumsum([0, *counts]))
    assert edges[0] == 0
    assert edges[-1] == len(counts)
    assert (np.diff(edges) > 0).all()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_pool_keeps_the_order_of_its_items(threads):
    with open_pool(threads) as pool:
        assert pool.map(str, range(5000)) == [str(number) for number in range(5000)]


def test_a_pool_raises_the_first_items_error_and_starts_no_more():
    started, later_failed = [], threading.Event()

    def fail(item):
        started.append(item)
        if item == 0:
            assert later_failed.wait(30)
        later_failed.set()
        raise IndexError(f"item {item}")

    with open_pool(2) as pool, pytest.raises(IndexError, match="item 0"):
        pool.map(fail, range(100))
    assert sorted(started) == [0, 1]


def test_blas_is_serial_inside_a_pool_on_any_thread_and_restored_after():
    def threads(_=None):
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    def inside(_=None):
        both = threading.Barrier(2, timeout=30)
        with open_pool(2) as pool:
            return set.union(*pool.map(lambda _: threads(both.wait()), range(2)))

    inside()
    before = threads()
    with ThreadPoolExecutor(2) as others:
        assert list(others.map(inside, range(4))) == [{1}] * 4
    assert threads() == before


@kernel
def sixteen_at_once(left, right, others, products, turned):
    store(products, 0, dots(left, 1, right, others, WIDTH))
    transpose(right, others, 3, turned, 0)


@pytest.mark.parametrize("width", [16, 48])
def test_lanes_of_dot_products_and_transposes_match_numpy(width):
    rng = np.random.default_rng(0)
    left, right = rng.random((2, 30, width), np.float32)
    others = rng.integers(30, size=WIDTH).astype(np.intp)
    products, turned = lanes.zeros(WIDTH), lanes.zeros(RUN, WIDTH)
    sixteen_at_once(left, right, others, products, turned)
    np.testing.assert_allclose(products, right[others] @ left[1], rtol=1e-5)
    np.testing.assert_array_equal(turned, right[others, 3 : 3 + RUN].T)


PARTS = """
from typing import NamedTuple
import numpy as np
from catmc.runtime.jit import helper

LIMIT = 1
TABLE = np.array([10, 20])
UNUSED = 0

class Box(NamedTuple):
    first: int
    second: int

@helper
def scaled(value):
    return 100 * value + TABLE[0]
"""
KERNEL = """
import release_parts
from release_parts import scaled
from catmc.runtime.jit import kernel

@kernel
def run(box):
    return scaled(box.first) + release_parts.LIMIT
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Runs a kernel from freshly imported files: its result, and whether it came from the cache."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)

    def run(old="", new=""):
        (tmp_path / "release_parts.py").write_text(PARTS.replace(old, new))
        (tmp_path / "release_kernel.py").write_text(KERNEL)
        importlib.invalidate_caches()
        module = importlib.import_module("release_kernel")
        result = module.run(module.release_parts.Box(2, 3))
        del sys.modules["release_kernel"], sys.modules["release_parts"]
        return result, bool(module.run.stats.cache_hits)

    return run


def test_a_kernel_is_compiled_again_just_when_something_in_it_changes(release):
    assert release() == (211, False)
    assert release() == (211, True)
    assert release("UNUSED = 0", "\nUNUSED = 5") == (211, True)
    assert release("LIMIT = 1", "LIMIT = 2") == (212, False)
    assert release("[10, 20]", "[30, 20]") == (231, False)
    assert release("100 *", "200 *") == (411, False)
    assert release("first: int\n    second", "second: int\n    first") == (311, False)


def test_a_damaged_or_unwritable_cache_only_costs_a_compilation(release, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    release()
    (saved,) = tmp_path.rglob("*.nbc")
    saved.write_bytes(saved.read_bytes()[:100])
    assert release() == (211, False)
    monkeypatch.setattr(Path, "replace", full)
    assert release("100 *", "200 *") == release("100 *", "200 *") == (411, False)
    assert list(saved.parent.iterdir()) == [saved]


def test_threads_follow_the_quota_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    for setting, wanted in {"": 6, "2": 2, "3,1": 3, "64": 6, "0": 6, "many": 6}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert (thread_count(None), thread_count(-1), thread_count(4)) == (wanted, 6, 4)


def test_a_containers_other_processes_count_and_its_cached_files_do_not(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "0::/job/step",
        "sys/fs/cgroup/job/step/memory.max": "max",
        "sys/fs/cgroup/job/memory.max": "9000",
        "sys/fs/cgroup/job/memory.current": "8000",
        "sys/fs/cgroup/job/memory.stat": "anon 5000\ninactive_file 2000\nactive_file 1000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.available() == 4000
