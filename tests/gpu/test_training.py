"""Whole jobs with --use_gpu, against the same jobs on the CPU."""

import shutil
import socket
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import singa
from support.cluster import assert_same_model, contents

from paddle_lite.errors import ResourceError
from paddle_lite.nn.gpu.operations import Gpu
from paddle_lite.run import train
from paddle_lite.tables.devices import count_gpus
from paddle_lite.training.loop import Trainer

CONFIG = Path(__file__).parent / "configs" / "models.py"
SMALL = Path(__file__).parents[1] / "training" / "configs" / "small.py"

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.list").write_text("12\n")
    Path("test.list").write_text("4\n")


def run(model, save_dir, **flags):
    """On the last GPU, so that work which is queued on the current one instead shows up."""
    flags |= {"gpu_id": count_gpus() - 1} if flags.get("use_gpu") else {}
    return train(CONFIG, config_args={"model": model}, save_dir=save_dir, **flags)


def assert_same_scores(found, expected):
    assert found.cost == pytest.approx(expected.cost, rel=1e-4)
    assert found.evaluators == pytest.approx(expected.evaluators)


@pytest.mark.parametrize("model", ["clicks", "images", "text", "rbm", "pairs"])
def test_a_model_trains_as_on_the_cpu(model):
    found, expected = run(model, "gpu", use_gpu=True), run(model, "cpu")
    assert_same_model(found.checkpoint, expected.checkpoint)
    assert_same_scores(found.train, expected.train)
    assert_same_scores(found.test, expected.test)
    assert_same_scores(run(model, "cpu", job="test", use_gpu=True).test, expected.test)


@pytest.mark.parametrize(("model", "flags"), [("clicks", {}), ("text", {"prev_batch_state": True})])
def test_resuming_in_mid_pass_on_either_device(model, flags, capsys):
    flags = flags | {"num_passes": 1, "saving_period_by_batches": 1}
    whole = {gpu: run(model, f"whole{gpu}", use_gpu=gpu, **flags).checkpoint for gpu in (0, 1)}
    for before, after in ((0, 1), (1, 0), (1, 1)):
        middle = min(Path(f"whole{before}").glob("pass-00000-*"))
        shutil.copytree(middle, Path(f"{before}{after}", middle.name))
        capsys.readouterr()
        resumed = run(model, f"{before}{after}", use_gpu=after, resume=True, **flags).checkpoint
        log = capsys.readouterr().err
        assert f"Loading parameters from {before}{after}" in log
        assert ("build['device']" in log) == (before != after)
        assert_same_model(resumed, whole[0])
    assert contents(resumed) == contents(whole[1])


def test_a_gpu_trainer_with_a_cpu_server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # for the job key
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    found = run("clicks", "gpu", use_gpu=True, local=False, start_pserver=True, port=port)
    assert_same_model(found.checkpoint, run("clicks", "cpu").checkpoint)


def test_a_singa_job_with_weight_decay_and_its_own_tests(capsys):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        singa.write_shard(name, random.integers(256, size=(8, 6, 6), dtype=np.uint8), np.arange(8) % 3)
    layers = singa.layer("leaky", "kReLU", "image", "relu_conf { negative_slope: 0.2 }")
    updater = "type: kAdaGrad delta: 0.01 weight_decay: 0.1 learning_rate { type: kFixed base_lr: 0.2 }"
    job = singa.write_job(
        layers + singa.classifier("leaky"), steps=3, updater=updater, top="test_freq: 1 test_steps: 1"
    )
    found, expected = (train(job, use_gpu=gpu, save_dir=f"out{gpu}") for gpu in (1, 0))
    assert_same_model(found.checkpoint, expected.checkpoint)
    assert capsys.readouterr().err.count("Test ") >= 4


def test_diagnostics_read_the_gpu(capsys):
    flags = {"show_parameter_stats_period": 3, "log_clipping": True, "log_error_clipping": True}
    largest = []
    for gpu in (0, 1):
        run("clicks", f"out{gpu}", use_gpu=gpu, num_passes=1, **flags)
        words = capsys.readouterr().err.replace(",", " ").split()
        largest.append([float(word.split("=")[1]) for word in words if "grad=" in word or "error=" in word])
    assert len(largest[0]) > 10
    np.testing.assert_allclose(*largest, rtol=1e-3)


@pytest.mark.parametrize(("job", "line"), [("checkgrad", "analytic_delta="), ("time", "Stat=FwdBwd")])
def test_trial_jobs(job, line, capsys):
    run("pairs", "out", use_gpu=True, job=job, test_period=1)
    log = capsys.readouterr().err
    assert line in log
    assert "***" not in log


def test_a_direct_step_uploads_no_input_and_waits_for_the_cost_an_output_and_a_sort(emulator, monkeypatch):
    step, upload, waits, uploads = Trainer._step, Gpu.upload, [], []

    def counted_step(trainer, share):
        assert not isinstance(share.lookups[0].bags.ids, np.ndarray)
        before = emulator.counts()
        step(trainer, share)
        waits.append((emulator.counts() - before).waits)

    monkeypatch.setattr(Trainer, "_step", counted_step)
    monkeypatch.setattr(Gpu, "upload", lambda gpu, array: uploads.append(type(array)) or upload(gpu, array))
    train(SMALL, config_args={"samples": 24}, num_passes=1, use_gpu=True, replay=False)
    assert waits == [3, 3, 3]
    assert np.ndarray not in uploads


def test_a_model_too_large_for_the_gpu(emulator):
    refusal = r"on cuda:0; parameter 'table' \(30000000 x 4\) takes"
    with emulator.free_memory(2**28), pytest.raises(ResourceError, match=refusal):
        train(SMALL, config_args={"rows": 30_000_000}, use_gpu=True)


def test_a_batch_too_large_for_the_gpu(emulator):
    settings = {"rows": 200, "width": 300, "batch_size": 15_000, "samples": 15_000, "optimizer": "adagrad"}
    refusal = r"cuda:0 is out of memory.*18,000,... bytes.*; use a smaller batch"
    with emulator.free_memory(2**24), pytest.raises(ResourceError, match=refusal):
        train(SMALL, config_args=settings, use_gpu=True)


def test_clipping_by_global_norm():
    rows = np.random.default_rng(0).integers(5, size=(36, 3))
    np.savetxt("data.csv", rows, "%d", ",", header="a,b,y", comments="")
    job = partial(train, SMALL.with_name("clipped.py"), config_args="norm=0.1", train_data="data.csv")
    found = job(save_dir="gpu", use_gpu=True, gpu_id=count_gpus() - 1)
    assert_same_model(found.checkpoint, job(save_dir="cpu").checkpoint)
