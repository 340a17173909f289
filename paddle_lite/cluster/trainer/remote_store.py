"""The parameters on the servers. A step is one message to each: its push, and the next step's pull."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from paddle_lite._kernels.tables import merge
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.placement import check_dense_size, place
from paddle_lite.cluster.protocol import Message, end_to_end
from paddle_lite.cluster.trainer.remote_parameter import RemoteParameter
from paddle_lite.job import Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, Lookup, join, pool
from paddle_lite.tables.clipping import norm_limit
from paddle_lite.tables.shards import Shard, locate
from paddle_lite.tables.store import DenseGradients, RowGradients


class Route:
    """The distinct rows that a batch needs of a table, and the servers that hold them.

    It numbers the rows server after server, so that each server's are one slice.
    """

    def __init__(self, parameter: Parameter, uses: Sequence[Bags], homes: Sequence[int], threads: int):
        self._width, self._homes, self._threads = parameter.width, homes, threads
        bags, _ = join([(use, np.empty((0, self._width), np.float32)) for use in uses])
        bags = bags.knowing(distinct := bags.find_distinct())
        self._plan = bags.plan(self._width, threads)
        shards, local_ids = locate(distinct.ids, len(homes), bool(parameter.keyed))
        order = shards.astype(np.uint16).argsort(kind="stable")  # a radix sort, at this size of number
        self._places = np.empty_like(order)
        self._places[order] = np.arange(len(order))
        self._bounds = [0, *np.bincount(shards, minlength=len(homes)).cumsum().tolist()]
        self.ids = self._by_server(local_ids[order])
        self.counts: dict[int, Indices] = {}
        if parameter.keyed and parameter.keyed.min_count > 1:
            self.counts = self._by_server(distinct.counts()[order])
        numbers = distinct._replace(ids=self._places).each()
        parts = np.split(numbers, np.cumsum([len(use.ids) for use in uses[:-1]], dtype=np.int64))
        self._uses = [Bags(part, use.offsets, use.weights) for part, use in zip(parts, uses, strict=True)]

    def pooled(self, blocks: Sequence[Floats]) -> list[Floats]:
        """For each use of the table, from the rows that answer `ids`, in their order."""
        rows = end_to_end(blocks)
        return [pool(rows, use, self._threads) for use in self._uses]

    def gradients(self, d_pooled: Sequence[Floats | None]) -> dict[int, Floats]:
        """By server, the gradient of each row in `ids`, from that of each use."""
        by_bag = [
            np.zeros((len(use), self._width), np.float32) if gradient is None else gradient
            for use, gradient in zip(self._uses, d_pooled, strict=True)
        ]
        merged = np.empty((len(self._places), self._width), np.float32)
        merge(self._plan, end_to_end(by_bag), self._places, merged)
        return self._by_server(merged)

    def _by_server(self, values: Array) -> dict[int, Array]:
        slices = zip(self._homes, pairwise(self._bounds), strict=True)
        return {server: values[start:stop] for server, (start, stop) in slices if stop > start}


class RoutedLookups(NamedTuple):
    """A batch's lookups with the route of each table, which can be worked out ahead of time."""

    tables: list[str]  # the one that each lookup reads
    routes: dict[str, Route]
    samples: int


def _rows_or_zeros(gradient: Floats, rows: Indices) -> Floats:
    """A shard's padding lies past the last row, and must add nothing to the norm."""
    part = gradient.take(rows, axis=0, mode="clip")
    part[rows >= len(gradient)] = 0
    return part


