"""What a server compares as trainers join: that they belong to one job, and have the same settings."""

import os
from dataclasses import asdict
from typing import Any, NamedTuple, Self

from paddle_lite.cluster.errors import BadMessage, ClusterError
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Job
from paddle_lite.job.json import job_to_json
from paddle_lite.training.flags import TrainFlags

_IN_COMMON = (
    *("job", "ports_num", "staleness", "split_data"),
    *("saving_period", "saving_period_by_batches", "test_period", "early_stopping", "early_stopping_metric"),
    "allow_model_change",
)
_IN_COMMON_IN_A_TEST = ("seed", "test_pass", "load_missing_parameter_strategy")  # each loads its own model
# The variable for a run's number of ranks, and those that name the run: Open MPI's, then srun's.
_RUNS = {
    "OMPI_COMM_WORLD_SIZE": ("PMIX_NAMESPACE",),
    "SLURM_STEP_NUM_TASKS": ("SLURM_JOB_ID", "SLURM_STEP_ID"),
}


def common_settings(job: Job, flags: TrainFlags) -> dict[str, Any]:
    """What all trainers must agree on, by the name that a mismatch is reported under."""
    names = _IN_COMMON + _IN_COMMON_IN_A_TEST if flags.job == "test" else _IN_COMMON
    settings = {f"--{name}": getattr(flags, name) for name in names}
    settings |= {
        "--num_gradient_servers": flags.num_gradient_servers or 1,
        "--num_passes": job.num_passes,
        "--start_pass": job.start_pass,
        "batch_size": job.batch_size,
        "the training data's format": job.train_data and job.train_data.format,
        "the test data's format": job.test_data and job.test_data.format,
        **asdict(job.cluster),
    }
    encoded = job_to_json(job)
    # Each trainer's own data may have told its config something else. They compare those parts later.
    for kind in () if job.findings else ("parameters", "layers", "evaluators"):
        for item in encoded[kind]:
            settings |= _flattened(f"{kind}[{item['name']!r}]", item)
    for kind in ("outputs", "steps", "test_net", "holdout"):
        settings |= _flattened(kind, encoded[kind])
    return settings


def mismatch(name: str, own: tuple[int, Any], first: tuple[int, Any]) -> ClusterError:
    """The error for a setting that differs. Each pair is a trainer and its value."""
    return ClusterError(
        f"{name} is {own[1]!s:.300} on trainer {own[0]}, but {first[1]!s:.300} on trainer {first[0]}; "
        "give all trainers the same config and flags"
    )


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {name: value}
    return {
        key: leaf for part, item in value.items() for key, leaf in _flattened(f"{name}.{part}", item).items()
    }


class JobIdentity(NamedTuple):
    """Tells apart two jobs that have the same config and meet at one server.

    A job is one run of mpirun or srun. Otherwise it is known by where its model lies.
    """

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
    """The name of mpirun's or srun's run, which is empty unless that run started all the trainers."""
    for size, names in _RUNS.items():
        if os.environ.get(size) == str(trainers) and all(name in os.environ for name in names):
            return ".".join(os.environ[name] for name in names)
    return ""
