"""Each type of layer in ONNX's operators. A layer's columns are the last axis, in sequences too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer, LayerInput
from paddle_lite.nn.layers.batch_norm import EPSILON
from paddle_lite.records import record
from paddle_lite.serving.onnx.graph import Graph
from paddle_lite.serving.onnx.lookups import Value, lookup, pooled_steps, steps_within
from paddle_lite.serving.onnx.parameters import Parameters

_LOWEST = -1e30


@record
class Site:
    """A layer that is being translated, with the values of its inputs."""

    graph: Graph
    parameters: Parameters
    layer: Layer
    inputs: Sequence[Value]

    @property
    def dense(self) -> list[str]:
        return [each.dense for each in self.inputs]

    def op(self, operator: str, *operands: object, **attributes: object) -> str:
        return self.graph.op(operator, *operands, **attributes)

    def dot(self, a: str, b: str) -> str:
        return self.graph.sum(self.op("Mul", a, b), -1, keep=True)

    def vectors(self, values: str, width: int) -> str:
        """Splits the last axis into vectors of that width."""
        leading = self.op("Shape", values, end=-1)
        return self.op("Reshape", values, self.op("Concat", leading, [-1, width], axis=0))


# A translation that gives a bare name has a row for each row of its first input.
_Translation: TypeAlias = Callable[[Site], str | Value]


def _refusal(layer: Layer, what: str) -> ConfigError:
    return ConfigError(
        f"layer {layer.name!r} cannot be exported to ONNX: there is no translation of {what}; "
        "export an earlier --layer, or a --compact model for paddle-lite to score"
    )


def check_types(job: Job) -> None:
    """Refuses the first layer whose type or activation has no translation. It needs no user's code."""
    for layer in job.layers:
        if not layer.is_data and layer.type not in _LAYERS:
            raise _refusal(layer, f"the type {layer.type!r}")
        if layer.activation not in _ACTIVATIONS:
            raise _refusal(layer, f"the activation {layer.activation!r}")


def translate(site: Site) -> Value:
    """The layer's linear part, then its bias, its activation and the scaling that stands for dropout."""
    layer = site.layer
    linear = _LAYERS[layer.type](site)
    value = Value(linear, site.inputs[0].steps) if isinstance(linear, str) else linear
    x = site.op("Add", value.dense, site.parameters.whole(layer.bias)) if layer.bias else value.dense
    x = _ACTIVATIONS[layer.activation](site.op, x)
    return replace(value, dense=site.op("Mul", x, 1.0 - layer.drop_rate) if layer.drop_rate else x)


_ACTIVATIONS: dict[str, Callable[[Callable[..., str], str], str]] = {
    "linear": lambda op, x: x,
    "sigmoid": lambda op, x: op("Reciprocal", op("Add", op("Exp", op("Neg", x)), 1.0)),  # Sigmoid is coarser.
    "tanh": lambda op, x: op("Tanh", x),
    "relu": lambda op, x: op("Relu", x),
    "softmax": lambda op, x: op("Softmax", x, axis=-1),
    "brelu": lambda op, x: op("Clip", x, 0.0, 24.0),
    "softrelu": lambda op, x: op("Softplus", op("Clip", x, -40.0, 40.0)),
    "stanh": lambda op, x: op("Mul", op("Tanh", op("Mul", x, 2 / 3)), 1.7159),
    "abs": lambda op, x: op("Abs", x),
    "square": lambda op, x: op("Mul", x, x),
    "exponential": lambda op, x: op("Exp", x),
    "log": lambda op, x: op("Log", x),
}


def _lookup(site: Site) -> Value:
    (given,), projection = site.inputs, site.layer.inputs[0].projection
    if projection == "path" or (given.steps and projection in ("fields", "each")):
        raise _refusal(site.layer, f"this use of the projection {projection!r}")
    return lookup(site.graph, site.parameters, site.layer, given)


def _projected(site: Site) -> list[str]:
    return [_projection(site, *each) for each in zip(site.layer.inputs, site.dense, strict=True)]


def _projection(site: Site, source: LayerInput, x: str) -> str:
    if source.projection in ("identity", "looked_up"):
        return x
    if source.projection == "identity_offset":
        start = source.options["offset"]
        return site.op("Slice", x, [start], [start + source.options["size"]], [-1])
    if source.projection not in ("fc", "trans_fc", "dot_mul", "scaling"):
        raise _refusal(site.layer, f"the projection {source.projection!r}")
    weight = site.parameters.whole(str(source.parameter))
    if source.projection in ("dot_mul", "scaling"):
        return site.op("Mul", x, weight)
    return site.op("MatMul", x, site.op("Transpose", weight) if source.projection == "trans_fc" else weight)


