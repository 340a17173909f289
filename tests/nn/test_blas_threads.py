"""BLAS is pinned whichever thread trains, because its thread count changes its rounding."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from paddle_lite._kernels.blas_library import sgemm_address
from paddle_lite.nn import blas_threads
from paddle_lite.nn.blas_threads import single_threaded_blas


@pytest.fixture
def counts():
    """Reads the thread counts, which the test's own thread has set to 2."""
    pytest.importorskip("faiss")  # Its BLAS keeps a limit for each thread.
    sgemm_address()
    blas_threads._pools.cache_clear()
    pools = ThreadpoolController().select(user_api="blas")
    with pools.limit(limits=2):
        yield lambda: {pool["num_threads"] for pool in pools.info()}


def test_another_thread_pins_and_lifts(counts):
    def pinned_counts():
        with single_threaded_blas:
            return counts()

    with ThreadPoolExecutor(1) as other:
        assert [pinned_counts(), other.submit(pinned_counts).result(), counts()] == [{1}, {1}, {2}]


def test_the_last_thread_to_leave_lifts_the_limit(counts):
    with ThreadPoolExecutor(1) as other:
        with single_threaded_blas:
            other.submit(single_threaded_blas.__enter__).result()
        while_other_computes = other.submit(counts).result()
        other.submit(single_threaded_blas.__exit__).result()
        assert (while_other_computes, counts()) == ({1}, {2})
