"""Tells apart two jobs that have the same config and meet at one server."""

import os
from typing import NamedTuple, Self

from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Job
from paddle_lite.training.flags import TrainFlags

# The variable for a run's number of ranks, and those that name the run: Open MPI's, then srun's.
_RUNS = {
    "OMPI_COMM_WORLD_SIZE": ("PMIX_NAMESPACE",),
    "SLURM_STEP_NUM_TASKS": ("SLURM_JOB_ID", "SLURM_STEP_ID"),
}


class JobIdentity(NamedTuple):
    """A job is one run of mpirun or srun. Otherwise it is known by where its model lies."""

    model: str = ""  # a flag, with an absolute path
    run: str = ""

    @classmethod
    def of(cls, job: Job, flags: TrainFlags) -> Self:
        flag, path = "save_dir", job.save_dir
        if flags.job == "test" and flags.model_list:
            flag, path = "model_list", flags.model_list
        elif flags.job == "test" and flags.init_model_path:
            flag, path = "init_model_path", flags.init_model_path
        return cls(f"--{flag}={os.path.abspath(path)}", _run_of(flags.num_gradient_servers or 1))

    @classmethod
    def received(cls, join: Message) -> Self:
        return cls(*(str(join.fields.get(name, "")) for name in cls._fields))

    def check_same(self, newcomer: Self) -> None:
        remedy = "wait for that to end, or use another --port"
        if self.run and newcomer.run:
            if self.run != newcomer.run:
                raise BadMessage(f"it is starting another job, of run {self.run}; {remedy}")
        elif self.model != newcomer.model:
            raise BadMessage(
                f"it is starting another job, with {self.model}, but this trainer has {newcomer.model}; "
                f"{remedy}. If they are one job, give all its trainers the same absolute path"
            )


def _run_of(trainers: int) -> str:
    """Empty unless one run started all the trainers."""
    for size, names in _RUNS.items():
        if os.environ.get(size) == str(trainers) and all(name in os.environ for name in names):
            return ".".join(os.environ[name] for name in names)
    return ""
