"""Scoring and recommending on a GPU, against the CPU."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.command import COMMAND
from support.replayed import CONFIG, write_data

import paddle_lite as pl
from paddle_lite.nn.gpu.operations import Gpu
from paddle_lite.tables.devices import count_gpus

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_both(folder):
    return pl.load(folder, device=f"cuda:{count_gpus() - 1}"), pl.load(folder)


def test_predict(monkeypatch):
    write_data("data.csv", 100)
    pl.train(CONFIG, config_args="net=attending,cost=classes", train_data="data.csv", save_dir="model")
    (on_gpu, on_cpu), products, product = on_both("model"), [], Gpu.product
    monkeypatch.setattr(Gpu, "product", lambda *given: products.append(1) or product(*given))
    np.testing.assert_allclose(on_gpu.predict("data.csv"), on_cpu.predict("data.csv"), atol=1e-6)
    assert products
    record = {"user": "u1", "item": "i1", "site": "a", "x": 1, "y": 0, "z": 2, "text": "w1 w2"}
    np.testing.assert_allclose(on_gpu.predict_one(record), on_cpu.predict_one(record), atol=1e-6)


def test_recommend(gpu_in_subprocesses):
    pairs = np.random.default_rng(0).integers([20, 300], size=(1500, 2))
    np.savetxt("views.csv", pairs, "%d", ",", header="user,item", comments="")
    pl.train("recommender", train_data="views.csv", save_dir="model", num_passes=1)
    for asked, options in (([*range(21)], {"exclude": "views.csv"}), (pairs[:9, 1], {"similar": True})):
        found, expected = (model.recommend(asked, **options).to_pydict() for model in on_both("model"))
        assert found.pop("score") == pytest.approx(expected.pop("score"), abs=1e-5)
        assert found == expected

    Path("users.csv").write_text("user\n3\n")
    command = [COMMAND, "recommend", "--model=model", "--data=users.csv", "--top=3"]
    lines = subprocess.check_output([*command, "--use_gpu=1"], text=True).split()
    assert [line.split(",")[1] for line in lines] == pl.load("model").recommend([3], 3)["item"].to_pylist()
    for flags, refusal in (("--use_gpu --gpu_id=99", "there is no GPU 99"), ("--gpu_id=0", "give both")):
        assert refusal in subprocess.run([*command, *flags.split()], capture_output=True, text=True).stderr
