import numpy as np

from paddle_lite.data.shuffling.pool_memory import pool_memory

SIZE = 5 << 20


def test_pages_are_reused_only_after_the_last_view_is_gone():
    view = pool_memory(SIZE).view(np.int64).reshape(-1, 8)[:3]
    view[...] = 7
    other = pool_memory(SIZE)
    other[...] = 0
    assert (view == 7).all()
    address = view.ctypes.data
    del view
    assert address in [each.ctypes.data for each in [pool_memory(SIZE), pool_memory(SIZE)]]
