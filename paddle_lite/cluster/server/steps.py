"""A server's shard in training: a LocalStore that answers pulls and applies pushes, in the job's mode."""

from collections.abc import Iterable
from dataclasses import field, replace

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.placement import place
from paddle_lite.cluster.protocol import Message, Request
from paddle_lite.job.json import job_from_json
from paddle_lite.log import Log
from paddle_lite.optim import Progress
from paddle_lite.records import mutable_record
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.shards import Shard
from paddle_lite.training.modes import Mode


@mutable_record
class _Push:
    samples: int
    lookups: list[Lookup] = field(default_factory=list)
    d_rows: list[Floats] = field(default_factory=list)
    d_weights: dict[str, Floats] = field(default_factory=dict)
    squares: float | None = None  # of the step's gradients on all the servers, if they are clipped by norm


@mutable_record
class _Pull:
    request: Request
    training: bool
    dense: list[str]
    ids: dict[str, Indices]


def _summed(pushes: list[_Push]) -> _Push:
    """Gradients are summed in the order of the list."""
    total = _Push(sum(push.samples for push in pushes), squares=pushes[0].squares)
    for push in pushes:
        total.lookups += push.lookups
        total.d_rows += push.d_rows
        for name, gradient in push.d_weights.items():
            total.d_weights[name] = total.d_weights[name] + gradient if name in total.d_weights else gradient
    return total


