"""A table gives what dense float64 training would."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.dense_reference import DenseReference, dense_gradient, pooled
from support.devices import TableOn, on_host
from support.workloads import OPTIMIZERS, idle_step, random_batch

import paddle_lite as pl
from paddle_lite import optim
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.table import Table

TOLERANCE = {"atol": 2e-5, "rtol": 2e-5}
STAGES = ((400, 1.0), (1000, 0.05), (1800, 2.0), (2600, 0.3), (4000, 1.0))
EXTRAS = {
    "plain": {},
    "l2": {"l2": 0.05},
    "l1": {"l1": 0.05},
    "clip-schedule": {"clip": 0.7, "schedule": pl.Schedule("poly", 0.002, 0.7)},
    "l2-stages": {"l2": 0.1, "schedule": pl.Schedule("manual", stages=STAGES)},
    "everything": {"l1": 0.02, "l2": 0.05, "clip": 0.7, "schedule": pl.Schedule("manual", stages=STAGES)},
}


def scheduled_rate(optimizer, samples):
    schedule = optimizer.schedule
    if schedule.kind == "manual":
        return optimizer.learning_rate * next(factor for limit, factor in STAGES if samples <= limit)
    return optimizer.learning_rate * (1 + schedule.a * samples) ** -schedule.b


def track(device, optimizer, steps, rows=40, width=11, seed=0, gradient_scale=1.0):
    random = np.random.default_rng(seed)
    values = (0.1 * random.standard_normal((rows, width))).astype(np.float32)
    table, reference = (
        TableOn(device, rows, width, optimizer, values=values),
        DenseReference(values, optimizer),
    )
    for step in range(1, steps + 1):
        ids, offsets, d_pooled = random_batch(random, rows, width)
        d_pooled *= np.asarray(gradient_scale, np.float32)
        weights = random.uniform(0.5, 1.5, len(ids)).astype(np.float32) if step % 2 else None
        if step % 25 == 0:
            expected = pooled(reference.w, ids, offsets, weights)
            assert_allclose(table.lookup(ids, offsets, weights=weights), expected, atol=1e-4, rtol=2e-5)
            assert_allclose(table.to_numpy(), reference.w, **TOLERANCE, err_msg=f"step {step}")
        table.update(ids, d_pooled, offsets, weights=weights)
        reference.step(
            dense_gradient(rows, ids, offsets, d_pooled, weights), scheduled_rate(optimizer, 4 * step)
        )
    assert_allclose(table.to_numpy(), reference.w, **TOLERANCE)


def test_the_suite_covers_every_rule():
    assert {optimizer.rule for optimizer in OPTIMIZERS.values()} == optim.OPTIMIZERS.keys()


@pytest.mark.parametrize("width", [1, 16, 40])
@pytest.mark.parametrize("extra", ["plain", "l2-stages"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_widths_with_loops_of_their_own(device, name, extra, width):
    track(device, replace(OPTIMIZERS[name], **EXTRAS[extra]), steps=150, width=width)


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_rule_tracks_dense_training(device, name, extra):
    track(device, replace(OPTIMIZERS[name], **EXTRAS[extra]), steps=1000)


@pytest.mark.parametrize(
    "betas", [(0.9, 0.999), (0.9, 0.99), (0.9, 0.95), (0.99, 0.999), (0.5, 0.9), (0.9, 0.9)]
)
@pytest.mark.parametrize("l1", [0, 0.01])
def test_adam_with_gradients_on_both_sides_of_epsilon(device, betas, l1):
    optimizer = pl.Adam(learning_rate=0.002, beta1=betas[0], beta2=betas[1], l1=l1)
    track(device, optimizer, steps=500, gradient_scale=10.0 ** np.arange(-10, 1))


def test_adamax_whose_velocity_does_not_decay(device):
    track(device, pl.Adamax(learning_rate=0.001, beta1=0.95, beta2=0.95), steps=500)


@given(
    name=st.sampled_from(list(OPTIMIZERS)),
    width=st.sampled_from([1, 2, 7, 8, 16, 17, 33, 300]),
    l1=st.sampled_from([0, 1e-3, 0.3, 5]),
    l2=st.sampled_from([0, 1e-6, 0.3, 2]),
    seed=st.integers(0, 1000),
)
def test_any_width_and_penalty(device, name, width, l1, l2, seed):
    track(device, replace(OPTIMIZERS[name], l1=l1, l2=l2), steps=150, rows=20, width=width, seed=seed)


@pytest.mark.parametrize(
    "penalties", [{}, {"l2": 0.05}, {"l1": 0.05, "l2": 0.05}], ids=["plain", "l2", "both"]
)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_exact_gaps(device, name, penalties):
    gaps = [0, 1, 2, 3, 10, 200]
    optimizer = replace(OPTIMIZERS[name], **penalties)
    random = np.random.default_rng(1)
    values = random.standard_normal((len(gaps), 5)).astype(np.float32) / 10
    table, reference = (
        TableOn(device, *values.shape, optimizer, values=values),
        DenseReference(values, optimizer),
    )
    for step in range(410):
        ids = np.array([row for row, gap in enumerate(gaps) if step % (gap + 1) == 0])
        d_rows = random.standard_normal((len(ids), 5)).astype(np.float32)
        table.update(ids, d_rows)
        reference.step(
            dense_gradient(len(gaps), ids, np.arange(len(ids) + 1), d_rows), optimizer.learning_rate
        )
        assert np.abs(table.to_numpy() - reference.w).max() < 2e-5, f"step {step}"


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_gap_of_a_million_steps(device, name, monkeypatch):
    gap, stepped = 10**6, 1000
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 2**20)
    rate = OPTIMIZERS[name].learning_rate
    optimizer = replace(OPTIMIZERS[name], l1=0 if "nesterov" in name else 1e-8 / rate, l2=1e-7 / rate)
    random = np.random.default_rng(2)
    values, gradient = random.uniform(-1, 1, (2, 3, 8)).astype(np.float32)
    table = Table(
        Parameter("w", 3, 8, Init(), optimizer), dense=False, seed=1, threads=1, device=open_device(device)
    )
    table.write(0, values)
    reference = DenseReference(values, optimizer)

    def step_both():
        table.update(Bags(np.arange(3)), gradient, Progress(0, 0))
        reference.step(gradient.astype(np.float64), rate)

    step_both()
    table.restore(table.scalars() | {"step": 1 + gap}, np.full(1 + gap, rate))  # as if idle steps had run
    for _ in range(stepped):
        reference.step(np.zeros((3, 8)), rate)
    fast_forward(reference, gap - stepped, rate)
    assert_allclose(table.read(0, 3), reference.w, **TOLERANCE)
    step_both()
    assert_allclose(table.read(0, 3), reference.w, **TOLERANCE)


def fast_forward(reference, steps, rate):
    """Idle steps, once the gradient's push has died away and only decay is left."""
    o = reference.optimizer
    reference.t += steps
    if o.rule == "momentum" and not o.l1:  # Nesterov's linear recurrence in (w, m)
        drag, mu = rate * o.l2, o.momentum
        power = np.linalg.matrix_power([[1 - (1 + mu) * drag, -(mu**2)], [drag, mu]], steps)
        reference.w, reference.m = np.tensordot(power, [reference.w, reference.m], 1)
    elif o.rule == "adagrad":
        reference.shrink(steps * rate / np.sqrt(reference.a + o.epsilon))
    elif o.rule == "rowwise_adagrad":
        reference.shrink(steps * rate / (np.sqrt(reference.a) + o.epsilon))
    elif o.rule != "ftrl":
        reference.shrink(steps * rate)
        reference.a, reference.b = np.zeros((2, *reference.w.shape))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_sweeps_change_nothing(device, name, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 130)
    track(device, replace(OPTIMIZERS[name], **EXTRAS["everything"]), steps=400)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_dense_parameter(device, name):
    optimizer = replace(OPTIMIZERS[name], **EXTRAS["everything"])
    random = np.random.default_rng(3)
    table = Table(
        Parameter("w", 6, 19, Init("normal", 0, 0.1), optimizer),
        dense=True,
        seed=1,
        threads=2,
        device=open_device(device),
    )
    reference = DenseReference(on_host(table.weights), optimizer)
    for step in range(1, 301):
        gradient = random.standard_normal((6, 19)).astype(np.float32)
        table.update_dense(gradient, Progress(10 * step, 0))
        reference.step(gradient.astype(np.float64), scheduled_rate(optimizer, 10 * step))
    assert_allclose(on_host(table.weights), reference.w, **TOLERANCE)


