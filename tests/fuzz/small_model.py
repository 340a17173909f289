"""A job with each kind of parameter, for the targets that go on into the table kernels."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from paddle_lite.job import Init, Job, Keyed, Parameter
from paddle_lite.optim import Adagrad, Adam, Ftrl, ModelAverage, Momentum, Progress
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.local_store import LocalStore

_INIT = Init("uniform", 0.0, 0.5)
PARAMETERS = (
    Parameter("table", 6, 2, _INIT, Adam(l1=0.01, l2=0.01, average=ModelAverage(0.5, 2))),
    Parameter("half", 6, 2, _INIT, Adagrad(momentum=0.5), "float16"),
    Parameter("keyed", 0, 2, _INIT, Momentum(momentum=0.9), keyed=Keyed(2, max_age=3, max_bytes=900)),
    Parameter("dense", 3, 2, _INIT, Ftrl()),
)
TABLES = ["table", "half", "keyed"]
JOB = Job((), PARAMETERS, (), (), 1)


class _HeapPages(bytearray):
    def madvise(self, *arguments):
        pass


@contextmanager
def small_heap():
    """AddressSanitizer cannot see past the end of mapped pages. A model that does not fit here is refused."""
    with ExitStack() as stack:
        stack.enter_context(patch("paddle_lite.tables.memory.map_pages", _HeapPages))
        stack.enter_context(patch("paddle_lite.tables.memory._MOST_FROM_HEAP", 0))  # which has spare bytes
        for module in ("machine", "tables.memory", "tables.keyed_table"):
            stack.enter_context(patch(f"paddle_lite.{module}.memory_limit", lambda: 64 << 20))
        stack.enter_context(np.errstate(all="ignore"))
        yield


def new_store():
    return LocalStore(PARAMETERS, TABLES, seed=1, threads=1)


def train(store, *steps):
    """Each step is a list of ids."""
    for ids in steps:
        lookups = [Lookup(name, Bags(np.array(ids))) for name in TABLES]
        store.update(lookups, store.lookup(lookups, training=True), {}, Progress(1, 0))
