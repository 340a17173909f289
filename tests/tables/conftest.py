import os
import random

from support import emulated_gpu
from support.devices import DEVICES

EMULATED_CASES = 5


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", DEVICES)


def pytest_collection_modifyitems(config, items):
    """Each optimizer has kernels of its own to compile, so the emulator takes a few cases of such tests.

    tests/gpu/test_tables.py has shorter tests, which take every optimizer.
    """
    if os.environ.get("PADDLE_LITE_WHOLE_GRIDS") == "1" or not emulated_gpu.is_in_use():
        return
    grids, left_out = {}, set()
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent.name == "tables" and parameters.get("device") == "cuda" and "name" in parameters:
            grids.setdefault(item.originalname, []).append(item)
    for name, grid in grids.items():
        random.Random(name).shuffle(grid)
        left_out.update(grid[EMULATED_CASES:])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
