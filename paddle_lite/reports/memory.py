"""The memory that training on one machine will take."""

import resource
import sys
from pathlib import Path
from typing import NamedTuple

from paddle_lite.checkpoint.files import CHUNK_BYTES
from paddle_lite.data.shuffling.pipeline import POOL_NUMBERS
from paddle_lite.job import Job, Parameter
from paddle_lite.reports.distinct import DistinctKeys
from paddle_lite.tables.key_index import ENTRY, MOST_BYTES_PER_KEY
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.tables.table import Table

# One pool is being emptied while the next fills, and batches wait in a queue.
_SHUFFLING_BYTES = 5 * (8 * POOL_NUMBERS) // 2


class MemoryEstimate(NamedTuple):
    """The rows and memory that one parameter is expected to reach."""

    parameter: Parameter
    rows: int
    size: int  # bytes, with the optimizer's state


def project(parameter: Parameter, is_table: bool, keys: DistinctKeys | None) -> MemoryEstimate:
    """Estimates a parameter's peak. `keys` are those that the data holds for a keyed table."""
    fixed = Table.bytes_needed(parameter, dense=not is_table)
    if not parameter.keyed:
        gradient = 4 * parameter.rows * parameter.width if parameter.optimizer and not is_table else 0
        return MemoryEstimate(parameter, parameter.rows, fixed + gradient)
    seen, rows = (keys.count(), keys.count(parameter.keyed.min_count)) if keys else (0, 0)
    row_bytes = KeyedTable(parameter, seed=0, threads=1).bytes_per_key - MOST_BYTES_PER_KEY
    most = rows * row_bytes + seen * MOST_BYTES_PER_KEY
    if (cap := parameter.keyed.max_bytes) and most > cap:
        seen, rows = seen * cap // most, rows * cap // most
    slots = 1 << (2 * seen - 1).bit_length()  # the index doubles when half full
    index = slots * ENTRY.itemsize
    # While it doubles, the old index may be there too, but only the rows that had arrived by then.
    doubling = index * 3 // 2 + rows * row_bytes * (slots // 4) // max(seen, 1)
    return MemoryEstimate(parameter, rows, max(index + rows * row_bytes, doubling))


def working_bytes(job: Job, shuffled_bytes: int, model_bytes: int) -> int:
    """This process's peak, as it has parsed the data; shuffling; each layer's output and gradient; a save."""
    pools = min(shuffled_bytes * 5 // 4, _SHUFFLING_BYTES)
    layers = 2 * 4 * job.batch_size * sum(layer.size for layer in job.layers if not layer.is_data)
    return _peak_bytes() + pools + layers + min(2 * CHUNK_BYTES, model_bytes)


def _peak_bytes() -> int:
    if sys.platform == "linux":  # where ru_maxrss counts the parent process too
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
