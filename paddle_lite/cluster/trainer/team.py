"""One trainer's view of a cluster: its share of the data, and its meetings with the others at server 0."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.position import Position
from paddle_lite.cluster.connections import Connections, Ticket
from paddle_lite.cluster.errors import ClusterError
from paddle_lite.cluster.protocol import Message
from paddle_lite.cluster.trainer.local_steps import LocalStepsStore, as_centres
from paddle_lite.cluster.trainer.remote_store import RemoteStore
from paddle_lite.cluster.trainer.shared_data import DataChecksums, is_shared
from paddle_lite.cluster.trainer.watchdog import watched
from paddle_lite.data.batch import Batch
from paddle_lite.data.batch_digest import digest
from paddle_lite.data.prefetch import prefetched
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import between
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, Job, Parameter
from paddle_lite.job.json import job_to_json
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.modes import Mode
from paddle_lite.training.results import Scores
from paddle_lite.training.step import Share, TrainingStep
from paddle_lite.training.team import Item, Team

_NO_BATCH = Batch({}, 0)
_PATIENCE = 0.1  # the part of --peer_timeout that a reader may take over a batch, once the job is to stop


class _GaveUpReading(ClusterError):
    """The job is to stop, but this trainer's reader is stuck. Before training, nothing catches this."""


