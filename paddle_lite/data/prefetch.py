"""Runs an iterator ahead of its consumer, in a thread."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_POLL_SECONDS = 0.05
_STOP_SECONDS = 2.0  # a thread that is stuck in a read, or in a provider, is left to end by itself


class _Abandoned(BaseException):
    """Unwinds a producer whose consumer has left."""


class _Producer(threading.Thread, Generic[Item]):
    def __init__(self, items: Iterable[Item], ahead: int) -> None:
        super().__init__(name="paddle-lite prefetch", daemon=True)
        self.items = iter(items)
        self.ready: queue.SimpleQueue[Any] = queue.SimpleQueue()  # items, then the exception that ended them
        self.room = threading.Semaphore(ahead)
        self.abandoned = False

    def run(self) -> None:
        try:
            while self.room.acquire() and not self.abandoned:
                self.ready.put(next(self.items))
        except BaseException as ending:
            self.ready.put(ending)
        finally:
            if isinstance(self.items, Generator):
                self.items.close()

    def results(self, while_waiting: Callable[[float], None] | None) -> Generator[Item, None, None]:
        waiting_since = 0.0
        while True:
            stop_if_abandoned()
            try:
                item = self.ready.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                waiting_since = waiting_since or time.monotonic()
                if while_waiting:
                    while_waiting(time.monotonic() - waiting_since)
                continue
            waiting_since = 0.0
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            self.room.release()
            yield item


@contextmanager
def prefetched(
    items: Iterable[Item], ahead: int = 8, while_waiting: Callable[[float], None] | None = None
) -> Iterator[Iterator[Item]]:
    """The same items, of which a thread keeps up to `ahead` ready. Its errors are raised in their turn.

    While the consumer waits for an item, it calls `while_waiting` with the seconds so far. With an `ahead` of
    0 there is no thread.
    """
    if not ahead:
        with closing(items) if isinstance(items, Generator) else nullcontext():
            yield iter(items)
        return
    producer = _Producer(items, ahead)
    producer.start()
    results = producer.results(while_waiting)
    try:
        yield results
    finally:
        results.close()
        producer.abandoned = True
        producer.room.release()
        if producer is not threading.current_thread():  # the garbage collector can run this anywhere
            producer.join(_STOP_SECONDS)


def stop_if_abandoned() -> None:
    """Ends a prefetching thread whose consumer has left. Call it during long work on one item."""
    thread = threading.current_thread()
    if isinstance(thread, _Producer) and thread.abandoned:
        raise _Abandoned
