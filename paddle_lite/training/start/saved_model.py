"""What a job takes from the model that it resumes, continues or tests.

Under --init_model_path, a new run takes the weights and keys, and the optimizers' state where it can.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from paddle_lite.checkpoint.layout import own_config_advice
from paddle_lite.checkpoint.load import check_shapes, load_weights, require_state
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.optimizer_state import carry_state
from paddle_lite.data.labels import Classes
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Job, Layer, Parameter
from paddle_lite.log import Log
from paddle_lite.tables.store import CheckpointStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.start import model_changes
from paddle_lite.training.start.resume import Start


def meet_saved(job: Job, saved: Setup | None, checkpoint: Path | None, flags: TrainFlags, log: Log) -> Job:
    """The job as it is to run with that model. Every trainer calls it. v1's checkpoints have no Setup."""
    if saved is None:
        return job
    job = with_key_rules(job, saved.job.key_rules)
    for change in model_changes.changes(saved.job, job):
        if not flags.allow_model_change:
            raise CheckpointError(
                f"the config is not that of {checkpoint}: {change}; use the config and --config_args that it "
                "was trained with, or pass --allow_model_change" + own_config_advice(checkpoint)
            )
        log.warning(f"Differs from the saved model: {change}")
    return job


def with_key_rules(job: Job, key_rules: int) -> Job:
    """Makes the job read its data by a saved model's rules, which that model's weights were trained for."""

    def with_repeats(layer: Layer) -> Layer:
        inputs = (
            replace(x, options={k: v for k, v in x.options.items() if k != "fold_repeats"})
            for x in layer.inputs
        )
        return replace(layer, inputs=tuple(inputs))

    layers = tuple(map(with_repeats, job.layers)) if key_rules == 1 else job.layers
    return replace(job, key_rules=key_rules, layers=layers)


def inherited_classes(job: Job, saved: Setup | None, checkpoint: Path | None) -> Classes | None:
    """The saved classes, unless the job takes none of the weights that tell them apart. [] stands for 0/1."""
    if saved is None or checkpoint is None:
        return None
    names, own = model_changes.output_parameters(saved.job), {each.name for each in job.parameters}
    is_taken = any((checkpoint / name).is_file() for name in names & own)
    return (saved.classes or []) if is_taken or not names else None


def with_first_steps(job: Job, first_steps: Mapping[str, int]) -> Job:
    """Starts each schedule that counts steps at its parameter's entry, since the optimizers' counts go on."""

    def shifted(parameter: Parameter) -> Parameter:
        if not (optimizer := parameter.optimizer) or not optimizer.schedule.in_steps:
            return parameter
        schedule = replace(optimizer.schedule, first_step=first_steps.get(parameter.name, 0))
        return replace(parameter, optimizer=replace(optimizer, schedule=schedule))

    return replace(job, parameters=tuple(map(shifted, job.parameters)))


def carried_steps(job: Job, start: Start, flags: TrainFlags) -> dict[str, int]:
    """For each parameter whose optimizer goes on, the steps that it had taken when this run began."""
    path, manifest = start.checkpoint, start.manifest
    if not (path and manifest):
        return {}
    saved = {each.name: each.optimizer for each in manifest.setup.job.parameters if each.optimizer}
    if start.exact:
        return {name: optimizer.schedule.first_step for name, optimizer in saved.items()}
    if flags.reset_optimizer:
        return {}
    with start.chosen.staying() if start.chosen else nullcontext():
        steps = {
            each.name: manifest.scalars[each.name]["step"]
            for each in job.parameters
            if each.optimizer and each.name in saved and each.optimizer.rule == saved[each.name].rule
            if (path / each.name).is_file()
        }
        if steps:
            require_state(path)
    return steps


def load_start(start: Start, store: CheckpointStore, setup: Setup, flags: TrainFlags, log: Log) -> None:
    """Loads a model into a new run, with the state of each optimizer whose rule is unchanged."""
    path, manifest, parameters = start.checkpoint, start.manifest, setup.job.parameters
    assert path
    carried = carried_steps(setup.job, start, flags)
    others = [each for each in parameters if each.name not in carried]
    with start.chosen.staying() if start.chosen else nullcontext():
        check_shapes(path, manifest, parameters)
        load_weights(path, manifest, store, others, flags.load_missing_parameter_strategy, log)
        for parameter in (each for each in parameters if each.name in carried):
            assert manifest
            carry_state(path, manifest, store, parameter, setup)
    if not carried:
        log.info("Took the weights alone, so the optimizers start afresh")
    elif afresh := [each.name for each in others if each.optimizer]:
        log.info(f"The optimizers go on from their saved state, but for those of {', '.join(afresh)}")
    else:
        log.info("The optimizers go on from their saved state")