class ServedSteps:
    """A push holds gradients for the rows of that trainer's last training pull, and its next pull."""

    def __init__(self, create: Message, trainers: int, threads: int, log: Log) -> None:
        job, servers = job_from_json(create.value("job", dict)), create.number("servers", 1, 2**16)
        tables = create.names("tables", {parameter.name: parameter for parameter in job.parameters})
        if any(each.keyed and each.name not in tables for each in job.parameters):
            raise BadMessage("a keyed parameter must be among the tables")
        index, homes = create.number("server", 0, servers - 1), place(job.parameters, tables, servers)
        self.parameters = {each.name: each for each in job.parameters if index in homes[each.name]}
        shards = {name: Shard(homes[name].index(index), len(homes[name])) for name in self.parameters}
        self.mode = Mode(job.cluster, create.number("staleness") if "staleness" in create.fields else None)
        self._samples, self._passes = create.number("samples"), create.number("passes")
        self.store = LocalStore(
            list(self.parameters.values()), tables, seed=create.number("seed"), threads=threads, shards=shards
        )
        self.asks_to_stop = False
        self.loading: set[str] = set()  # parameters with raw state that `restore` has yet to check
        self.clocks = [0] * trainers  # each trainer's pushes
        self._dense = {name: each for name, each in self.parameters.items() if name not in tables}
        self._log = log
        self._pulled: list[dict[str, Indices]] = [{} for _ in range(trainers)]
        self._round: dict[int, _Push] = {}
        self._measured: dict[int, _Push] = {}  # by trainer, until its push
        self._measuring: list[Request] = []
        self._waiting: dict[int, _Pull] = {}
        self._steps = self._discarded = 0
        self._steps_at_last_push = [0] * trainers

    def pull(self, request: Request) -> None:
        self._waiting[request.trainer] = self._read_pull(request)
        self._answer_pulls()

    def measure(self, request: Request) -> None:
        """Takes the gradients of the next push, and answers with this shard's part of their norm."""
        if request.trainer in self._measured:
            raise BadMessage(f"trainer {request.trainer} has not pushed the gradients that it last sent")
        self._measured[request.trainer] = self._read_push(request)
        self._measuring.append(request)
        if not self.mode.synchronous or len(self._measuring) == len(self.clocks):
            requests, self._measuring = sorted(self._measuring, key=lambda each: each.trainer), []
            total = _summed([self._measured[each.trainer] for each in requests])
            squares = np.array([self.store.squares(total.lookups, total.d_rows, total.d_weights)], np.float64)
            for each in requests:
                each.answer(Message({}, {"squares": squares}))

    def push(self, request: Request) -> None:
        trainer, pull, push = request.trainer, self._read_pull(request), self._read_push(request)
        if trainer in self._measured:
            (squares,) = request.message.array("squares", np.float64, 1).tolist()
            if squares < 0 or any(each.trainer == trainer for each in self._measuring):
                raise BadMessage(f"trainer {trainer} has not had the norm of its gradients")
            push = replace(self._measured.pop(trainer), squares=squares)
        self.clocks[trainer] += 1
        if self.mode.synchronous:
            self._round[trainer] = push
            if len(self._round) == len(self.clocks):
                self._apply(_summed([self._round.pop(each) for each in range(len(self.clocks))]))
        elif push.samples:  # a trainer that has run out of data only moves its clock
            lag = self._steps + 1 - self._steps_at_last_push[trainer]
            if self.mode.discards(lag, len(self.clocks)):
                # It still counts as a step, so that all servers agree on t whichever they discard.
                push = _Push(push.samples, d_weights=push.d_weights if self.mode.local_steps else {})
                self._discarded += 1
            self._apply(push)
            self._steps_at_last_push[trainer] = self._steps
        self._waiting[trainer] = pull
        self._answer_pulls()

    def finish_pass(self, requests: Iterable[Request]) -> None:
        self.store.finish_pass()
        self._passes += 1
        if self._discarded:
            self._log.info(f"Discarded {self._discarded} lagged gradient(s) in this pass")
        self._discarded, self._steps_at_last_push = 0, [self._steps] * len(self.clocks)
        for request in requests:
            request.answer(Message())

    def check_loaded(self, name: str) -> None:
        if name in self.loading:
            raise BadMessage(f"parameter {name!r} is still being loaded")

    def _read_pull(self, request: Request) -> _Pull:
        message, ids = request.message, {}
        if request.trainer in self._waiting:
            raise BadMessage(f"trainer {request.trainer} has not had the answer to its last pull")
        for name in self.loading:
            self.check_loaded(name)
        for name in self._named(message, "ids"):
            if name in self._dense:
                raise BadMessage(f"parameter {name!r} is not a table")
            ids[name] = message.array(f"ids/{name}", np.int64, None)
            rows = len(self.store.parameter(name))
            if not self.parameters[name].keyed and ids[name].view(np.uint64).max(initial=0) >= rows:
                raise BadMessage(f"an id is outside the {rows} rows that this server has of {name!r}")
        return _Pull(request, message.value("training", bool), message.names("dense", self._dense), ids)

    def _read_push(self, request: Request) -> _Push:
        message, pulled = request.message, self._pulled[request.trainer]
        push = _Push(message.number("samples", 0, 2**40))
        for name in self._named(message, "gradient"):
            width = self.parameters[name].width
            if name in self._dense:
                rows = len(self.store.parameter(name))
                push.d_weights[name] = message.array(f"gradient/{name}", np.float32, rows, width)
                continue
            if name not in pulled:
                raise BadMessage(f"no rows of {name!r} were pulled for this gradient")
            ids, counts = pulled[name], None
            if f"counts/{name}" in message.arrays:
                counts = message.array(f"counts/{name}", np.int64, len(ids))
                if counts.min(initial=1) < 1 or counts.max(initial=1) >= 2**31:
                    raise BadMessage(f"a count for {name!r} is out of range")
            stop = 0
            for block in message.blocks(f"gradient/{name}", np.float32, len(ids), width):
                rows_of_block = slice(stop, stop := stop + len(block))
                bags = Bags(ids[rows_of_block], counts=None if counts is None else counts[rows_of_block])
                push.lookups.append(Lookup(name, bags))
                push.d_rows.append(block)
        return push

    def _named(self, message: Message, kind: str) -> list[str]:
        """The parameters that the message has an array of this kind for."""
        names = [key.partition("/")[2] for key in message.arrays if key.startswith(f"{kind}/")]
        if unknown := [name for name in names if name not in self.parameters]:
            raise BadMessage(f"this server has no parameter {unknown[0]!r:.60}")
        return names

    def _apply(self, push: _Push) -> None:
        self._samples += push.samples
        progress = Progress(self._samples, self._passes)
        self.store.update(push.lookups, push.d_rows, push.d_weights, progress, push.squares)
        self._steps += 1

    def _answer_pulls(self) -> None:
        furthest = min(self.clocks) + self.mode.lead
        for trainer in [each for each in self._waiting if self.clocks[each] <= furthest]:
            pull = self._waiting.pop(trainer)
            weights = self.store.weights(pull.training) if pull.dense else {}
            arrays = {name: np.array(weights[name]) for name in pull.dense}  # the next step changes them
            lookups = [Lookup(name, Bags(ids)) for name, ids in pull.ids.items()]
            arrays.update(zip(pull.ids, self.store.lookup(lookups, pull.training), strict=True))
            if pull.training and pull.ids:
                self._pulled[trainer] = pull.ids
            pull.request.answer(Message({"samples": self._samples, "stop": self.asks_to_stop}, arrays))
