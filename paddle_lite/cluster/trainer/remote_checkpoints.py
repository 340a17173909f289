"""A store's checkpoint methods over the servers, so that trainer 0 streams a checkpoint as it would locally.

A table's rows are put back in their order. A keyed table's come shard after shard.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.placement import place
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Parameter
from paddle_lite.tables.shards import locate
from paddle_lite.tables.store import History
from paddle_lite.tables.table import ROWS


def _call(method: str, name: str, section: str, arrays: dict[str, Array], **fields: Any) -> Message:
    return Message({"op": "checkpoint", "method": method, "name": name, "section": section} | fields, arrays)


class RemoteCheckpoints:
    def __init__(self, connections: Connections, parameters: Sequence[Parameter], tables: Collection[str]):
        self._connections = connections
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._homes = place(parameters, tables, len(connections))

    def row_count(self, name: str) -> int:
        return self.state_length(name, ROWS)

    def read(self, name: str, start: int, stop: int) -> Floats:
        values = np.empty((stop - start, self._parameters[name].width), np.float32)
        return self._read_into(values, "read", name, ROWS, start)

    def read_keys(self, name: str, start: int, stop: int) -> Indices:
        return self._read_into(np.empty(stop - start, np.int64), "read_keys", name, ROWS, start)

    def write(self, name: str, start: int, values: Floats, keys: Indices | None = None) -> None:
        self._write("write", name, ROWS, start, values, keys)

    def state_dtype(self, name: str, section: str) -> np.dtype[Any]:
        answer = self._connections.ask(self._homes[name][0], _call("describe", name, section, {}))
        return np.dtype([(part, kind, *map(tuple, shape)) for part, kind, *shape in answer.fields["dtype"]])

    def state_length(self, name: str, section: str) -> int:
        parameter = self._parameters[name]
        return sum(self._lengths(name, section)) if parameter.keyed else parameter.rows

    def read_state(self, name: str, section: str, start: int, stop: int) -> Array:
        rows = np.empty(stop - start, self.state_dtype(name, section))
        self._read_into(_as_bytes(rows), "read_state", name, section, start)
        return rows

    def write_state(self, name: str, section: str, start: int, rows: Array) -> None:
        keys = rows["key"].copy() if self._parameters[name].keyed else None
        self._write("write_state", name, section, start, _as_bytes(rows), keys)

    def history(self, name: str) -> History:
        """Every shard has taken the same steps."""
        answer = self._connections.ask(self._homes[name][0], _call("history", name, ROWS, {}))
        return History(answer.value("scalars", dict), answer.array("rows", np.float64, None))

    def restore(self, name: str, history: History) -> None:
        call = _call("restore", name, ROWS, {"rows": history.step_rates}, scalars=history.scalars)
        self._connections.ask_each(dict.fromkeys(self._homes[name], call))

    def _lengths(self, name: str, section: str) -> list[int]:
        calls = dict.fromkeys(self._homes[name], _call("describe", name, section, {}))
        return [answer.number("length") for answer in self._connections.ask_each(calls)]

    def _dealt(self, name: str, ids: Indices) -> Iterator[tuple[int, Indices, int]]:
        """Each server that holds some of these, their positions, and the first one's row there."""
        homes = self._homes[name]
        shards, local_ids = locate(ids, len(homes), bool(self._parameters[name].keyed))
        for shard, server in enumerate(homes):
            if len(positions := np.flatnonzero(shards == shard)):
                yield server, positions, int(local_ids[positions[0]])

    def _in_turn(self, name: str, section: str, start: int, stop: int) -> Iterator[tuple[int, Indices, int]]:
        """The same for a range of a keyed table."""
        end = 0
        for server, length in zip(self._homes[name], self._lengths(name, section), strict=True):
            begin, end = end, end + length
            if len(rows := np.arange(max(start, begin), min(stop, end))):
                yield server, rows - start, int(rows[0]) - begin

    def _read_into(self, out: Array, method: str, name: str, section: str, start: int) -> Array:
        stop = start + len(out)
        if self._parameters[name].keyed:
            parts = list(self._in_turn(name, section, start, stop))
        else:
            parts = list(self._dealt(name, np.arange(start, stop)))
        calls = {
            server: _call(method, name, section, {}, start=first, stop=first + len(positions))
            for server, positions, first in parts
        }
        for (_, positions, _), answer in zip(parts, self._connections.ask_each(calls), strict=True):
            out[positions] = answer.arrays["rows"].reshape(len(positions), *out.shape[1:])
        return out

    def _write(
        self, method: str, name: str, section: str, start: int, rows: Array, keys: Indices | None
    ) -> None:
        calls = {}
        ids = np.arange(start, start + len(rows)) if keys is None else keys
        for server, positions, first in self._dealt(name, ids):
            arrays = {"rows": rows[positions]} | ({} if keys is None else {"keys": keys[positions]})
            calls[server] = _call(method, name, section, arrays, start=first)
        self._connections.ask_each(calls)


def _as_bytes(rows: Array) -> Array:
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)
