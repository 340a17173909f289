import pytest

import paddle_lite as pl

STAGES = ((10, 1.0), (20, 0.5), (25, 0.25))


def observed_rates(optimizer, steps=4):
    """The rate of each step of 10 samples, read from plain SGD's moves. Each step is a pass."""
    table = pl.SparseTable(steps, 1, optimizer, values=[[0]] * steps)
    rates = []
    for step in range(steps):
        table.update([step] * 10, [[-0.1]] * 10)
        table.finish_pass()
        rates.append(table.lookup([step]).item())
    return rates


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (pl.Schedule("constant"), [2, 2, 2, 2]),
        (pl.Schedule("poly", 0.1, 2), [2 / 4, 2 / 9, 2 / 16, 2 / 25]),
        (pl.Schedule("caffe_poly", 25, 2), [0.72, 0.08, 0, 0]),
        (pl.Schedule("exp", 0.25, 20), [1, 0.5, 0.25, 0.125]),
        (pl.Schedule("discexp", 0.25, 20), [2, 0.5, 0.5, 0.125]),
        (pl.Schedule("linear", 0.06, 0.3), [1.4, 0.8, 0.3, 0.3]),
        (pl.Schedule("manual", stages=STAGES), [2, 1, 0.5, 0.5]),
        (pl.Schedule("pass_manual", stages=((1, 1.0), (2, 0.1))), [2, 2, 0.2, 0.2]),
    ],
)
def test_schedule(schedule, expected):
    optimizer = pl.Momentum(learning_rate=2, schedule=schedule, rate_scale=3)
    assert observed_rates(optimizer) == pytest.approx([3 * rate for rate in expected], rel=1e-5)


def test_dampened_momentum_spares_the_first_step():
    optimizer = pl.Momentum(learning_rate=1, momentum=0.75, dampened=True)
    assert observed_rates(optimizer) == pytest.approx([1, 0.25, 0.25, 0.25], rel=1e-5)


@pytest.mark.parametrize("arguments", [("polly",), ("exp", 0.5, 0), ("caffe_poly", 0, 1), ("manual",)])
def test_bad_schedule(arguments):
    with pytest.raises(ValueError, match="schedule"):
        pl.Schedule(*arguments)
