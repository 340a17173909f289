"""One job on one server: who belongs to it, and the requests at which its trainers meet."""

import time
from collections.abc import Callable
from typing import Any

from paddle_lite import machine
from paddle_lite.cluster.agreement import JobIdentity, mismatch
from paddle_lite.cluster.errors import BadMessage, ClusterError, LostPeer
from paddle_lite.cluster.protocol import Message, Request
from paddle_lite.cluster.server.checkpoints import ServedCheckpoints
from paddle_lite.cluster.server.rounds import Rounds
from paddle_lite.cluster.server.steps import ServedSteps
from paddle_lite.errors import ResourceError
from paddle_lite.log import Log
from paddle_lite.training.flags import MAX_TRAINERS, ClusterFlags


class ServedJob:
    """Lasts from the first trainer's join until all leave, and sends each request to its handler."""

    def __init__(self, first_join: Message, flags: ClusterFlags, threads: int, log: Log) -> None:
        self.finished = False
        self._stopping = False  # this server, or a trainer that said so
        self._settings: dict[str, Any] = first_join.value("settings", dict)
        self._trainers = Message(self._settings).number("--num_gradient_servers", 1, MAX_TRAINERS)
        for name in ("num_gradient_servers", "ports_num"):
            theirs, ours = self._settings.get(f"--{name}"), getattr(flags, name)
            if ours not in (None, theirs):
                raise BadMessage(f"--{name} is {theirs} on the trainer, but {ours} on the server")
        try:
            machine.allow_open_files(self._trainers, f"the connections of {self._trainers} trainer(s)")
        except ResourceError as error:
            raise BadMessage(str(error)) from None
        self._identity = JobIdentity.received(first_join)
        self._first = first_join.number("trainer")
        self._start_timeout = first_join.number("start_timeout")
        self._deadline = time.monotonic() + self._start_timeout
        self._threads, self._log = threads, log
        self._absent = set(range(self._trainers))
        self._meeting: dict[int, Request] = {}
        self._steps: ServedSteps | None = None
        self._handlers: dict[str, Callable[[Request], None]] = {
            "gather": lambda request: self._meet(request, self._gather),
            "leave": lambda request: self._meet(request, self._leave),
            "abort": self._abort,
            "create": self._create,
            "stopping": self._answer_whether_stopping,
        }

    def check_admissible(self, join: Request) -> None:
        """A refusal leaves the job as it is."""
        if not self._absent:
            raise BadMessage("it is busy with another job; wait for that to end, or use another --port")
        self._identity.check_same(JobIdentity.received(join.message))
        if join.trainer not in self._absent:
            raise BadMessage(f"--trainer_id={join.trainer} is taken, or not below {self._trainers}")

    def join(self, request: Request) -> None:
        settings = request.message.fields.get("settings")
        settings = settings if isinstance(settings, dict) else {}
        for name in self._settings | settings:
            if (theirs := settings.get(name)) != (first := self._settings.get(name)):
                raise mismatch(name, (request.trainer, theirs), (self._first, first))
        self._absent.remove(request.trainer)
        if self._absent and request.trainer == self._first:
            self._log.info(f"Waiting for the other trainers of the job with {self._identity.model}")
        self._meet(request, self._start)

    def handle(self, operation: str, request: Request) -> None:
        if operation not in self._handlers or (self._absent and operation != "abort"):
            raise BadMessage(f"the request {operation!r:.60} is unknown, or not possible now")
        self._handlers[operation](request)

    def tick(self, stopping: bool) -> None:
        if self._absent and stopping:
            raise LostPeer("the server was stopped before the job began")
        if self._absent and time.monotonic() > self._deadline:
            absent = ", ".join(f"trainer {trainer}" for trainer in sorted(self._absent))
            raise LostPeer(f"{absent} did not join within --start_timeout={self._start_timeout}")
        self._stopping |= stopping
        if self._steps and self._stopping and not self._steps.asks_to_stop:
            self._log.info("Asking the trainers to save and stop")
            self._steps.asks_to_stop = True

    def _meet(self, request: Request, when_all_came: Callable[[list[Request]], None]) -> None:
        operation = request.message.fields["op"]
        if request.trainer in self._meeting:
            raise BadMessage(f"trainer {request.trainer} is already waiting for the others")
        other = next(iter(self._meeting.values()), request)
        if other.message.fields["op"] != operation:
            raise ClusterError(
                f"trainer {request.trainer} is at {operation!r}, but trainer {other.trainer} is at "
                f"{other.message.fields['op']!r}; give all trainers the same config and flags"
            )
        self._meeting[request.trainer] = request
        if len(self._meeting) == self._trainers:
            requests, self._meeting = [self._meeting[trainer] for trainer in range(self._trainers)], {}
            when_all_came(requests)

    def _start(self, requests: list[Request]) -> None:
        self._log.info(f"A job of {self._trainers} trainer(s) has begun")
        for request in requests:
            request.answer(Message())

    def _gather(self, requests: list[Request]) -> None:
        """Everyone gets every value. The arrays go to trainer 0, and to those that ask for them."""
        values = {"values": [request.message.fields.get("value") for request in requests]}
        arrays = {
            f"{request.trainer}/{name}": array
            for request in requests
            for name, array in request.message.arrays.items()
        }
        for request in requests:
            wants_arrays = not request.trainer or request.message.fields.get("wants_arrays")
            request.answer(Message(values, arrays if wants_arrays else {}))

    def _leave(self, requests: list[Request]) -> None:
        for request in requests:
            request.answer(Message({"last": True}))
        self.finished = True

    def _answer_whether_stopping(self, request: Request) -> None:
        self._stopping |= request.message.value("stop", bool)
        request.answer(Message({"stop": self._stopping}))

    def _abort(self, request: Request) -> None:
        kind = LostPeer if request.message.value("lost", bool) else ClusterError
        raise kind(f"trainer {request.trainer} failed: {request.message.value('cause', str)}")

    def _create(self, request: Request) -> None:
        if request.trainer or self._steps:
            raise BadMessage("trainer 0 creates the parameters, once")
        shared_data = request.message.value("shared_data", bool)
        steps = self._steps = ServedSteps(request.message, self._trainers, self._threads, self._log)
        self._handlers |= {
            "round": Rounds(self._trainers, steps.mode.synchronous, shared_data).announce,
            "pull": steps.pull,
            "measure": steps.measure,
            "push": steps.push,
            "finish_pass": lambda request: self._meet(request, steps.finish_pass),
            "checkpoint": ServedCheckpoints(steps).handle,
        }
        request.answer(Message())