class RemoteStore:
    """A ParameterStore on the servers. Training reads `weights` after `lookup`.

    The servers count the samples and passes that schedules read.
    """

    is_local = False

    def __init__(
        self, connections: Connections, parameters: Sequence[Parameter], tables: Collection[str], threads: int
    ) -> None:
        self.asked_to_stop = False
        self._connections, self._threads = connections, threads
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._homes = place(parameters, tables, len(connections))
        self._clips_by_norm = norm_limit(parameters) > 0
        self._upcoming = RoutedLookups([], {}, 0)
        self._samples = 0  # that the servers had counted at their last answer
        self._dense = [parameter.name for parameter in parameters if parameter.name not in tables]
        check_dense_size([self._parameters[name] for name in self._dense], self._homes)
        self._stale = self._dense  # what the next training pull must bring
        self._changing = [name for name in self._dense if self._parameters[name].optimizer]
        self._weights: dict[str, Floats] = {}
        self._fetched: RoutedLookups | None = None
        self._answers: list[Message] = []  # to the pull for `_fetched`, by server
        self._shard_rows = {}  # of the dense parameters that are split
        for name in self._dense:
            if (count := len(self._homes[name])) > 1:
                height = Shard(0, count).height(self._parameters[name].rows)
                self._shard_rows[name] = [Shard(each, count).global_rows(0, height) for each in range(count)]

    def parameter(self, name: str) -> RemoteParameter:
        return RemoteParameter(self._connections, self._parameters[name], self._homes[name])

    keyed_table = parameter

    def prepare(self, lookups: Sequence[Lookup], samples: int) -> RoutedLookups:
        uses: dict[str, list[Bags]] = {}
        for name, bags in lookups:
            uses.setdefault(name, []).append(bags)
        routes = {
            name: Route(self._parameters[name], bags, self._homes[name], self._threads)
            for name, bags in uses.items()
        }
        return RoutedLookups([name for name, _ in lookups], routes, samples)

    def expect(self, upcoming: RoutedLookups) -> None:
        """Names the lookups that follow the next `update`, which fetches their rows in the same message."""
        self._upcoming = upcoming

    def weights(self, training: bool) -> Mapping[str, Floats]:
        return self._weights if training else self._pull_dense(self._dense, training=False)

    def lookup(self, lookups: RoutedLookups, training: bool) -> list[Floats]:
        if not training:
            answers = self._exchange(self._pulls(lookups.routes, [], training=False))
        else:
            if self._fetched is not lookups:
                self._fetch(lookups, self._pulls(lookups.routes, self._stale, training=True))
            answers, self._fetched, self._answers = self._answers, None, []
        pooled = {}
        for name, route in lookups.routes.items():
            width = self._parameters[name].width
            rows = [
                block
                for server, ids in route.ids.items()
                for block in answers[server].blocks(name, np.float32, len(ids), width)
            ]
            pooled[name] = iter(route.pooled(rows or [np.empty((0, width), np.float32)]))
        return [next(pooled[name]) for name in lookups.tables]

    def update(
        self, lookups: RoutedLookups, d_pooled: RowGradients, d_weights: DenseGradients, progress: Progress
    ) -> None:
        pushes = self._pulls(self._upcoming.routes, self._stale, training=True)
        for push in pushes:
            push.fields |= {"op": "push", "samples": lookups.samples}
        if self._clips_by_norm:  # No server can take its step before all have measured their parts.
            measures = [Message({"op": "measure", "samples": lookups.samples}) for _ in pushes]
            self._add_gradients(measures, lookups, d_pooled, d_weights)
            answers = self._connections.ask_each(dict(enumerate(measures)))
            squares = np.sum([answer.array("squares", np.float64, 1) for answer in answers], axis=0)
            for push in pushes:
                push.arrays["squares"] = squares
        else:
            self._add_gradients(pushes, lookups, d_pooled, d_weights)
        self._fetch(self._upcoming, pushes)

    def _add_gradients(
        self, pushes: list[Message], lookups: RoutedLookups, d_pooled: RowGradients, d_weights: DenseGradients
    ) -> None:
        d_uses: dict[str, list[Floats | None]] = {}
        for name, d_use in zip(lookups.tables, d_pooled, strict=True):
            d_uses.setdefault(name, []).append(d_use)
        for name, route in lookups.routes.items():
            if any(d_use is not None for d_use in d_uses[name]):
                for server, gradient in route.gradients(d_uses[name]).items():
                    pushes[server].arrays[f"gradient/{name}"] = gradient
                for server, counts in route.counts.items():
                    pushes[server].arrays[f"counts/{name}"] = counts
        for name, gradient in d_weights.items():
            parts = [_rows_or_zeros(gradient, rows) for rows in self._shard_rows.get(name, ())]
            for server, part in zip(self._homes[name], parts or [gradient], strict=True):
                pushes[server].arrays[f"gradient/{name}"] = part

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

    def _fetch(self, lookups: RoutedLookups, messages: Sequence[Message]) -> None:
        self._fetched, self._answers = lookups, self._exchange(messages)
        self._weights |= {name: self._whole(name, self._answers) for name in self._stale}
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
