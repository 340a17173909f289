"""The parts of a training Job that scoring needs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from paddle_lite.checkpoint.findings import saved_findings
from paddle_lite.errors import ConfigError, suggest_or_list
from paddle_lite.job import DataSource, Job
from paddle_lite.job.matching import layers_for
from paddle_lite.nn.layer import is_built_in, type_of
from paddle_lite.nn.scoring_batches import scoring_batch_size
from paddle_lite.training.flags import TrainFlags


def prediction_layers(job: Job) -> list[str]:
    """The outputs, with each cost replaced by the prediction that it judges."""
    judged = {
        layer.name: layer.prediction
        for layer in job.layers
        if type_of(layer).is_cost and not type_of(layer).scored_as
    }
    return list(dict.fromkeys(judged.get(name, name) for name in job.outputs))


def label_layer(job: Job) -> str | None:
    """The first data layer that a cost compares a prediction with. One that draws negatives has none."""
    drawing = {layer.options.get("drawn_by") for layer in job.layers}
    costs = (layer for layer in job.layers if type_of(layer).is_cost and layer.name not in drawing)
    compared = (name for layer in costs for name in layer.references)
    return next((name for name in compared if name in job.inputs), None)


def scoring_job(job: Job, outputs: Sequence[str]) -> Job:
    """The job with only those layers and what they are computed from, which leaves out the labels."""
    known = [layer.name for layer in job.layers if not layer.is_data]
    for name in outputs:
        if name not in known:
            hint = suggest_or_list(name, known, "it has")
            raise ConfigError(f"the model computes no layer {name!r}{hint}")
    job = replace(
        job,
        layers=tuple(
            stand_in(each) if (stand_in := type_of(each).scored_as) else each for each in job.layers
        ),
    )
    layers = tuple(layers_for(job, outputs))
    needed = {layer.name for layer in layers}
    used = {name for layer in layers for name in layer.parameter_names}
    return replace(
        job,
        layers=layers,
        parameters=tuple(parameter for parameter in job.parameters if parameter.name in used),
        inputs=tuple(name for name in job.inputs if name in needed),
        outputs=tuple(outputs),
        evaluators=(),
        batch_size=scoring_batch_size(job.batch_size, layers),
        num_passes=1,
    )


def has_user_layers(job: Job) -> bool:
    """Whether a layer's type is not built in, so that scoring needs the user's code."""
    return not all(is_built_in(layer.type) for layer in job.layers)


def run_config(
    config: str, config_args: str, test_data: Sequence[str] = (), model: Path | None = None
) -> Job:
    """Runs a config that the caller named, for its provider or its own layer types."""
    from paddle_lite.config.load import load_config  # Most models are scored without the dialect.

    arguments = TrainFlags(config_args=config_args).config_arguments()
    findings = saved_findings(model) if model else {}
    return load_config(config, arguments, test_data=test_data, recall=lambda _: findings).job


def source_of(job: Job) -> DataSource:
    """How the model's data is read."""
    if (source := job.train_data or job.test_data) is None:
        raise ConfigError("the model does not say how to read its data")
    return source
