import numpy as np
import pytest
from support.networks import Model

from paddle_lite.data.batch import Batch
from paddle_lite.job import LayerInput
from paddle_lite.nn.network import Network

pytestmark = pytest.mark.usefixtures("each_device")


def normalising(channels, pixels, use_global_stats=True):
    model = Model()
    model.free("x", model.random.normal(3, 2, (5, channels * pixels)))
    model.weight("scale", 1, channels)
    model.weight("mean", 1, channels, static=True)
    model.weight("variance", 1, channels, values=model.random.uniform(1, 2, channels), static=True)
    settings = {"bias": model.weight("bias", 1, channels), "options": {"use_global_stats": use_global_stats}}
    settings["parameters"] = {"mean": "mean", "variance": "variance"}
    model.layer(
        "out", "batch_norm", channels * pixels, LayerInput("x", "scale"), activation="tanh", **settings
    )
    return model


def reference(w, moving=False):
    x = w["x"].reshape(5, w["scale"].size, -1)
    mean, variance = x.mean(axis=(0, 2))[:, None], x.var(axis=(0, 2))[:, None]
    if moving:
        mean, variance = w["mean"].T, w["variance"].T
    return np.tanh(w["scale"].T * (x - mean) / np.sqrt(variance + 1e-5) + w["bias"].T).reshape(5, -1)


@pytest.mark.parametrize(("channels", "pixels"), [(4, 1), (3, 4), (1, 5)])
def test_training_uses_the_batch(channels, pixels):
    model = normalising(channels, pixels)
    every_gradient = model.gradients
    model.gradients = lambda run: {
        name: gradient for name, gradient in every_gradient(run).items() if name not in ("mean", "variance")
    }
    model.check(reference)


@pytest.mark.parametrize("use_global_stats", [True, False])
def test_a_test_uses_the_moving_statistics_unless_told_not_to(use_global_stats):
    model = normalising(3, 4, use_global_stats)
    expected = reference(model.weights, moving=use_global_stats)
    np.testing.assert_allclose(model.run(training=False).values("out"), expected, atol=2e-6)


def test_each_trainer_gives_its_share_of_the_way_to_the_batch_statistics():
    model = normalising(3, 4)
    w, network = model.weights, Network(model.job(), model.types, threads=1, seed=1, trainers=4)
    _, gradients = network.forward(
        Batch(model.slots, 5), w, [w["x"].copy()], training=True, step=1
    ).backward()
    x = w["x"].reshape(5, 3, 4).astype(np.float64)
    np.testing.assert_allclose(4 * gradients["mean"], w["mean"] - x.mean(axis=(0, 2)), rtol=1e-5)
    np.testing.assert_allclose(4 * gradients["variance"], w["variance"] - x.var(axis=(0, 2)), rtol=1e-5)
