"""The parts of a training Job that scoring needs."""

from collections.abc import Sequence
from dataclasses import replace

from paddle_lite.errors import ConfigError, suggest_or_list
from paddle_lite.job import DataSource, Job, Layer
from paddle_lite.nn import layers as _  # noqa: F401 (registers the layer types)
from paddle_lite.nn.layer import LAYER_TYPES

_LARGEST_BATCH = 8192
_VALUES_PER_BATCH = 1 << 21


def _is_cost(layer: Layer) -> bool:
    return layer.type in LAYER_TYPES and LAYER_TYPES[layer.type].is_cost


def prediction_layers(job: Job) -> list[str]:
    """The outputs, with each cost replaced by the prediction that it judges."""
    judged = {layer.name: layer.inputs[0].layer for layer in job.layers if _is_cost(layer)}
    return list(dict.fromkeys(judged.get(name, name) for name in job.outputs))


def label_layer(job: Job) -> str | None:
    """The first data layer that a cost compares a prediction with."""
    compared = (source.layer for layer in job.layers if _is_cost(layer) for source in layer.inputs[1:])
    return next((name for name in compared if name in job.inputs), None)


def _scoring_batch_size(in_training: int, layers: Sequence[Layer]) -> int:
    """Larger is faster, but batch norm may use the batch's own statistics."""
    if any(layer.type == "batch_norm" and not layer.options["use_global_stats"] for layer in layers):
        return in_training
    values_per_sample = sum(layer.size for layer in layers if layer.type != "data")
    return max(in_training, min(_LARGEST_BATCH, _VALUES_PER_BATCH // values_per_sample))


def scoring_job(job: Job, outputs: Sequence[str]) -> Job:
    """Those layers and what they are computed from, so with no labels."""
    known = [layer.name for layer in job.layers if layer.type != "data"]
    for name in outputs:
        if name not in known:
            hint = suggest_or_list(name, known, "it has")
            raise ConfigError(f"the model computes no layer {name!r}{hint}")
    needed = set(outputs)
    for layer in reversed(job.layers):
        if layer.name in needed:
            needed.update(source.layer for source in layer.inputs)
    layers = tuple(layer for layer in job.layers if layer.name in needed)
    used = {name for layer in layers for name in (layer.bias, *(each.parameter for each in layer.inputs))}
    return replace(
        job,
        layers=layers,
        parameters=tuple(parameter for parameter in job.parameters if parameter.name in used),
        inputs=tuple(name for name in job.inputs if name in needed),
        outputs=tuple(outputs),
        evaluators=(),
        batch_size=_scoring_batch_size(job.batch_size, layers),
        num_passes=1,
    )


def source_of(job: Job) -> DataSource:
    """How the model's data is read."""
    if (source := job.train_data or job.test_data) is None:
        raise ConfigError("the model does not say how to read its data")
    return source
