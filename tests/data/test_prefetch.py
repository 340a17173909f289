import itertools
import threading

import pytest

from paddle_lite.data.prefetch import prefetched, stop_if_abandoned


def test_items_come_in_order_and_then_the_error():
    def items():
        yield from range(20)
        raise KeyError("late")

    seen = []
    with pytest.raises(KeyError, match="late"), prefetched(items()) as ready:
        for item in ready:
            seen.append(item)
    assert seen == list(range(20))


def test_the_thread_stays_a_little_ahead():
    counter = itertools.count()
    with prefetched(counter, ahead=3) as ready:
        assert next(ready) == 0
    assert next(counter) <= 4


def test_leaving_ends_nested_threads_in_the_middle_of_an_item():
    threads, busy = [], threading.Event()

    def endless_item():
        threads.append(threading.current_thread())
        yield 0
        busy.set()
        while True:
            stop_if_abandoned()

    def outer():
        threads.append(threading.current_thread())
        with prefetched(endless_item()) as inner:
            yield from inner

    with prefetched(outer()) as ready:
        assert next(ready) == 0
        assert busy.wait(30)
    assert [thread.is_alive() for thread in threads] == [False, False]
