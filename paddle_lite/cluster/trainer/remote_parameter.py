"""One parameter on the servers, so that trainer 0 streams a checkpoint as it would locally.

A table's rows are put back in their order. A keyed table's come shard after shard.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Parameter
from paddle_lite.tables.shards import locate
from paddle_lite.tables.table import ROWS


class RemoteParameter:
    """A StoredParameter, or a StoredKeyedTable, whose shards lie on `servers`."""

    def __init__(self, connections: Connections, parameter: Parameter, servers: Sequence[int]):
        self._connections, self._parameter, self._servers = connections, parameter, servers

    def __len__(self) -> int:
        return self.state_length(ROWS)

    def read(self, start: int, stop: int, *, scoring: Literal[True]) -> Floats:
        return self._read(np.empty((stop - start, self._parameter.width), np.float32), "read", ROWS, start)

    def read_keys(self, start: int, stop: int) -> Indices:
        return self._read(np.empty(stop - start, np.int64), "read_keys", ROWS, start)

    def write(self, start: int, values: Floats) -> None:
        self._write("write", ROWS, start, values, None)

    def append(self, keys: Indices, values: Floats) -> None:
        self._write("write", ROWS, 0, values, keys)

    def state_dtype(self, section: str) -> np.dtype[Any]:
        parts = self._ask_first("describe", section).fields["dtype"]
        return np.dtype([(part, kind, *map(tuple, shape)) for part, kind, *shape in parts])

    def state_length(self, section: str) -> int:
        return sum(self._lengths(section)) if self._parameter.keyed else self._parameter.rows

    def read_state(self, section: str, start: int, stop: int) -> Array:
        rows = np.empty(stop - start, self.state_dtype(section))
        self._read(_as_bytes(rows), "read_state", section, start)
        return rows

    def write_state(self, section: str, start: int, rows: Array) -> None:
        keys = rows["key"].copy() if self._parameter.keyed else None
        self._write("write_state", section, start, _as_bytes(rows), keys)

    def scalars(self) -> dict[str, Any]:
        return self._ask_first("history", ROWS).value("scalars", dict)

    @property
    def step_rates(self) -> Array:
        return self._ask_first("history", ROWS).array("rows", np.float64, None)

    def restore(self, scalars: dict[str, Any], step_rates: Array) -> None:
        call = self._call("restore", ROWS, {"rows": step_rates}, scalars=scalars)
        self._connections.ask_each(dict.fromkeys(self._servers, call))

    def _call(self, method: str, section: str, arrays: dict[str, Array], **fields: Any) -> Message:
        fields |= {"op": "checkpoint", "method": method, "name": self._parameter.name, "section": section}
        return Message(fields, arrays)

    def _ask_first(self, method: str, section: str) -> Message:
        """One server can answer for all, because every shard has one layout and has taken the same steps."""
        return self._connections.ask(self._servers[0], self._call(method, section, {}))

    def _lengths(self, section: str) -> list[int]:
        calls = dict.fromkeys(self._servers, self._call("describe", section, {}))
        return [answer.number("length") for answer in self._connections.ask_each(calls)]

    def _parts_by_id(self, ids: Indices) -> Iterator[tuple[int, Indices, int]]:
        """Yields each server that holds some of these, their positions, and the first one's row there."""
        shards, local_ids = locate(ids, len(self._servers), bool(self._parameter.keyed))
        for shard, server in enumerate(self._servers):
            if len(positions := np.flatnonzero(shards == shard)):
                yield server, positions, int(local_ids[positions[0]])

    def _parts_in_range(self, section: str, start: int, stop: int) -> Iterator[tuple[int, Indices, int]]:
        """Yields what `_parts_by_id` does, for a range of rows."""
        if not self._parameter.keyed:
            yield from self._parts_by_id(np.arange(start, stop))
            return
        end = 0
        for server, length in zip(self._servers, self._lengths(section), strict=True):
            begin, end = end, end + length
            if len(rows := np.arange(max(start, begin), min(stop, end))):
                yield server, rows - start, int(rows[0]) - begin

    def _read(self, out: Array, method: str, section: str, start: int) -> Array:
        parts = list(self._parts_in_range(section, start, start + len(out)))
        calls = {
            server: self._call(method, section, {}, start=first, stop=first + len(positions))
            for server, positions, first in parts
        }
        for (_, positions, _), answer in zip(parts, self._connections.ask_each(calls), strict=True):
            out[positions] = answer.arrays["rows"].reshape(len(positions), *out.shape[1:])
        return out

    def _write(self, method: str, section: str, start: int, rows: Array, keys: Indices | None) -> None:
        calls = {}
        ids = np.arange(start, start + len(rows)) if keys is None else keys
        for server, positions, first in self._parts_by_id(ids):
            arrays = {"rows": rows[positions]} | ({} if keys is None else {"keys": keys[positions]})
            calls[server] = self._call(method, section, arrays, start=first)
        self._connections.ask_each(calls)


def _as_bytes(rows: Array) -> Array:
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)
