"""gradient_clipping_norm, against PyTorch's clip_grad_norm_."""

from pathlib import Path

import numpy as np
import pytest
from support.cluster import Cluster, assert_same_model, weights
from support.keys import key

import paddle_lite as pl

CONFIG = Path(__file__).parent / "configs" / "clipped.py"
ROWS = np.random.default_rng(0).integers(5, size=(36, 3))


def train(save_dir, **arguments):
    np.savetxt("data.csv", ROWS, "%d", ",", header="a,b,y", comments="")
    return pl.train(CONFIG, config_args=arguments, train_data="data.csv", save_dir=save_dir).checkpoint


@pytest.mark.parametrize("norm", [0.01, 0.1])
def test_matches_pytorch(norm):
    torch = pytest.importorskip("torch")
    shapes = {"items": ((5, 3), 0.5), "weights": ((3, 301), 0.01), "last": ((301, 301), 0.001)}
    w = {name: torch.full(*each, dtype=torch.float64, requires_grad=True) for name, each in shapes.items()}
    optimizer = torch.optim.SGD(w.values(), lr=1)
    for a, b, y in (batch.T for batch in torch.tensor(ROWS).split(12)):
        optimizer.zero_grad()
        prediction = 0.1 * (w["items"][a] * w["items"][b] @ w["weights"] @ w["last"]).sum(axis=1)
        (prediction - y).square().sum().backward()
        assert torch.nn.utils.clip_grad_norm_(w.values(), norm) > norm
        optimizer.step()
    ours, order = weights(train("out", norm=norm)), np.argsort([key("item", x) for x in range(5)])
    for name, expected in (w | {"items": w["items"][order]}).items():
        np.testing.assert_allclose(ours[name], expected.detach(), atol=2e-7, err_msg=name)


def test_a_small_gradient_is_left_alone():
    assert_same_model(train("clipped", norm=1e30, batch_size=36), train("plain", batch_size=36))


def test_servers_clip_by_the_norm_of_the_whole_step(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    expected = weights(train("alone", norm=0.1))
    flags = {"config": CONFIG, "train_data": "data.csv"}
    with Cluster() as cluster:
        servers = cluster.servers(2)
        cluster.train_each(2, servers, [flags | {"config_args": "norm=0.1,batch_size=6", "save_dir": "two"}])
        alone = {"config_args": "norm=0.1,algorithm=async_sgd", "save_dir": "async"}
        cluster.train_each(1, servers, [flags | alone])
    for folder in ("two", "async"):
        for name, ours in weights(Path(folder, "pass-00000")).items():
            np.testing.assert_allclose(ours, expected[name], atol=2e-7, err_msg=name)
