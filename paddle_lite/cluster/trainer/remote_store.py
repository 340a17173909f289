"""The parameters on the servers. A step is one message to each: its push, and the next step's pull."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.placement import check_dense_size
from paddle_lite.cluster.protocol import Message
from paddle_lite.cluster.trainer.remote_checkpoints import RemoteCheckpoints
from paddle_lite.cluster.trainer.routes import Route
from paddle_lite.job import Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.shards import Shard


class Routed(list[Lookup]):
    """A batch's lookups with the route of each table, which can be worked out ahead of time."""

    def __init__(self, lookups: Sequence[Lookup], routes: dict[str, Route], samples: int) -> None:
        super().__init__(lookups)
        self.routes, self.samples = routes, samples


@dataclass
class _Fetched:
    lookups: Routed
    answers: list[Message]  # by server


class RemoteStore(RemoteCheckpoints):
    """A ParameterStore. Training takes lookups from `route`, and reads `weights` after `lookup`.

    The servers count the samples and passes that schedules read.
    """

    def __init__(
        self, connections: Connections, parameters: Sequence[Parameter], tables: Collection[str], threads: int
    ) -> None:
        super().__init__(connections, parameters, tables)
        self.upcoming = Routed([], {}, 0)  # the next step's, for `update` to fetch
        self.asked_to_stop = False
        self._threads = threads
        self._samples = 0  # that the servers had counted at their last answer
        self._dense = [parameter.name for parameter in parameters if parameter.name not in tables]
        check_dense_size([self._parameters[name] for name in self._dense], self._homes)
        self._stale = self._dense  # what the next training pull must bring
        self._changing = [name for name in self._dense if self._parameters[name].optimizer]
        self._weights: dict[str, Floats] = {}
        self._fetched: _Fetched | None = None
        self._shard_rows = {}  # of the dense parameters that are split
        for name in self._dense:
            if (count := len(self._homes[name])) > 1:
                height = Shard(0, count).height(self._parameters[name].rows)
                self._shard_rows[name] = [
                    Shard(index, count).global_rows(0, height) for index in range(count)
                ]

    def route(self, lookups: Sequence[Lookup], samples: int) -> Routed:
        """Any thread may call this."""
        uses: dict[str, list[Bags]] = {}
        for name, bags in lookups:
            uses.setdefault(name, []).append(bags)
        routes = {
            name: Route(self._parameters[name], bags, self._homes[name], self._threads)
            for name, bags in uses.items()
        }
        return Routed(lookups, routes, samples)

    def weights(self, training: bool) -> Mapping[str, Floats]:
        return self._weights if training else self._pull_dense(self._dense, training=False)

    def lookup(self, lookups: Sequence[Lookup], training: bool) -> list[Floats]:
        routed = lookups if isinstance(lookups, Routed) else self.route(lookups, 0)
        if not training:
            answers = self._exchange(self._pulls(routed.routes, [], training=False))
        else:
            if self._fetched is None or self._fetched.lookups is not routed:
                self._fetch(routed, self._pulls(routed.routes, self._stale, training=True))
            assert self._fetched
            answers, self._fetched = self._fetched.answers, None
        pooled = {}
        for name, route in routed.routes.items():
            width = self._parameters[name].width
            rows = [
                block
                for server, ids in route.ids.items()
                for block in answers[server].blocks(name, np.float32, len(ids), width)
            ]
            pooled[name] = iter(route.pooled(rows or [np.empty((0, width), np.float32)]))
        return [next(pooled[name]) for name, _ in routed]

    def update(
        self,
        lookups: Sequence[Lookup],
        d_pooled: Sequence[Floats | None],
        d_weights: Mapping[str, Floats],
        progress: Progress,
    ) -> None:
        assert isinstance(lookups, Routed)
        pushes = self._pulls(self.upcoming.routes, self._stale, training=True)
        for push in pushes:
            push.fields |= {"op": "push", "samples": lookups.samples}
        d_uses: dict[str, list[Floats | None]] = {}
        for (name, _), d_use in zip(lookups, d_pooled, strict=True):
            d_uses.setdefault(name, []).append(d_use)
        for name, route in lookups.routes.items():
            if any(d_use is not None for d_use in d_uses[name]):
                for server, gradient in route.gradients(d_uses[name]).items():
                    pushes[server].arrays[f"gradient/{name}"] = gradient
                for server, counts in route.counts.items():
                    pushes[server].arrays[f"counts/{name}"] = counts
        for name, gradient in d_weights.items():
            # A shard's padding, which nothing reads, gets the last row's gradient.
            parts = [gradient.take(rows, axis=0, mode="clip") for rows in self._shard_rows.get(name, ())]
            for server, part in zip(self._homes[name], parts or [gradient], strict=True):
                pushes[server].arrays[f"gradient/{name}"] = part
        self._fetch(self.upcoming, pushes)

    def finish_pass(self) -> None:
        self._connections.ask_all(Message({"op": "finish_pass"}))

    def _pulls(self, routes: Mapping[str, Route], dense: Sequence[str], training: bool) -> list[Message]:
        pulls = [
            Message({"op": "pull", "training": training, "dense": []}) for _ in range(len(self._connections))
        ]
        for name in dense:
            for server in self._homes[name]:
                pulls[server].fields["dense"].append(name)
        for name, route in routes.items():
            for server, ids in route.ids.items():
                pulls[server].arrays[f"ids/{name}"] = ids
        return pulls

    def _exchange(self, messages: Sequence[Message]) -> list[Message]:
        answers = self._connections.ask_each(dict(enumerate(messages)))
        self.asked_to_stop |= any(answer.value("stop", bool) for answer in answers)
        self._samples = answers[0].number("samples")
        return answers

    def _fetch(self, lookups: Routed, messages: Sequence[Message]) -> None:
        self._fetched = _Fetched(lookups, self._exchange(messages))
        self._weights |= {name: self._whole(name, self._fetched.answers) for name in self._stale}
        self._stale = self._changing

    def _pull_dense(self, names: Sequence[str], training: bool) -> dict[str, Floats]:
        answers = self._exchange(self._pulls({}, names, training))
        return {name: self._whole(name, answers) for name in names}

    def _whole(self, name: str, answers: Sequence[Message]) -> Floats:
        rows, width = self._parameters[name].rows, self._parameters[name].width
        if name not in self._shard_rows:
            return answers[self._homes[name][0]].array(name, np.float32, rows, width)
        padded = np.empty((sum(map(len, self._shard_rows[name])), width), np.float32)
        for answer, shard_rows in zip(answers, self._shard_rows[name], strict=True):
            padded[shard_rows] = answer.array(name, np.float32, len(shard_rows), width)
        return padded[:rows]
