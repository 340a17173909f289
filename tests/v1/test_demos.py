"""Configs like v1's demos train through the command, with the flags that their scripts used."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command

OLD_FLAGS = ["--save_dir=out", "--use_gpu=0", "--trainer_count=1", "--test_all_data_in_one_period=1"]


def train(config, passes, *flags):
    return run_command("train", f"--config={config}.py", f"--num_passes={passes}", *OLD_FLAGS, *flags).stderr


def logged(pattern, log):
    return [float(number) for number in re.findall(rf"{pattern}=(\S+)", log)]


def saved(name, pass_id):
    return np.fromfile(f"out/pass-{pass_id:05}/{name}", np.float32, offset=16)


def test_introduction():
    train("introduction", 20)
    assert (saved("w", 19)[0], saved("b", 19)[0]) == pytest.approx((2, 0.3), abs=0.01)


@pytest.mark.parametrize("model", ["lr", "emb", "cnn", "lstm", "bidi-lstm", "db-lstm", "resnet-lstm"])
def test_quick_start(model):
    log = train("quick_start", 6, f"--config_args=model={model}")
    assert logged("Test .* classification_error_evaluator", log)[-1] < 0.05


def test_recommendation():
    titles = [[1, 2, 3], [4], [], [5, 1, 1, 2, 6, 0], [7, 7], [3]]
    Path("meta.bin").write_bytes(pickle.dumps({"titles": titles, "words": 8, "users": 6}, protocol=2))
    assert logged("Test .* cost", train("recommendation", 8))[-1] < 0.064  # a tenth of the variance


def test_sentiment():
    assert logged("Test .* classification_error_evaluator", train("sentiment", 6))[-1] < 0.05


@pytest.mark.parametrize("config", ["mnist", "image_classification"])
def test_small_vgg(config):
    with open("batches.meta", "wb") as file:
        np.savez(file, data_mean=np.full(3 * 20 * 20, 125.0))
    log = train(config, 4, "--saving_period=9")
    costs = logged("Pass=.* AvgCost", log)
    assert costs[-1] < costs[0] / 2
    assert np.isfinite(logged("Test .* cost", log)).tolist() == [True] * 4
    assert (saved("___conv_9__.w0", 3).size, saved("___fc_layer_0__.w0", 3).size) == (
        512 * 512 * 9,
        512 * 512,
    )
    assert (saved("___batch_norm_10__.w2", 3) > 0).all()


def test_sequence_tagging():
    log = train("sequence_tagging", 8)
    assert (logged("Test .* error", log)[-1], logged("Test .* f1", log)[-1]) == (0, 1)
    assert [saved(name, 7).size for name in ("moves", "___recurrent_layer_0__.w0")] == [7 * 5, 8 * 8]
    flags = "--job=test", "--config_args=is_predict=1", "--init_model_path=out", "--predict_output_dir=tags"
    train("sequence_tagging", 8, *flags)
    (written,) = Path("tags").iterdir()
    assert set(re.findall(r"\w+", written.read_text())) == set("01234")
