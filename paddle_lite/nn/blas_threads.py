"""Our threads each call BLAS, which must not start threads of its own: they would spin against ours."""

import os
import threading
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from paddle_lite._kernels.blas_library import sgemm_address, started_with_one_thread


@cache
def _pools() -> tuple[Any, Any]:
    """The libraries that have one limit for the process, and those that keep one for each thread."""
    from threadpoolctl import ThreadpoolController

    sgemm_address()  # loads its library
    pools = ThreadpoolController().select(user_api="blas")
    shared = [each["filepath"] for each in pools.info() if each.get("threading_layer") != "openmp"]
    return pools.select(filepath=shared), pools.select(threading_layer="openmp")


def _release_control() -> None:
    """threadpoolctl lets only the thread that last limited OpenBLAS do so again, and ignores the others."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)


class _Pin:
    """Each thread sets the limits and lifts its own. The last one to leave lifts those of the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depths: Counter[int] = Counter()  # of the threads that are inside
        self._own_limits: dict[int, Any] = {}
        release = self._lock.release
        os.register_at_fork(before=self._lock.acquire, after_in_parent=release, after_in_child=release)

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            if thread not in self._depths:
                _release_control()
                limit, self._own_limits[thread] = (each.limit(limits=1) for each in _pools())
                if not self._depths:
                    self._first_limit = limit
            self._depths[thread] += 1

    def __exit__(self, *error: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                _release_control()
                self._own_limits.pop(thread).restore_original_limits()
            if not self._depths:
                _release_control()
                self._first_limit.restore_original_limits()
                _release_control()


# Finding the libraries takes 10 ms, which the commands spare themselves by starting BLAS with one thread.
single_threaded_blas: AbstractContextManager[None] = nullcontext() if started_with_one_thread() else _Pin()