@pytest.mark.parametrize("name", ["adagrad", "rowwise_adagrad", "ftrl"])
def test_loaded_rows_that_never_occur_survive_penalties(device, name):
    values = np.array([[0.5, -0.25], [1.0, 2.0]], np.float32)
    table = TableOn(device, 2, 2, replace(OPTIMIZERS[name], l1=1.0, l2=1.0), values=values)
    for _ in range(50):
        table.update([1], [[1.0, 1.0]])
    assert_allclose(table.lookup([0]), values[:1], rtol=1e-6)


def test_adamax_leaves_a_weight_with_no_gradient_alone(device):
    table = TableOn(device, 1, 2, pl.Adamax(), values=[[1.0, 1.0]])
    table.update([0], [[0.0, 1.0]])
    idle_step(table)
    assert table.to_numpy()[0, 0] == 1.0


def test_ftrl_keeps_its_weights_once_the_rate_is_zero(device):
    table = TableOn(device, 1, 1, pl.Ftrl(schedule=pl.Schedule("manual", stages=((1, 1.0), (2, 0.0)))))
    table.update([0], [[1.0]])
    trained = table.to_numpy()
    table.update([0], [[1.0]])
    assert_array_equal(table.to_numpy(), trained)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (pl.RowWiseAdagrad(learning_rate=0.1, epsilon=1e-5), (0.873513, 2.063244)),
        (pl.Momentum(learning_rate=0.1, momentum=0.9), (0.96, 2.02)),
        (pl.Adam(learning_rate=0.1), (0.9, 2.1)),
    ],
)
def test_repeats_are_summed_before_the_rule(device, optimizer, expected):
    table = TableOn(device, 1, 2, optimizer, values=[[1, 2]])
    table.update([0, 0], [[0.3, -0.4], [0.1, 0.2]])
    assert_allclose(table.to_numpy()[0], expected, atol=1e-6)
