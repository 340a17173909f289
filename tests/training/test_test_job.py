import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import as_flags, read_until, started

from paddle_lite.errors import CheckpointError, TrainingError
from paddle_lite.training.jobs import test as testing


def passes_in(log):
    return [int(number) for number in re.findall(r"\]  Pass=(\d+) samples=50 AvgCost=\S+ Eval: ", log)]


@pytest.mark.parametrize(
    "arguments", [{}, {"average": 1, "dropout": 0.3}, {"dtype": "float16", "average": 1}]
)
def test_a_saved_model_scores_as_it_did_in_training(small, contents, arguments):
    trained = small(config_args=arguments)
    before = contents("out")
    tested = small(job="test", config_args=arguments)
    assert tested.checkpoint == trained.checkpoint
    assert tested.test.cost == pytest.approx(trained.test.cost, rel=1e-6)
    assert contents("out") == before


def test_the_three_ways_to_choose_models(small, capsys):
    small(num_passes=4)
    Path("models").write_bytes(b"\xef\xbb\xbfout/pass-00003\r\n\r\nout/pass-00001")
    for flags, passes, last in [
        ({"model_list": "models"}, [0, 1], 1),
        ({"init_model_path": "out/pass-00002"}, [0], 2),
        ({"test_pass": 1, "num_passes": 3}, [1, 2], 2),
        ({"test_pass": 1}, [1, 2, 3], 3),
        ({"test_pass": 0, "saving_period": 2}, [0, 2, 3], 3),
    ]:
        assert small(job="test", **flags).checkpoint == Path(f"out/pass-{last:05}")
        assert passes_in(capsys.readouterr().err) == passes


def test_a_missing_pass_is_named(small):
    small()
    shutil.rmtree("out/pass-00001")
    for flags, missing in [
        ({"test_pass": 0}, 1),
        ({"test_pass": 7}, 7),
        ({"test_pass": 2, "num_passes": 4}, 3),
    ]:
        with pytest.raises(CheckpointError, match=f"no checkpoint at out/pass-{missing:05}"):
            small(job="test", **flags)


def test_waiting_ends_when_the_run_finishes(small, small_config):
    flags = as_flags(
        config=small_config, save_dir="out", job="test", test_pass=0, test_wait=1, num_passes=500
    )
    with started("train", *flags) as tester:
        read_until(tester, "Waiting for parameters of pass 0")
        small()
        assert passes_in(tester.stderr.read()) == [0, 1, 2]
        assert tester.wait() == 0


def test_waiting_ends_when_the_run_dies_or_never_begins(small, small_config):
    with pytest.raises(TrainingError, match="no training run began in out"):
        small(job="test", test_wait=1, start_timeout=0)
    flags = as_flags(config=small_config, save_dir="out", config_args={"samples": 100_000}, log_period=1)
    with started("train", *flags) as trainer:
        read_until(trainer, " Batch=1 ")
        with started("train", *flags, "--job=test", "--test_wait=1") as tester:
            read_until(tester, "Waiting for parameters of pass 0")
            trainer.kill()
            assert "stopped before it saved pass 0" in tester.stderr.read()
            assert tester.wait() == 1


@pytest.mark.parametrize("strategy", ["fail", "zero"])
def test_waiting_passes_over_a_checkpoint_deleted_under_it(small, monkeypatch, capsys, strategy):
    small()
    load_weights = testing.load_weights

    def load_too_late(checkpoint, *arguments):
        if checkpoint.name == "pass-00001":
            shutil.rmtree(checkpoint)
        load_weights(checkpoint, *arguments)

    monkeypatch.setattr(testing, "load_weights", load_too_late)
    small(job="test", test_wait=1, load_missing_parameter_strategy=strategy)
    assert passes_in(capsys.readouterr().err) == [0, 2]


def test_predictions_equal_the_saved_weights_applied_by_hand(small):
    checkpoint = small().checkpoint
    Path("data").write_text("".join(f"{row % 2} {row}:2\n" for row in range(20)))
    result = small(job="test", test_data="data", config_args={"predict": 1}, predict_output_dir="predictions")
    table, bias, top, top_bias = (
        np.fromfile(checkpoint / name, "<f4", offset=16)
        for name in ("table", "_hidden.wbias", "_prediction.w0", "_prediction.wbias")
    )
    odds = np.exp(np.tanh(2 * table.reshape(-1, 4)[:20] + bias) @ top.reshape(4, 2) + top_bias)
    lines = Path("predictions/rank-00000").read_text().splitlines()
    written = np.array([re.fullmatch(r"(\d);(\S+) (\S+);", line).groups() for line in lines], float)
    assert np.array_equal(written[:, 0], odds.argmax(axis=1))
    np.testing.assert_allclose(written[:, 1:], odds / odds.sum(axis=1, keepdims=True), rtol=1e-4)
    assert result.test.cost == 0
