import math
from pathlib import Path

import pytest
from support.saved_runs import files

from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.run import train


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_config():
    return Path(__file__).parent / "configs" / "small.py"


@pytest.fixture
def small(small_config):
    """Trains the small model in this process, by default into ./out."""
    return lambda **flags: train(small_config, **{"save_dir": "out"} | flags)


@pytest.fixture
def undefined_auc(monkeypatch):
    results = Evaluation.results
    monkeypatch.setattr(Evaluation, "results", lambda self: results(self) | {"auc": math.nan})


@pytest.fixture
def contents():
    return files
