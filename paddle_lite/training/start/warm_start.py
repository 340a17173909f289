"""--init_model_path: a new run takes a model's weights and keys, and its optimizers' state where it can."""

from contextlib import nullcontext

from paddle_lite.checkpoint.load import check_shapes, load_weights, require_state
from paddle_lite.checkpoint.manifest import Setup
from paddle_lite.checkpoint.optimizer_state import carry_state
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.start.choice import Start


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


def load_start(start: Start, store: ParameterStore, setup: Setup, flags: TrainFlags, log: Log) -> None:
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
