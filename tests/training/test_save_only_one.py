"""What --save_only_one deletes, when a job dies between a save and the deleting, and what it never does."""

from pathlib import Path

import pytest

from paddle_lite.checkpoint import save


def kept():
    return sorted(path.name for path in Path("out").glob("*pass-*"))


@pytest.fixture
def died_before_deleting(small, monkeypatch):
    """Two passes without the flag, then one with it."""

    def die(path):
        raise SystemExit

    small(num_passes=2)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(save, "delete_checkpoint", die)
        small(num_passes=3, resume=True, save_only_one=True)
    assert kept()[-3:] == ["pass-00000", "pass-00001", "pass-00002"]


def test_resuming_deletes_just_what_the_dead_job_would_have(small, died_before_deleting):
    small(num_passes=3, resume=True, save_only_one=True)
    assert kept() == ["pass-00000", "pass-00002"]


@pytest.mark.parametrize(
    "flags",
    [
        {"init_model_path": "out/pass-00001", "resume": True, "num_passes": 4},
        {"init_model_path": "out/pass-00002", "start_pass": 3, "num_passes": 1},  # its state goes unchecked
    ],
)
def test_a_start_from_weights_spares_the_older(small, died_before_deleting, flags):
    small(**flags)
    assert kept() == ["pass-00000", "pass-00001", "pass-00002", "pass-00003"]


def test_the_initial_model_stays_though_it_was_resumed(small):
    small(num_passes=1)
    small(num_passes=3, resume=True, save_only_one=True, init_model_path=Path("out/pass-00000").absolute())
    assert kept() == ["pass-00000", "pass-00002"]
