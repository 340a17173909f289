"""The job that the tests of faults disturb."""

from pathlib import Path

import numpy as np

from support.command import as_flags

CONFIG = Path(__file__).parents[1] / "faults" / "configs" / "two_tables.py"


def write_data(samples):
    random = np.random.default_rng(0)
    for name, count in (("train.svm", samples), ("test.svm", 8)):
        rows = random.integers([2, samples // 3, 25, 25], size=(count, 4))
        Path(name).write_text("".join(f"{y} qid:{user} {a}:1 {b + 25}:0.5\n" for y, user, a, b in rows))


def job_flags(**flags):
    return {"config": CONFIG, "save_dir": "out", "trainer_count": 1, "log_period": 2, "num_passes": 2} | flags


def train_command(**flags):
    return ["train", *as_flags(**job_flags(**flags))]
