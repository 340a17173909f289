"""Whole jobs, against SINGA's formulas in float64."""

import numpy as np
import pytest
from support.singa import GAUSSIAN, classifier, dense, layer, params, step_file, write_job

import paddle_lite as pl

EVERY_STEP = "checkpoint_freq: 100"  # saves step 0


def batch(part, step, size=8):
    rows = np.arange(step * size, (step + 1) * size) % len(part[1])
    return part[0][rows], part[1][rows]


def softmax_gradients(weights, images, labels):
    x = images.reshape(len(images), -1)
    p = np.exp(x @ weights["w"].T + weights["b"])
    d = (p / p.sum(axis=1, keepdims=True) - np.eye(3)[labels]) / len(x)
    return {"w": d.T @ x, "b": d.sum(axis=0)}


def step_of(kind, h, g, rate):
    """The new state, and the move."""
    if kind == "kSGD":
        return 0.8 * h - rate * g, 0.8 * h - rate * g
    if kind == "kNesterov":
        return 0.8 * h + rate * g, -(1.8 * (0.8 * h + rate * g) - 0.8 * h)
    return h + g * g, -rate * g / np.sqrt(h + g * g + 0.01)


SCHEDULES = {
    "kFixed": lambda s: 0.2,
    "kStep step_conf { gamma: 0.5 change_freq: 2 }": lambda s: 0.2 * 0.5 ** (s // 2),
    "kLinear linear_conf { change_freq: 2 final_lr: 0.3 }": lambda s: (1 - s / 2) * 0.2 + s / 2 * 0.3,
    "kExponential exponential_conf { change_freq: 2 }": lambda s: 0.2 / 2 ** (s / 2),
    "kInverse inverse_conf { gamma: 0.5 pow: 0.75 }": lambda s: 0.2 * (1 + 0.5 * s) ** -0.75,
    "kInverseT inverset_conf { final_lr: 3 }": lambda s: 0.2 / (1 + s / 3),
    "kFixedStep fixedstep_conf { step: 1 step: 3 step_lr: 0.3 step_lr: 0.05 }": lambda s: (
        0.3 if s < 3 else 0.05
    ),
}


@pytest.mark.parametrize(
    ("kind", "schedule"),
    [*(("kSGD", each) for each in SCHEDULES), ("kNesterov", "kFixed"), ("kAdaGrad", "kFixed")],
)
def test_updaters_and_schedules(data, kind, schedule):
    updater = f"type: {kind} momentum: 0.8 delta: 0.01 weight_decay: 0.1"
    updater += f" learning_rate {{ type: {schedule} base_lr: 0.2 }}"
    layers = classifier().replace('name: "b"', 'name: "b" lr_scale: 2 wd_scale: 0.5')
    pl.train(write_job(layers, steps=5, updater=updater, top=EVERY_STEP))
    weights, states = step_file(0), {"w": 0, "b": 0}
    for step in range(5):
        gradients = softmax_gradients(weights, *batch(data["train"], step))
        for name, rate_scale, decay in (("w", 1, 0.1), ("b", 2, 0.05)):
            g, rate = gradients[name] + decay * weights[name], SCHEDULES[schedule](step) * rate_scale
            states[name], move = step_of(kind, states[name], g, rate)
            weights[name] = weights[name] + move
    for name, values in step_file(5).items():
        np.testing.assert_allclose(values, weights[name], atol=1e-5, strict=False)


@pytest.mark.parametrize("kind", ["kSGD", "kAdaGrad"])
def test_a_tied_autoencoder_averages_its_two_gradients(data, kind):
    layers = (
        dense("out", "squashed", 36, f'param {{ share_from: "w" }} {params("c")}', "transpose: true")
        + dense("code", "image", 4, params("w", "b"))
        + layer("squashed", "kSigmoid", "code")
        + layer("loss", "kEuclideanLoss", "out image")
    )
    updater = f"type: {kind} delta: 0.01 weight_decay: 0.1 learning_rate {{ type: kFixed base_lr: 0.2 }}"
    result = pl.train(write_job(layers, steps=1, updater=updater, top=EVERY_STEP))
    start, x = step_file(0), batch(data["train"], 0)[0].reshape(8, 36)

    def loss(encoder, decoder):
        return (((1 / (1 + np.exp(-x @ encoder.T - start["b"]))) @ decoder + start["c"] - x) ** 2).sum() / 8

    w, gradient = start["w"].astype(float), np.zeros((4, 36))
    for index in np.ndindex(4, 36):
        nudge = np.zeros((4, 36))
        nudge[index] = 1e-6
        gradient[index] = (loss(w + nudge, w + nudge) - loss(w - nudge, w - nudge)) / 2e-6
    assert result.train.evaluators["loss"] == pytest.approx(loss(w, w), rel=1e-5)
    np.testing.assert_allclose(
        step_file(1)["w"], w + step_of(kind, 0, gradient / 2 + 0.1 * w, 0.2)[1], atol=1e-5
    )
    assert set(start) == {"w", "b", "c"}


def test_image_layers_match_torch(data):
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    layers = (
        layer(
            "conv",
            "kConvolution",
            "image",
            f"convolution_conf {{ num_filters: 4 kernel: 3 pad: 2 }} {params('f', 'c')}",
        )
        + layer(
            "max", "kPooling", "conv", "pooling_conf { kernel: 3 stride: 2 }"
        )  # 8 → 3, where ceil gives 4
        + layer("leaky", "kReLU", "max", "relu_conf { negative_slope: 0.2 }")
        + layer("lrn", "kLRN", "leaky", "lrn_conf { local_size: 3 alpha: 0.5 knorm: 2 }")
        + layer("mean", "kCPooling", "lrn", "pooling_conf { pool: AVG kernel: 2 pad: 1 }")
        + layer("own", "kTanh", "mean", "tanh_conf { outer_scale: 2 inner_scale: 0.5 }")
        + layer("fixed", "kTanh", "own")
        + layer("relu", "kReLU", "fixed")
        + classifier("relu", "scale: 3 topk: 2")
        + dense("side", "fixed", 1, params("s"), "bias_term: false")  # a second reader of one layer
        + layer("side loss", "kEuclideanLoss", "side label")
    )
    result = pl.train(write_job(layers, steps=1, top=EVERY_STEP))
    w = {
        name: torch.tensor(values, dtype=torch.float64, requires_grad=True)
        for name, values in step_file(0).items()
    }
    images, labels = map(torch.tensor, batch(data["train"], 0))
    x = f.leaky_relu(f.max_pool2d(f.conv2d(images, w["f"].reshape(4, 1, 3, 3), w["c"], padding=2), 3, 2), 0.2)
    x = f.avg_pool2d(f.local_response_norm(x, 3, 0.5, 0.75, 2), 2, 1, 1)
    x = 1.7159047 * torch.tanh(2 / 3 * 2 * torch.tanh(0.5 * x)).flatten(1)
    scores = f.linear(x.relu(), w["w"], w["b"])
    loss = 3 * f.cross_entropy(scores, labels)
    (loss + ((x @ w["s"][0] - labels) ** 2).mean()).backward()
    for name, values in step_file(1).items():
        np.testing.assert_allclose(values, (w[name] - 0.1 * w[name].grad).detach(), atol=2e-5, err_msg=name)
    evaluators = result.train.evaluators
    assert evaluators["accuracy"] == (scores.argmin(1) != labels).double().mean()
    assert evaluators["loss loss"] == pytest.approx(loss.item(), rel=1e-5)  # the side loss came first


def test_dropout_is_the_identity_in_tests():
    frozen, top = "type: kSGD learning_rate { type: kFixed base_lr: 0 }", "test_steps: 2"
    plain = pl.train(write_job(classifier(), updater=frozen, top=top))
    layers = layer("drop", "kDropout", "image", "dropout_conf { dropout_ratio: 0.6 }") + classifier("drop")
    dropped = pl.train(write_job(layers, updater=frozen, top=top))
    assert dropped.test.cost == pytest.approx(plain.test.cost, rel=1e-5)
    assert dropped.train.cost != pytest.approx(plain.train.cost, rel=1e-2)


@pytest.mark.parametrize(
    ("init", "mean", "deviation"),
    [
        ("kConstant", 1, 0),
        ("kGaussian value: 2 mean: 1 std: 0.5", 2, 1),
        ("kUniform value: 2 low: 0 high: 3", 3, 6 / 12**0.5),
        ("kGaussianSqrtFanIn", 0, 1 / 6),
        ("kUniformSqrtFanIn", 0, 1 / 6),
        ("kUniformSqrtFanInOut", 0, 1 / (3 * 336) ** 0.5),
    ],
)
def test_initialisers(init, mean, deviation):
    wide = dense("wide", "image", 300, f"param {{ init {{ type: {init} }} }} param {{ {GAUSSIAN} }}")
    pl.train(write_job(wide + classifier("wide"), steps=1, top=EVERY_STEP))
    values = step_file(0)["wide$"]
    assert (values.shape, step_file(0)["wide$$"].shape) == ((300, 36), (300,))
    assert values.mean() == pytest.approx(mean, abs=deviation / 20)
    assert values.std() == pytest.approx(deviation, rel=0.03)
