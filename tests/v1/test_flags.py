"""v1's rarer jobs and flags, and sequence models across a resume and on servers."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.cluster import Cluster, assert_same_model, contents, weights

from paddle_lite.checkpoint.save import save_checkpoint
from paddle_lite.errors import ConfigError
from paddle_lite.nn.cpu import Cpu
from paddle_lite.run import train


def low_level(**flags):
    return train("low_level.py", **{"save_dir": "out", "num_passes": 1, "trainer_count": 1} | flags)


def test_checkgrad_passes_right_gradients_and_marks_wrong_ones(capsys, monkeypatch):
    def verdicts():
        low_level(job="checkgrad", checkgrad_eps=1e-3)
        found = re.findall(r"\] (\S+) +step=.*analytic_delta=.*diff=\S+( \*\*\*)?", capsys.readouterr().err)
        return {name: bool(stars) for name, stars in found}

    trained = "_embedded.w0 _windows.w0 _gru.w0 _gru.wbias _lstm.w0 _lstm.wbias _features.w0 _features.wbias"
    assert verdicts() == dict.fromkeys([*trained.split(), "_output.w0", "_output.wbias"], False)
    right = Cpu.recur_backward
    monkeypatch.setattr(Cpu, "recur_backward", lambda *given: (right(*given)[0], 1.1 * right(*given)[1]))
    assert [name for name, wrong in verdicts().items() if wrong] == ["_gru.wbias", "_lstm.wbias"]
    assert not Path("out").exists()


@pytest.mark.parametrize("feed_data", [False, True])
def test_time_reports_its_steps(capsys, feed_data):
    low_level(job="time", test_period=7, feed_data=feed_data)
    log = capsys.readouterr().err
    assert re.search(r"Stat=FwdBwd +total=.* count=7\n", log)
    assert not Path("out").exists()


def test_the_averaged_model_is_scored_without_changing_the_run(capsys):
    low_level(log_period=2, save_dir="plain")
    low_level(log_period=2, average_test_period=4)
    events = re.findall(r"Averaged parameter: samples=32 cost=\d|Batch=\d+ samples", capsys.readouterr().err)
    assert [events[i + 1] for i, event in enumerate(events) if "Averaged" in event] == [
        "Batch=4 samples",
        "Batch=8 samples",
    ]
    assert contents("out/pass-00000") == contents("plain/pass-00000")
    with pytest.raises(ConfigError, match="multiple of --log_period=3"):
        low_level(log_period=3, average_test_period=4)
    with pytest.raises(ConfigError, match="needs an averaged model"):
        train("introduction.py", average_test_period=100)


@pytest.mark.parametrize(("threshold", "acts"), [(1e-4, True), (1e4, False)])
def test_clipping_is_logged_when_it_acts(capsys, threshold, acts):
    train("quick_start.py", config_args={"model": "emb", "clip": threshold}, num_passes=1, log_clipping=True)
    train("sentiment.py", config_args={"error_clip": threshold}, num_passes=1, log_error_clipping=True)
    clipped = set(re.findall(r"(\w+=\S+) need clipping, max", capsys.readouterr().err))
    expected = {
        f"parameter=___{name}" for name in ("embedding_0__.w0", "fc_layer_0__.w0", "fc_layer_0__.wbias")
    }
    expected |= {f"layer=__lstmemory_{level}__" for level in range(3)}
    assert clipped == (expected if acts else set())


def test_feat_file_gets_what_is_predicted():
    train("quick_start.py", config_args="model=cnn", num_passes=1, save_dir="output/model")
    for _ in range(2):
        flags = {"job": "test", "feat_file": "features", "predict_output_dir": "."}
        train("quick_start.py", config_args="model=cnn,is_predict=1", **flags)
    predicted = np.array(Path("rank-00000").read_text().replace(";", " ").split(), float).reshape(64, 3)
    np.testing.assert_allclose(np.fromfile("features", "<f4").reshape(2, 64, 3), [predicted] * 2, rtol=1e-5)


def test_carried_state_and_moving_statistics_resume_exactly():
    flags = {"prev_batch_state": True, "saving_period_by_batches": 4, "num_passes": 2}
    carrying = low_level(**flags)
    whole = contents("out/pass-00001")
    for later in sorted(Path("out").glob("pass-*"), key=lambda path: path.stat().st_mtime_ns)[1:]:
        later.rename(later.name)
    assert len(list(Path("out").glob("pass-00000-*"))) == 1
    low_level(resume=True, **flags)
    assert contents("out/pass-00001") == whole
    assert low_level(job="test", num_passes=None, prev_batch_state=True).test == carrying.test
    assert low_level(job="test", num_passes=None).test != carrying.test


def test_carried_state_that_was_saved_as_a_third_evaluation_resumes_exactly(monkeypatch):
    def save_as_in_0_1_0(path, store, setup, position, evaluations, copies, recurrent, **_):
        evaluations = [*evaluations, recurrent] if recurrent else evaluations
        save_checkpoint(path, store, setup, position, evaluations, copies)

    monkeypatch.setattr("paddle_lite.training.saver.save_checkpoint", save_as_in_0_1_0)
    flags = {"prev_batch_state": True, "saving_period_by_batches": 4}
    low_level(**flags)
    whole = contents("out/pass-00000")
    for later in sorted(Path("out").glob("pass-*"), key=lambda path: path.stat().st_mtime_ns)[1:]:
        later.rename(later.name)
    assert Path("out/pass-00000-001/state/evaluation-2-0.npy").exists()
    low_level(resume=True, **flags)
    assert contents("out/pass-00000") == whole


def test_moving_statistics_follow_the_batches_locally_and_on_servers():
    """With one batch a pass, the first mean is a fifth of the batch's. Two trainers' halves average to it."""
    low_level(config_args="batch_size=160")
    with Cluster() as cluster:
        job = {"config": "low_level.py", "num_passes": 1}
        jobs = [
            job | {"config_args": "batch_size=80", "save_dir": "normalised"},
            job | {"config_args": "batch_size=8,normalised=0", "save_dir": "remote"},
        ]
        cluster.train_each(2, cluster.servers(2), jobs)
    local, remote = (weights(f"{folder}/pass-00000")["_features.w1"] for folder in ("out", "normalised"))
    assert np.abs(local).max() > 1e-3
    np.testing.assert_allclose(remote, local, atol=1e-7)

    low_level(config_args="normalised=0", save_dir="local")
    assert_same_model("remote/pass-00000", "local/pass-00000")


def test_moving_statistics_decay_by_the_fraction():
    Path("steady.py").write_text(
        "from paddle_lite.config import *\n"
        "define_py_data_sources2(['160'], None, 'made_up_data', 'line')\n"
        "settings(160, learning_method=AdamOptimizer(), regularization=L2Regularization(1))\n"
        "outputs(mse_cost(batch_norm_layer(data_layer('x', 1), name='n'), data_layer('y', 1)))\n"
    )
    saved, x = (
        weights(train("steady.py", num_passes=3, save_dir="out").checkpoint),
        np.random.default_rng(160).random(160),
    )
    expected = (1 - 0.9**3) * np.array([x.mean(), x.var()])
    np.testing.assert_allclose([saved["_n.w1"].item(), saved["_n.w2"].item()], expected, rtol=1e-5)