def _factorization_machine(site: Site) -> str:
    vectors = site.dense[0]
    if site.layer.inputs[0].projection != "looked_up":
        vectors = site.vectors(vectors, site.layer.options["factor_size"])
    total = site.graph.sum(vectors, -2)
    squares = site.graph.sum(site.op("Mul", vectors, vectors), -2)
    pairs = site.op("Sub", site.op("Mul", total, total), squares)
    return site.op("Mul", site.graph.sum(pairs, -1, keep=True), 0.5)


def _unit_length(site: Site, x: str) -> str:
    return site.op("Div", x, site.op("Max", site.op("Sqrt", site.dot(x, x)), 1e-30))


def _cosine(site: Site) -> str:
    if site.layer.size != 1:
        raise _refusal(site.layer, "cosines with several vectors")
    cosine = site.dot(*(_unit_length(site, x) for x in site.dense))
    return site.op("Mul", cosine, float(site.layer.options.get("scale", 1)))


def _match(site: Site) -> str:
    users, items, _, _, *biases = site.dense
    return site.op("Sum", site.dot(users, items), *biases)


def _slope_intercept(site: Site) -> str:
    slope, intercept = (float(site.layer.options[key]) for key in ("slope", "intercept"))
    return site.op("Add", site.op("Mul", site.dense[0], slope), intercept)


def _batch_norm(site: Site) -> str:
    layer, whole = site.layer, site.parameters.whole
    if not layer.options["use_global_stats"]:
        raise _refusal(site.layer, "batch_norm by the statistics of each batch")
    if site.parameters.width(scale := str(layer.inputs[0].parameter)) != layer.size:
        raise _refusal(site.layer, "batch_norm over images")
    mean, variance = (whole(layer.parameters[role]) for role in ("mean", "variance"))
    gain = site.op("Div", whole(scale), site.op("Sqrt", site.op("Add", variance, EPSILON)))
    return site.op("Mul", site.op("Sub", site.dense[0], mean), gain)


def _masked(site: Site, values: str, marks: str | None) -> str:
    return site.op("Where", site.op("Greater", marks, 0.0), values, _LOWEST)


def _end_of_sequence(site: Site) -> Value:
    end = steps_within(site.graph, site.inputs[0].steps, 1, from_end=site.layer.type == "seqlastins")
    return pooled_steps(site.graph, Value(site.dense[0], end), "sum")


def _maximum(site: Site) -> Value:
    (given,) = site.inputs
    maxima, any_step = (
        site.op("ReduceMax", each, axes=[1], keepdims=0)
        for each in (_masked(site, given.dense, given.steps), given.steps)
    )
    return Value(site.op("Mul", maxima, any_step))


def _attention(site: Site) -> Value:
    history, query = site.dense[:2]
    query = site.op("Mul", site.op("Unsqueeze", query, [1]), np.float32(site.layer.size**-0.5))
    weights = site.op("Softmax", _masked(site, site.dot(history, query), site.inputs[0].steps), axis=1)
    return Value(site.graph.sum(site.op("Mul", weights, history), 1))


def _expand(site: Site) -> Value:
    source, pattern = site.inputs
    if source.steps:
        raise _refusal(site.layer, "the expansion of a sequence")
    return Value(site.op("Mul", site.op("Unsqueeze", source.dense, [1]), pattern.steps), pattern.steps)


_LAYERS: dict[str, _Translation] = {
    "lookup": _lookup,
    **dict.fromkeys(("fc", "mixed", "addto"), lambda site: site.op("Sum", *_projected(site))),
    **dict.fromkeys(("concat", "concat2"), lambda site: site.graph.join(_projected(site), -1)),
    "plus": lambda site: site.op("Add", *site.dense),
    "minus": lambda site: site.op("Sub", *site.dense),
    **dict.fromkeys(("times", "scaling"), lambda site: site.op("Mul", *site.dense)),
    "slope_intercept": _slope_intercept,
    "dot_prod": lambda site: site.dot(*site.dense),
    "cos": _cosine,
    "row_l2_norm": lambda site: _unit_length(site, *site.dense),
    "match": _match,
    "factorization_machine": _factorization_machine,
    "batch_norm": _batch_norm,
    "attention": _attention,
    "average": lambda site: pooled_steps(
        site.graph, site.inputs[0], site.layer.options.get("strategy", "average")
    ),
    "max": _maximum,
    **dict.fromkeys(("seqfirstins", "seqlastins"), _end_of_sequence),
    "expand": _expand,
}
