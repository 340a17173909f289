"""Logs, checkpoints, stacking, resuming and clusters."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from support.saved_runs import files
from support.singa import checkpoint_bytes, classifier, dense, layer, params, rbm, step_file, write_job

import paddle_lite as pl
from paddle_lite.errors import PaddleLiteError
from paddle_lite.training.step import Step

MOMENTUM = """type: kSGD momentum: 0.9 weight_decay: 0.01
    learning_rate { type: kExponential exponential_conf { change_freq: 3 } }"""
PERSISTENT = "alg: kCD cd_conf { cd_k: 2 persistent: true }"


def assert_same(first, second, tolerance=0):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance, err_msg=name)


def test_replayed_steps_give_the_same_lines_and_files(capsys, monkeypatch):
    direct, take = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *given: (direct.append(given[2].step), take(*given))[1])
    top = "disp_freq: 7 disp_after: 3 test_freq: 11 test_steps: 2 checkpoint_freq: 17 checkpoint_after: 5"
    found = []
    for replay in (True, False):
        assert not direct
        shutil.rmtree("work", ignore_errors=True)
        pl.train(write_job(classifier(), steps=60, updater=MOMENTUM, top=top), replay=replay)
        saved = {name: each for name, each in files("work").items() if not re.search("json|evalu", name)}
        found.append((re.findall(r"\] (\w+ step-.*)", capsys.readouterr().err), saved))
    assert len(direct) == 60
    assert len(found[0][0]) > 12
    assert found[0] == found[1]


@pytest.mark.parametrize("valid", ["valid", "validate"])
def test_log_lines_and_what_they_score(data, capsys, valid):
    top = f"disp_freq: 2 test_freq: 2 test_steps: 2 {valid}_freq: 9 {valid}_steps: 1 {valid}_after: 2"
    frozen = "type: kSGD learning_rate { type: kFixed base_lr: 0 }"
    job = Path(write_job(classifier(), updater=frozen, top=top))
    phase = "kValidation" if valid == "valid" else "kVal"
    job.write_text(job.read_text().replace("exclude: kTest", f"exclude: kTest exclude: {phase}"))
    pl.train(job)
    lines = re.findall(
        r"\] (\w+) step-(\d+), loss : (\d\.\d{6}), accuracy : \d\.\d{6}\n", capsys.readouterr().err
    )
    weights = step_file(4)

    def loss(part, start, stop):
        images, labels = (each[np.arange(start, stop) % len(each)] for each in data[part])
        scores = images.reshape(-1, 36) @ weights["w"].T + weights["b"]
        losses = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(labels)), labels]
        return pytest.approx(losses.mean(), abs=1e-5)

    assert [(kind, int(step), float(value)) for kind, step, value in lines] == [
        ("Test", 0, loss("test", 0, 10)),
        ("Train", 0, loss("train", 0, 8)),
        ("Validation", 2, loss("test", 0, 5)),
        ("Test", 2, loss("test", 10, 20)),
        ("Train", 2, loss("train", 8, 24)),
    ]


def test_each_phase_has_its_own_net():
    layers = (
        layer("squashed", "kSigmoid", "image", "exclude: kTest")
        + layer("squashed", "kReLU", "image", "exclude: kTrain")
        + classifier("squashed")
        + layer("far", "kEuclideanLoss", "squashed image", "exclude: kTrain")
    )
    trained = pl.train(write_job(layers, top="test_steps: 2"))
    assert (len(trained.train.evaluators), len(trained.test.evaluators)) == (2, 3)
    assert pl.train("job.conf", job="test").test == trained.test


def test_rbms_stack_into_an_autoencoder():
    pl.train(write_job(rbm("image", 1, 7), alg="alg: kCD", workspace="rbm0", updater=MOMENTUM))
    below = dense("fc1", "image", 7, params("w1", "rb12", init="")) + layer("sigmoid1", "kSigmoid", "fc1")
    top = 'checkpoint_path: "rbm0/checkpoint/step4-worker0.bin"'
    layers = below + rbm("sigmoid1", 2, 3, "gaussian: true")
    pl.train(write_job(layers, alg="alg: kCD", workspace="rbm1", top=top, updater=MOMENTUM))
    first, second = step_file(4, "rbm0"), step_file(4, "rbm1")
    np.testing.assert_array_equal(second["w1"], first["w1"])  # frozen, and safe from weight decay

    top += ' checkpoint_path: "rbm1/checkpoint/step4-worker0" checkpoint_freq: 9'
    layers = (
        below
        + dense("code", "sigmoid1", 3, params("w2", "rb22", init=""))
        + dense("fc3", "code", 7, 'param { share_from: "w2" } param { name: "rb21" }', "transpose: true")
        + dense("fc4", "fc3", 36, 'param { share_from: "w1" } param { name: "rb11" }', "transpose: true")
        + layer("loss", "kEuclideanLoss", "fc4 image")
    )
    pl.train(write_job(layers, top=top))
    assert_same(step_file(0), first | second)


def test_both_versions_spell_the_same_rbm():
    pl.train(write_job(rbm("image", 1, 7), alg="alg: kCD", workspace="august"))
    conf = "rbm_conf { hdim: 7 }"
    layers = layer("visible", "kRBMVis", "image hidden", f"{conf} {params('w1', 'rb11')}")
    layers += layer("hidden", "kRBMHid", "visible", f'{conf} param {{ share_from: "w1" }} {params("rb12")}')
    pl.train(write_job(layers, alg="alg: kCD"))
    assert_same(step_file(4), step_file(4, "august"))


@pytest.mark.parametrize(
    ("layers", "alg"),
    [(layer("drop", "kDropout", "image") + classifier("drop"), "alg: kBP"), (rbm("image", 1, 7), PERSISTENT)],
    ids=["dropout", "persistent chains"],
)
def test_resuming_is_exact(capsys, layers, alg):
    parser = ("kRGBImage", "rgbimage_conf { scale: 0.004 cropsize: 4 mirror: true }")
    job = {
        "alg": alg,
        "updater": MOMENTUM,
        "top": "checkpoint_freq: 3",
        "skip": "random_skip: 9",
        "parser": parser,
    }
    pl.train(write_job(layers, steps=8, workspace="whole", **job))
    pl.train(write_job(layers, steps=5, **job))
    shutil.rmtree("work/pass-00000")  # as after a crash
    pl.train("job.conf", resume=True)
    pl.train(write_job(layers, steps=8, **job), resume=True)  # a finished run gets more steps
    assert_same(step_file(8), step_file(8, "whole"))
    assert "data differs" not in capsys.readouterr().err
    pl.train("job.conf", resume=True)
    assert "Nothing is left" in capsys.readouterr().err


def test_resumes_a_run_that_singa_began():
    updater = MOMENTUM.replace("0.9", "0")
    pl.train(write_job(classifier(), steps=6, updater=updater, top="checkpoint_freq: 3", workspace="whole"))
    Path("work/checkpoint").mkdir(parents=True)
    Path("work/checkpoint/step3-worker0").write_bytes(checkpoint_bytes(step_file(3, "whole"), 3))
    pl.train(write_job(classifier(), steps=6, updater=updater), resume=True)
    assert_same(step_file(6), step_file(6, "whole"))


def test_an_older_runs_files_are_kept():
    Path("work/checkpoint").mkdir(parents=True)
    older = checkpoint_bytes({"b": [1, 2, 3]})
    Path("work/checkpoint/step4-worker0.bin").write_bytes(older)
    pl.train(write_job(classifier(), top='checkpoint_path: "work/checkpoint/step4-worker0.bin"'))
    assert [path.read_bytes() for path in Path("work").glob("replaced*/checkpoint/step4*")] == [older]


def test_a_rerun_that_fails_leaves_the_step_files_alone():
    pl.train(write_job(classifier(), top="checkpoint_freq: 9"))
    before = files("work/checkpoint")
    diverging = "type: kSGD weight_decay: 1 learning_rate { type: kFixed base_lr: 1e30 }"
    with pytest.raises(PaddleLiteError, match="the cost became"):
        pl.train(write_job(classifier(), top="checkpoint_freq: 9", updater=diverging), seed=2)
    assert files("work/checkpoint") == before
    pl.train(write_job(classifier(), top="checkpoint_freq: 9"), seed=2)
    assert files("work/replaced-001/checkpoint") == before
    assert files("work/checkpoint").keys() == before.keys()


def test_a_new_run_starts_its_schedule_again():
    """Plain SGD has no state, so keeping it must change nothing."""
    job = {"updater": MOMENTUM.replace("0.9", "0"), "top": "checkpoint_freq: 2"}
    pl.train(write_job(classifier(), workspace="first", **job))
    pl.train(write_job(classifier(), workspace="reset", **job), init_model_path="first", reset_optimizer=True)
    pl.train(write_job(classifier(), **job), init_model_path="first")
    assert_same(step_file(4), step_file(4, "reset"))
    shutil.rmtree("work/pass-00000")
    pl.train("job.conf", resume=True)
    assert_same(step_file(4), step_file(4, "reset"))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (checkpoint_bytes({"w": np.zeros((36, 3))}), "36 x 3 .* 3 x 36"),
        (checkpoint_bytes({"b": [1, 2, 3]}), "'w' has no initial values"),
        (checkpoint_bytes({"b": [1, 2, np.nan]}), "not finite"),
        (checkpoint_bytes({"b": [1, 2, 3]})[:-1], "not a whole SINGA checkpoint"),
        (b'"\x01w*\x0c\x08\xff\xff\xff\xff\x07\x08\xff\xff\xff\xff\x07', "claims the shape"),
        (None, "first run the job"),
    ],
    ids=range(6),
)
def test_bad_checkpoints(saved, message):
    if saved:
        Path("saved.bin").write_bytes(saved)
    layers = dense("scores", "image", 3, params("w", "b", init="")) + layer(
        "loss", "kSoftmaxLoss", "scores label"
    )
    with pytest.raises(PaddleLiteError, match=message):
        pl.train(write_job(layers, top='checkpoint_path: "saved.bin"'))


def test_synchronous_trainers_average_as_one_big_batch():
    job = {"alg": PERSISTENT, "top": "disp_freq: 2 test_freq: 2 test_steps: 1", "updater": MOMENTUM}
    pl.train(write_job(rbm("image", 1, 7), workspace="one", batch=9, cluster="nworkers_per_group: 2", **job))
    write_job(rbm("image", 1, 7), batch=4, cluster="nservers_per_group: 2", **job)
    log = run_command("launch", "--config=job.conf", "--trainers=2").stderr
    assert "2 trainer(s) and 2 server(s)" in log
    assert_same(step_file(4), step_file(4, "one"), 1e-5)


def test_worker_groups_are_asynchronous_trainers():
    updater = "type: kAdaGrad weight_decay: 0.1 learning_rate { type: kFixed }"
    write_job(classifier(), cluster="nworker_groups: 2", updater=updater, top="checkpoint_freq: 2")
    log = run_command("launch", "--config=job.conf").stderr
    assert "2 trainer(s) and 1 server(s); updates are asynchronous" in log
    assert "Batch=4 samples=64" in log
    assert (step_file(4)["w"] != step_file(0)["w"]).all()