class ClusterTeam(Team):
    """A Team whose meetings go through server 0, and whose parameters lie on the servers."""

    def __init__(self, connections: Connections, job: Job, flags: TrainFlags, log: Log) -> None:
        super().__init__()
        self.size, self.leads = flags.num_gradient_servers or 1, flags.trainer_id == 0
        self._connections, self._job, self._flags, self._log = connections, job, flags, log
        self._shared: dict[bool, bool] = {}  # by `Reader.training`: whether all trainers read the same
        self._agreed_to_stop = False
        self._gave_up_reading = self._passed_on_signal = False
        self._store: RemoteStore
        self._talking = threading.Lock()  # while data is being opened, the watchdog has the sockets too
        connections.while_waiting = self._pass_on_signal

    @property
    def stop_signal(self) -> int:
        return (self.stop.signal_number or signal.SIGTERM) if self._agreed_to_stop else 0

    def shares(self, reader: Reader, pass_id: int, step: TrainingStep) -> Iterator[Share]:
        for read in reader.batches_if_any(pass_id):
            yield step.prepare(read, *self._part_of(read, reader))

    def test_batches(self, reader: Reader, joins: int = 1) -> Iterator[Batch]:
        parts = (self._part_of(read, reader)[0] for read in reader.batches_if_any(0))
        return (part for part in parts if part.size)

    def _part_of(self, read: Batch, reader: Reader) -> tuple[Batch, int]:
        index = self._flags.trainer_id
        if not self._shared[reader.training or reader.part.held]:
            return read, index * reader.batch_size
        start, stop = (read.size * each // self.size for each in (index, index + 1))
        return between(read, start, stop), start

    def read_ahead(self, items: Iterator[Item], ahead: int = 8) -> AbstractContextManager[Iterator[Item]]:
        return prefetched(items, ahead, self._wait_for_reader)

    def _wait_for_reader(self, seconds: float) -> None:
        """Asking the servers also brings news of a lost peer."""
        if seconds > _PATIENCE * self._flags.peer_timeout:
            answers = self._connections.ask_all(self._stopping_request())
            if any(answer.value("stop", bool) for answer in answers):
                self._gave_up_reading = True
                raise _GaveUpReading("the job was asked to stop while this trainer was waiting for its data")

    def _wait_for_opening(self, seconds: float) -> None:
        if self._talking.acquire(blocking=False):  # a meeting that holds the lock brings the same news
            try:
                self._wait_for_reader(seconds)
            finally:
                self._talking.release()

    def _pass_on_signal(self) -> None:
        """The trainer that this one waits for may be waiting for its reader."""
        if self.stop.signal_number and not self._passed_on_signal:
            self._passed_on_signal = True
            self._connections.send(0, self._stopping_request())

    def _stopping_request(self) -> Message:
        return Message({"op": "stopping", "stop": bool(self.stop.signal_number)})

    def until_stopped(self, items: Iterator[Item]) -> Iterator[Item]:
        """The team stops between two steps, so this ends early only if the reader is stuck."""
        with suppress(_GaveUpReading):
            for item in items:  # noqa: UP028 (`yield from` would close `items` along with this generator)
                yield item

    def agree_on_stop(self) -> None:
        self._agreed_to_stop |= any(self.gather(self._gave_up_reading))

    def own_position(self, joint: Position) -> Position:
        if self.leads or self._shared[True]:
            return replace(joint)
        return replace(joint, **dict.fromkeys(Position.DATA_COUNTS, 0))  # type: ignore[arg-type]

    def _meet(self, value: Any, arrays: Mapping[str, Array] = {}, **fields: Any) -> Message:
        with self._talking:
            return self._connections.ask(0, Message({"op": "gather", "value": value, **fields}, dict(arrays)))

    def gather(self, value: Item) -> list[Item]:
        return self._meet(value).value("values", list)

    def gather_arrays(self, arrays: Mapping[str, Array]) -> list[Mapping[str, Array]]:
        answer = self._meet(list(arrays), arrays, wants_arrays=True)
        everyones = enumerate(answer.value("values", list))
        return [{name: answer.arrays[f"{trainer}/{name}"] for name in names} for trainer, names in everyones]

    def broadcast(self, value: Item) -> Item:
        first: Item = self._meet(value if self.leads else None).fields["values"][0]
        return first

    def wait(self) -> None:
        self._meet(None)

    def open_data(self, source: DataSource, job: Job, *, training: bool, **options: Any) -> Reader:
        opening = partial(super().open_data, source, job, training=training, **options)
        reader = watched(opening, self._wait_for_opening)
        split, role = self._flags.split_data, "training" if training else "test"
        shared = False
        if split != "0" and self.size > 1:
            checksums = self.gather(_checksums(source, reader, self))
            shared = is_shared([each and DataChecksums(*each) for each in checksums], split, role)
        self._shared[training] = shared
        self.shares_training_data = self._shared.get(True, False)
        if shared:
            reader.batch_size *= self.size
            self._log.info(f"All trainers have the same {role} data, so each takes a share")
        elif self.size > 1:
            self._log.info(f"Each trainer reads all of its own {role} data")
        return reader

    def open_store(
        self, parameters: Sequence[Parameter], setup: Setup, position: Position, threads: int
    ) -> RemoteStore:
        connections, tables, settings = self._connections, setup.tables, self._job.cluster
        mode, rate = Mode(settings, self._flags.staleness), settings.delta_add_rate / self.size
        self._log.info(f"{self.size} trainer(s) and {len(connections)} server(s); updates are {mode}")
        if any(theirs != tables for theirs in self.gather(tables)):
            raise ConfigError("the trainers' data has different types; give all the same config and provider")
        if mode.local_steps:
            self._store = LocalStepsStore(connections, parameters, tables, threads, settings, rate)
            parameters = as_centres(parameters, tables, rate)
        else:
            self._store = RemoteStore(connections, parameters, tables, threads)
        if self.leads:
            served = replace(setup.job, parameters=tuple(parameters), train_data=None, test_data=None)
            fields = {
                "op": "create",
                "job": job_to_json(served),
                "tables": tables,
                "seed": setup.seed,
                "samples": position.total_samples,
                "passes": position.finished_passes,
                "shared_data": self._shared[True],
                "servers": len(connections),
            } | ({} if mode.staleness is None else {"staleness": mode.staleness})
            connections.ask_each(
                {each: Message(fields | {"server": each}) for each in range(len(connections))}
            )
        return self._store

    def steps(self, shares: Iterator[Share]) -> Iterator[Share]:
        """Each round is announced before the one ahead of it is computed, so its verdict costs no wait."""
        shares = self.until_stopped(shares)
        upcoming, ticket = self._announce(shares)
        while (answer := self._connections.wait(ticket)).value("verdict", str) == "run":
            share = upcoming
            if not self._shared[True]:
                share.first_sample = answer.fields.get("first_sample", share.first_sample)
            upcoming, ticket = self._announce(shares)
            yield share
        self._agreed_to_stop = answer.fields["verdict"] == "stop"

    def _announce(self, shares: Iterator[Share]) -> tuple[Share, Ticket]:
        share = next(shares, None) or Share(_NO_BATCH, _NO_BATCH, [], self._store.prepare([], 0))
        self._store.expect(share.prepared)
        fields = {
            "op": "round",
            "samples": share.read.size or int(self._gave_up_reading),  # 0 would mean that its pass has ended
            "digest": digest(share.read) if self._shared[True] else 0,
            "stop": bool(self.stop.signal_number or self._store.asked_to_stop or self._gave_up_reading),
        }
        return share, self._connections.send(0, Message(fields))

    def total(self, numbers: Sequence[int]) -> list[int]:
        everyone = self.gather(list(numbers))  # with shared data too, because callers rely on the wait
        return list(numbers) if self._shared[True] else [sum(each) for each in zip(*everyone, strict=True)]

    def merged(self, evaluation: Evaluation) -> Evaluation:
        state, total = evaluation.state(), Evaluation(evaluation.job)
        arrays = self._meet(None, state).arrays
        if not self.leads:
            return total
        for trainer in range(self.size):
            part = Evaluation(evaluation.job)
            part.restore({name: arrays[f"{trainer}/{name}"] for name in state})
            total.merge(part)
        return total

    def scores(self, evaluation: Evaluation) -> Scores:
        scores = Scores(**self.broadcast(asdict(Scores.of(self.merged(evaluation)))))
        if not scores.samples:
            raise DataError("the data is empty: no trainer has any samples")
        return scores


def _checksums(source: DataSource, reader: Reader, team: Team) -> DataChecksums | None:
    """Returns None for a stream, which cannot be read twice."""
    if reader.one_pass_only:
        return None
    with team.read_ahead(reader.batches_if_any(0), ahead=1) as batches:
        return DataChecksums.of(source, next(batches, _NO_BATCH))
