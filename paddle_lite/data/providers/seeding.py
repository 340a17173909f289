"""Gives each run of a provider its own state of `random` and `numpy.random`."""

import random
import threading
from typing import Any

import numpy as np

_ONE_AT_A_TIME = threading.RLock()


class PrivateRandomState:
    """While this context is entered, the global generators continue this object's streams.

    The training and test providers run in different threads, so they take turns.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        python_seed, numpy_seed = rng.integers(2**32, size=2).tolist()
        self._python = random.Random(python_seed).getstate()
        self._numpy: Any = np.random.RandomState(numpy_seed).get_state()

    def __enter__(self) -> None:
        _ONE_AT_A_TIME.acquire()
        self._swap()

    def __exit__(self, *exception: object) -> None:
        self._swap()
        _ONE_AT_A_TIME.release()

    def _swap(self) -> None:
        outside = random.getstate(), np.random.get_state()
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        self._python, self._numpy = outside
