"""The settings that a job's trainers must agree on, and those that are trainer 0's to choose."""

from dataclasses import asdict
from typing import Any

from paddle_lite.job import Job
from paddle_lite.job.json import job_to_json
from paddle_lite.training.flags import FLAGS, TrainFlags
from paddle_lite.training.team import Team

_IN_COMMON = (
    *("job", "ports_num", "ports_num_for_sparse", "staleness", "split_data"),
    *("saving_period", "saving_period_by_batches", "test_period", "early_stopping", "early_stopping_metric"),
    "allow_model_change",
)
_IN_COMMON_IN_A_TEST = ("seed", "test_pass", "load_missing_parameter_strategy")  # each loads its own model
_THE_LEADERS = (
    *("seed", "save_dir", "save_only_one", "resume", "init_model_path", "load_missing_parameter_strategy"),
    *("reset_optimizer", "show_parameter_stats_period"),
)


def common_settings(job: Job, flags: TrainFlags) -> dict[str, Any]:
    """By the name that a mismatch is reported under."""
    names = _IN_COMMON + _IN_COMMON_IN_A_TEST * (flags.job == "test")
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
    for kind in ("parameters", "layers", "evaluators"):
        for item in encoded[kind]:
            settings |= _flattened(f"{kind}[{item['name']!r}]", item)
    for kind in ("outputs", "steps", "test_net"):
        settings |= _flattened(kind, encoded[kind])
    return settings


def overruled_flags(flags: TrainFlags, team: Team) -> list[str]:
    """Those given to this trainer whose place trainer 0's take. Every trainer must call it."""
    own = {name: getattr(flags, name) for name in _THE_LEADERS * (flags.job == "train")}
    leaders = team.broadcast(own)
    return [f"--{name}" for name, value in own.items() if value not in (leaders[name], FLAGS[name].default)]


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {name: value}
    return {
        key: leaf for part, item in value.items() for key, leaf in _flattened(f"{name}.{part}", item).items()
    }
