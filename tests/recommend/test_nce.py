"""nce_layer, against v1's formula with PyTorch's gradients."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.cluster import Cluster, assert_same_model, weights

import paddle_lite as pl
from paddle_lite.config.load import load_config
from paddle_lite.data.negatives import Negatives
from paddle_lite.data.sources import open_source
from paddle_lite.errors import PaddleLiteError

CONFIG = Path(__file__).parent / "configs" / "classes.py"
NOISE = "0.5:0.1:0.1:0.1:0.15:0.05"


def train(folder, arguments, samples=12, **flags):
    Path("train.list").write_text(f"{samples}\n")
    return pl.train(CONFIG, config_args=arguments, save_dir=folder, **{"num_passes": 1} | flags)


def batches_of(arguments):
    job = load_config(str(CONFIG), arguments).job
    reader = open_source(job.train_data, job, training=True, seed=1)
    reader.negatives = Negatives(job, None)
    return list(reader.batches(0))


@pytest.mark.parametrize("label", ["single", "several", "sequence"])
@pytest.mark.parametrize("extra", [{}, {"noise": NOISE, "exp": "1"}])
def test_a_step_follows_the_gradient_of_v1s_cost(label, extra):
    torch = pytest.importorskip("torch")
    arguments = {"label": label} | extra
    start, result = train("start", arguments | {"rate": 1e-20}), train("out", arguments)
    before = {
        x: torch.tensor(w, dtype=torch.float64, requires_grad=True)
        for x, w in weights(start.checkpoint).items()
    }
    (batch,) = batches_of(arguments)
    x, y, weight = (
        torch.tensor(batch.slots[name].values, dtype=torch.float64) for name in ("x", "y", "weight")
    )
    scores = x @ before["_cost.w0"].T + y @ before["_cost.w1"].T + before["_cost.wbias"].T
    o = torch.exp(scores) if extra else torch.sigmoid(scores)
    b = 3 * torch.tensor(list(map(float, NOISE.split(":"))) if extra else [1 / 6] * 6)
    bags, labels, total = batch.slots["label@cost"], [], 0
    for row, (first, end) in enumerate(pairwise(bags.offsets)):
        true, noise = bags.ids[first : end - 3].tolist(), bags.ids[end - 3 : end].tolist()
        total -= weight[row, 0] * (
            torch.log(o[row] / (o[row] + b))[true].sum() + torch.log(b / (o[row] + b))[noise].sum()
        )
        labels += true
    total.backward()
    assert labels == batch.slots["label"].ids.tolist()
    assert result.train.cost == pytest.approx(total.item() / 12, rel=1e-5)
    for name, after in weights(result.checkpoint).items():
        np.testing.assert_allclose(after, (before[name] - 0.1 * before[name].grad).detach(), atol=2e-6)


def test_noise_has_the_chances_that_it_is_given():
    Path("train.list").write_text("4000\n")
    noise = [x.slots["label@cost"].ids.reshape(-1, 4)[:, 1:] for x in batches_of({"noise": NOISE})]
    shares = np.bincount(np.concatenate(noise).ravel()) / 12000
    np.testing.assert_allclose(shares, list(map(float, NOISE.split(":"))), atol=0.015)


def test_the_trained_model_scores_every_class_from_tables():
    result = train("out", {}, samples=600, num_passes=3)
    scores = pl.load(result.checkpoint).predict({"x": np.eye(6), "y": np.zeros((6, 2))})
    np.testing.assert_allclose(scores.sum(axis=1), 1, rtol=1e-5)
    assert scores.diagonal().min() > 0.6
    assert (
        '"tables": [\n  "_cost.w0",\n  "_cost.w1",\n  "_cost.wbias"'
        in Path(result.checkpoint, "manifest.json").read_text()
    )


def test_three_trainers_equal_one():
    local = train("local", {"label": "several"}, samples=50)
    job = {"config": CONFIG, "config_args": "label=several,batch_size=4", "save_dir": "out", "num_passes": 1}
    with Cluster() as cluster:
        cluster.train_each(3, cluster.servers(1), [job])
    assert_same_model("out/pass-00000", local.checkpoint)


@pytest.mark.cuda
def test_a_gpu_trains_as_the_cpu_does():
    arguments = {"label": "several", "noise": NOISE}
    assert_same_model(train("gpu", arguments, use_gpu=True).checkpoint, train("cpu", arguments).checkpoint)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classes=4", r"the label \d is outside its 4 classes"),
        ("noise=0.5:0.5", "a chance for each of 6 classes"),
        ("noise=1:1:1:1:1:1", "add up to 6"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(PaddleLiteError, match=message):
        train("out", arguments)
