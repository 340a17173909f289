"""A server's side of saving and loading: a StoredParameter's methods, with their arguments checked."""

import numpy as np

from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.protocol import Message, Request
from paddle_lite.cluster.server.steps import ServedSteps
from paddle_lite.job import Parameter
from paddle_lite.tables.store import state_sections


class ServedCheckpoints:
    """Answers a RemoteParameter's requests. Raw state travels as bytes."""

    def __init__(self, steps: ServedSteps) -> None:
        self._steps, self._store = steps, steps.store

    def handle(self, request: Request) -> None:
        message = request.message
        method, name = message.value("method", str), message.value("name", str)
        if (parameter := self._steps.parameters.get(name)) is None:
            raise BadMessage(f"this server has no parameter {name!r:.60}")
        if (section := message.value("section", str)) not in state_sections(parameter):
            raise BadMessage(f"parameter {name!r} has no section {section!r:.60}")
        if method not in ("write", "write_state", "restore"):
            request.answer(self._read(method, parameter, section, message))
        elif request.trainer or any(self._steps.clocks):
            raise BadMessage("only trainer 0 loads parameters, before the first step")
        else:
            self._write(method, parameter, section, message)
            request.answer(Message())

    def _read(self, method: str, parameter: Parameter, section: str, message: Message) -> Message:
        name, stored = parameter.name, self._store.parameter(parameter.name)
        length = stored.state_length(section)
        if method == "describe":
            return Message({"length": length, "dtype": stored.state_dtype(section).descr})
        self._steps.check_loaded(name)
        if method == "history":
            return Message({"scalars": stored.scalars()}, {"rows": stored.step_rates.copy()})
        start = message.number("start", 0, length)
        stop = message.number("stop", start, length)
        if method == "read":
            return Message({}, {"rows": stored.read(start, stop, scoring=True)})
        if method == "read_keys" and parameter.keyed:
            return Message({}, {"rows": self._store.keyed_table(name).read_keys(start, stop)})
        if method == "read_state":
            return Message({}, {"rows": stored.read_state(section, start, stop).view(np.uint8)})
        raise BadMessage(f"parameter {name!r} has no method {method!r:.60}")

    def _write(self, method: str, parameter: Parameter, section: str, message: Message) -> None:
        name, stored = parameter.name, self._store.parameter(parameter.name)
        if method == "restore":
            self._steps.loading.add(name)
            stored.restore(message.value("scalars", dict), message.array("rows", np.float64, None))
            self._steps.loading.remove(name)
            return
        if method == "write":
            rows = message.array("rows", np.float32, None, parameter.width)
        else:
            dtype = stored.state_dtype(section)
            rows = message.array("rows", np.uint8, None, dtype.itemsize).view(dtype)[:, 0]
        start = 0 if parameter.keyed else message.number("start", 0, len(stored) - len(rows))
        if method == "write" and parameter.keyed:
            self._store.keyed_table(name).append(message.array("keys", np.int64, len(rows)), rows)
        elif method == "write":
            stored.write(start, rows)
        else:
            self._steps.loading.add(name)
            stored.write_state(section, start, rows)
