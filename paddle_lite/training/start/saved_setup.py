"""Where a job meets the model that it resumes, continues or tests. That is before its data is opened."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.data.labels import Classes, shown
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Job, Layer, Parameter
from paddle_lite.log import Log
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.start import model_changes


def meet_saved(job: Job, saved: Setup | None, checkpoint: Path | None, flags: TrainFlags, log: Log) -> Job:
    """The job as it is to run with that model. Every trainer calls it. v1's checkpoints have no Setup."""
    if saved is None:
        return job
    job = with_key_rules(job, saved.job.key_rules)
    kinds = model_changes.unread_parameters, model_changes.changed_inputs, model_changes.changed_activations
    for change in (change for changes in kinds for change in changes(saved.job, job)):
        if not flags.allow_model_change:
            raise CheckpointError(
                f"the config is not that of {checkpoint}: {change}; use the config and --config_args that it "
                "was trained with, or pass --allow_model_change"
            )
        log.warning(f"Differs from the saved model: {change}")
    return job


def with_key_rules(job: Job, key_rules: int) -> Job:
    """A model's weights were trained for the way that it read its data, so it keeps that way."""

    def with_repeats(layer: Layer) -> Layer:
        inputs = (
            replace(x, options={k: v for k, v in x.options.items() if k != "fold_repeats"})
            for x in layer.inputs
        )
        return replace(layer, inputs=tuple(inputs))

    layers = tuple(map(with_repeats, job.layers)) if key_rules == 1 else job.layers
    return replace(job, key_rules=key_rules, layers=layers)


def inherited_classes(job: Job, saved: Setup | None, checkpoint: Path | None) -> Classes | None:
    """The saved ones, unless the job takes none of the weights that tell them apart."""
    if saved is None or checkpoint is None:
        return None
    names, own = model_changes.output_parameters(saved.job), {each.name for each in job.parameters}
    is_taken = any((checkpoint / name).is_file() for name in names & own)
    return saved.classes if is_taken or not names else None


def log_new_classes(inherited: Classes | None, classes: Classes | None, log: Log) -> None:
    if inherited and (added := (classes or [])[len(inherited) :]):
        log.info(f"Classes that are new to the model: {', '.join(map(shown, added))}")


def with_first_steps(job: Job, first_steps: Mapping[str, int]) -> Job:
    """Schedules that count steps begin at those, by parameter, because the optimizers' counts go on."""

    def shifted(parameter: Parameter) -> Parameter:
        if not (optimizer := parameter.optimizer) or not optimizer.schedule.in_steps:
            return parameter
        schedule = replace(optimizer.schedule, first_step=first_steps.get(parameter.name, 0))
        return replace(parameter, optimizer=replace(optimizer, schedule=schedule))

    return replace(job, parameters=tuple(map(shifted, job.parameters)))
