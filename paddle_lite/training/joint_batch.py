"""What changes in a job when several trainers share each step."""

from dataclasses import replace

from paddle_lite.job import Job
from paddle_lite.nn.layer import parameters_in_roles
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.modes import Mode


def summed_trainers(job: Job, flags: TrainFlags, trainers: int) -> int:
    """How many trainers' gradients one update of the dense parameters adds up."""
    mode = Mode(job.cluster, flags.staleness)
    return trainers if mode.synchronous and not mode.local_steps else 1


def for_trainers(job: Job, flags: TrainFlags, trainers: int) -> Job:
    """Gives each trainer its rows of per-trainer parameters, and shrinks costs that are to be averaged."""
    summed = summed_trainers(job, flags, trainers)
    own = parameters_in_roles(job.layers, lambda kind: kind.per_trainer)
    parameters = [replace(p, rows=p.rows * trainers) if p.name in own else p for p in job.parameters]
    averaged = job.outputs if job.cluster.mean_of_trainers else ()
    layers = [
        replace(layer, options=layer.options | {"coeff": layer.options.get("coeff", 1) / summed})
        if layer.name in averaged
        else layer
        for layer in job.layers
    ]
    return replace(job, parameters=tuple(parameters), layers=tuple(layers))
