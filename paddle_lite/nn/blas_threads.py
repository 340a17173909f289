"""Our threads each call BLAS, which must not start threads of its own: they would spin against ours."""

import os
import threading
from functools import cache
from typing import Any

from paddle_lite._kernels.blas_library import sgemm_address


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    sgemm_address()  # loads its library
    return ThreadpoolController().select(user_api="blas")


class _Pin:
    """The limit holds for the whole process, so the first user sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        release = self._lock.release
        os.register_at_fork(before=self._lock.acquire, after_in_parent=release, after_in_child=release)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _pools().limit(limits=1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


single_threaded_blas = _Pin()
