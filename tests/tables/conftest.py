import os
from collections import Counter

from support import emulated_gpu
from support.devices import DEVICES


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", DEVICES)


def pytest_collection_modifyitems(config, items):
    """Each optimizer setting has kernels of its own, so the emulator takes a sample of each grid of them."""
    if os.environ.get("PADDLE_LITE_WHOLE_GRIDS") == "1" or not emulated_gpu.is_in_use():
        return
    grids = {}
    for item in items:
        if (
            item.get_closest_marker("cuda")
            and item.path.parent.name == "tables"
            and hasattr(item, "callspec")
        ):
            grids.setdefault(item.function, []).append(item)
    left_out = [item for grid in grids.values() for item in _beyond_a_cover(grid)]
    config.hook.pytest_deselected(items=left_out)
    dropped = set(left_out)
    items[:] = [item for item in items if item not in dropped]


def _beyond_a_cover(grid):
    """The cases that are left once each value of each parameter has been taken, about equally often."""
    values = {item: {(name, repr(value)) for name, value in item.callspec.params.items()} for item in grid}
    unused, uses = set().union(*values.values()), Counter()
    while unused:
        best = min(
            values, key=lambda item: (-len(values[item] & unused), sum(map(uses.__getitem__, values[item])))
        )
        uses.update(values[best])
        unused -= values.pop(best)
    return list(values)
