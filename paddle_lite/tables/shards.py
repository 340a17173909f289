"""Deals a parameter's rows to servers by a mixed hash, so that no pattern in the ids overloads one."""

import numpy as np

from paddle_lite._kernels import keys as kernels
from paddle_lite.arrays import Indices
from paddle_lite.records import record


@record
class Shard:
    """The rows of a parameter that server `index` of `count` holds."""

    index: int = 0
    count: int = 1

    def height(self, rows: int) -> int:
        """Every shard has the same, so a shard's last row can lie past the parameter's end."""
        return -(-rows // self.count)

    def global_rows(self, start: int, stop: int) -> Indices:
        if self.count == 1:
            return np.arange(start, stop)
        rows = np.empty(stop - start, np.int64)
        kernels.undeal_rows(start, self.index, self.count, rows)
        return rows


WHOLE = Shard()


def locate(ids: Indices, count: int, keyed: bool) -> tuple[Indices, Indices]:
    """Each id's server, and what it is called there."""
    servers = np.empty_like(ids)
    if keyed:
        kernels.deal_keys(ids, count, servers)
        return servers, ids
    local_ids = np.empty_like(ids)
    kernels.deal_rows(ids, count, servers, local_ids)
    return servers, local_ids
