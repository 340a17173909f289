"""The graph's ids, and the lookups that turn them into vectors. See `paddle_lite.nn.layers.lookup`."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from paddle_lite.data.batch import SlotType
from paddle_lite.job import Layer
from paddle_lite.job.columns import Columns
from paddle_lite.nn.layers.pooling import STRATEGIES
from paddle_lite.records import record
from paddle_lite.serving.onnx.graph import Graph
from paddle_lite.serving.onnx.inputs import PADDING, Input
from paddle_lite.serving.onnx.parameters import Parameters

_POWERS = {"sum": 0.0, "fields": 0.0, "mean": 1.0, "sqrt": 0.5}  # of the count that divides a bag's weights


class Part(NamedTuple):
    """Some of each sample's ids, as [samples, n], with their weights and 0 for padding."""

    ids: str
    weights: str | None = None  # None: all 1
    present: str | None = None  # None: nothing is padding
    is_pooled: bool = False  # they make one field together


@record
class Value:
    """A layer's output: [samples, size], or [samples, steps, size], or the ids in `parts`."""

    dense: str = ""
    steps: str | None = None  # of a sequence, [samples, steps, 1]: 1 for a step, and 0 for padding
    parts: tuple[Part, ...] = ()


def data_value(graph: Graph, inputs: Sequence[Input], kind: SlotType, columns: Columns | None) -> Value:
    """What a data layer holds, given its inputs."""
    op, first = graph.op, inputs[0]
    if first.form == "numbers":
        return Value(first.name)
    if first.field is not None:
        parts = []
        for form, run in groupby(inputs, lambda each: each.form):
            if form == "keys":
                parts.append(Part(graph.join([each.name for each in run], 1)))
            else:
                parts += [_divided(graph, _list(graph, x.name), 1.0)._replace(is_pooled=True) for x in run]
        return Value(parts=tuple(parts))
    if kind.kind == "index":
        ids = first.name if kind.depth else op("Unsqueeze", first.name, [1])
        present = graph.floats(op("GreaterOrEqual", ids, 0))
        part = Part(ids, present, present)
    else:
        part = _list(graph, first.name) if first.form == "list" else Part(first.name)
    if len(inputs) > 1:
        part = part._replace(weights=op("Mul", inputs[1].name, part.present))
    if kind.depth:
        return Value(steps=op("Unsqueeze", part.present, [2]), parts=(part,))
    return Value(parts=(_divided(graph, part, _POWERS[columns.combine]) if columns else part,))


def _list(graph: Graph, ids: str) -> Part:
    present = graph.floats(graph.op("Not", graph.op("Equal", ids, PADDING)))
    return Part(ids, present, present)


def _present(graph: Graph, part: Part) -> str:
    return part.present or graph.op("Expand", 1.0, graph.op("Shape", part.ids))


def _divided(graph: Graph, part: Part, power: float) -> Part:
    if not power:
        return part
    present = _present(graph, part)
    return part._replace(weights=divided_by_count(graph, part.weights or present, present, power))


def divided_by_count(graph: Graph, values: str, present: str, power: float) -> str:
    """Divides by a power of the number of ones along the second axis of `present`."""
    if not power:
        return values
    count = graph.op("Max", graph.sum(present, 1, keep=True), 1.0)
    return graph.op("Div", values, graph.op("Pow", count, power))


def pooled_steps(graph: Graph, value: Value, strategy: str) -> Value:
    """The `average` layer."""
    assert value.steps
    shares = divided_by_count(graph, value.steps, value.steps, STRATEGIES[strategy])
    return Value(graph.sum(graph.op("Mul", value.dense, shares), 1))


def steps_within(graph: Graph, steps: str | None, count: int, *, from_end: bool) -> str:
    """Keeps the marks of that many steps at one end of each sequence."""
    places = graph.op("CumSum", steps, 1, reverse=int(from_end))
    return graph.op("Mul", steps, graph.floats(graph.op("LessOrEqual", places, float(count))))


def lookup(graph: Graph, parameters: Parameters, layer: Layer, given: Value) -> Value:
    """The "each" and "steps" projections give [samples, n, width], with zeros for padding."""
    (source,) = layer.inputs
    rows = partial(_weighted_rows, graph, partial(parameters.rows, str(source.parameter)))
    if given.steps and source.projection in ("fc", "table", "steps"):
        each = Value(rows(given.parts[0]), given.steps)
        if source.projection == "steps":
            return Value(
                each.dense, steps_within(graph, given.steps, source.options["fields"], from_end=True)
            )
        return pooled_steps(graph, each, layer.options["strategy"]) if "strategy" in layer.options else each
    parts = given.parts
    if source.options.get("fold_repeats") and not source.options.get("pooled"):
        parts = (_folded(graph, parts),)
    vectors = [rows(part) for part in parts]
    if source.projection in ("fc", "table"):
        total = graph.op("Sum", *(graph.sum(each, 1) for each in vectors))
        if power := STRATEGIES[source.options.get("strategy", "sum")]:
            present = graph.join([_present(graph, part) for part in parts], 1)
            total = divided_by_count(graph, total, present, power)
        return Value(total)
    if source.options.get("pooled"):
        vectors = [
            graph.sum(each, 1, keep=True) if part.is_pooled else each
            for each, part in zip(vectors, parts, strict=True)
        ]
    joined = graph.join(vectors, 1)
    return Value(joined if source.projection == "each" else graph.op("Reshape", joined, [0, layer.size]))


def _weighted_rows(graph: Graph, rows_of: Callable[[str], str], part: Part) -> str:
    rows = rows_of(part.ids)
    return graph.op("Mul", rows, graph.op("Unsqueeze", part.weights, [2])) if part.weights else rows


def _folded(graph: Graph, parts: Sequence[Part]) -> Part:
    """The first occurrence of an id takes the weights of them all."""
    op, ids = graph.op, graph.join([part.ids for part in parts], 1)
    weights = graph.join([part.weights or _present(graph, part) for part in parts], 1)
    same = graph.floats(op("Equal", op("Unsqueeze", ids, [2]), op("Unsqueeze", ids, [1])))
    is_first = graph.floats(op("Less", graph.sum(op("Trilu", same, upper=0), 2), 1.5))
    return Part(ids, op("Mul", is_first, graph.sum(op("Mul", same, op("Unsqueeze", weights, [1])), 2)))
