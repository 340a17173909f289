"""A call on a table happens whole or not at all."""

import copy
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_equal
from support.devices import TableOn, on_device

import paddle_lite as pl
from paddle_lite.tables import memory
from paddle_lite.tables.devices import open_device

AVERAGE = pl.ModelAverage(1, 2)
PROBE = np.arange(12)


def step(table, ids):
    table.update(ids, np.cos(np.arange(2 * len(ids))).reshape(-1, 2))


def trained(rows, optimizer, steps=3, **options):
    table = pl.SparseTable(rows, 2, optimizer, threads=1, **options)
    for number in range(steps):
        step(table, [number, number, 4 + number])
    return table


# A table, and a call on it. With a period of 3, the fourth step begins with a sweep.
CALLS = {
    "step": (lambda: trained(12, pl.Adam(average=AVERAGE), 1), lambda t: step(t, [1, 9])),
    "step on arrays that need no conversion": (
        lambda: trained(12, pl.Adam(average=AVERAGE)),
        lambda t: t.update(np.array([1, 9]), np.float32([[1, 2], [3, 4]])),
    ),
    "first step of FTRL": (lambda: trained(12, pl.Ftrl(l1=0.1), 0), lambda t: step(t, [1, 9])),
    "sweep": (lambda: trained(12, pl.Adam(l2=0.1), dtype="float16"), lambda t: step(t, [1, 9])),
    "growth": (lambda: trained(pl.Keyed(), pl.Adam()), lambda t: step(t, np.arange(1100))),
    "growth in a lookup": (lambda: trained(pl.Keyed(), pl.Adam()), lambda t: t.lookup(np.arange(1100))),
    "counting": (lambda: trained(pl.Keyed(min_count=2), pl.Ftrl()), lambda t: step(t, [4, 8, 0])),
    "old keys leave": (lambda: trained(pl.Keyed(max_age=3), pl.Adam()), lambda t: step(t, [8, 9])),
    "the cap": (lambda: trained(pl.Keyed(max_bytes=700), pl.Adam()), lambda t: step(t, [8, 9])),
    "end of a pass": (lambda: trained(12, pl.Adam(average=AVERAGE)), pl.SparseTable.finish_pass),
    "loading": (lambda: trained(12, pl.Adam()), lambda t: t.load_state(OTHER_STATE)),
}
OTHER_STATE = trained(12, pl.Adam(), 2, seed=5).state()


@pytest.fixture(autouse=True)
def short_period(monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 3)


def observed(table):
    """Its state, and what it goes on to do, which also shows the kernel's own records."""
    seen = [table.state()]
    for ids in ([0, 9, 11], [4, 5]):
        step(table, ids)
    seen += [table.state(), {"rows": table.to_numpy(), "scores": table.lookup(PROBE, scoring=True)}]
    return [
        {name: x.tobytes() if isinstance(x, np.ndarray) else x for name, x in each.items()} for each in seen
    ]


def outcomes(make, call):
    call(called := make())
    return observed(make()), observed(called)


def interrupts(moment, call, table):
    """Raises KeyboardInterrupt at that line, call or return of the package's code, if there are so many."""
    moments = itertools.count()

    def trace(frame, event, argument):
        # A generator that is being closed would swallow the interrupt.
        if not frame.f_globals["__name__"].startswith("paddle_lite.") or frame.f_code.co_name == "<genexpr>":
            return None
        if next(moments) == moment:
            raise KeyboardInterrupt
        return trace

    table._lock = nullcontext()  # unlike a signal, tracing can strike between a `with` block and its exit
    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call(table)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    assert next(moments) <= moment
    return False


@pytest.mark.parametrize("name", CALLS)
def test_an_interrupt_at_any_line(name):
    make, call = CALLS[name]
    allowed, moment = outcomes(make, call), 0
    while interrupts(moment, call, table := make()):
        assert observed(table) in allowed, moment
        moment += 1
    assert moment > 10


def failing_at(moment, attempts, allocate):
    def allocate_or_fail(*arguments, **options):
        if next(attempts) == moment:
            raise MemoryError
        return allocate(*arguments, **options)

    return allocate_or_fail


@pytest.mark.parametrize("name", [name for name in CALLS if name != "end of a pass"])
def test_a_failure_of_any_allocation_changes_nothing(name, monkeypatch):
    make, call = CALLS[name]
    before, after = outcomes(make, call)
    allocators = [(np, "empty"), (np, "empty_like"), (np, "zeros"), (np, "where"), (memory, "map_pages")]
    for moment in itertools.count():
        table, attempts = make(), itertools.count()
        with monkeypatch.context() as patch, ThreadPoolExecutor(1) as fresh:  # it has no working memory yet
            for module, function in allocators:
                patch.setattr(module, function, failing_at(moment, attempts, getattr(module, function)))
            error = fresh.submit(call, table).exception()
        if error is None:
            break
        assert isinstance(error, MemoryError)
        assert observed(table) == before, moment
    assert moment > 0
    assert observed(table) == after


@pytest.mark.cuda
def test_ctrl_c_between_two_launches_on_a_gpu(monkeypatch):
    def make():
        return trained(pl.Keyed(max_age=3), pl.Adam(), device="cuda")

    expected, table = make(), make()
    step(expected, [8, 9])
    launch, interrupted = open_device("cuda").launch, threading.Event()

    def handler(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def launch_and_interrupt(kernel, *arguments):
        launch(kernel, *arguments)
        if kernel.__name__ == "update" and not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(1)

    monkeypatch.setattr(open_device("cuda"), "launch", launch_and_interrupt)
    previous = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            step(table, [8, 9])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_equal(table.state(), expected.state())


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e39])
@pytest.mark.parametrize("rows", [4, pl.Keyed()], ids=["fixed", "keyed"])
def test_an_update_that_is_not_finite_is_refused(device, rows, bad):
    table = TableOn(device, rows, 2, pl.Adam(clip=1))
    step(table, [1])
    before = table.state()
    with pytest.raises(pl.PaddleLiteError, match=r"d_pooled\[1, 0\] is -?(nan|inf)"):
        table.update([1, 2], on_device(device, np.array([[1, 1], [bad, 1]])))
    with pytest.raises(pl.PaddleLiteError, match=r"weights\[1\] is -?(nan|inf)"):
        table.update([1, 2], np.ones((2, 2)), weights=[1, bad])
    assert_equal(table.state(), before)


@pytest.mark.parametrize("place", [0, 499_999, 500_000, 1_000_002])
def test_every_value_of_a_large_gradient_is_checked(place):
    table, gradient = (
        pl.SparseTable(1, 1, pl.Momentum(clip=1), threads=2),
        np.zeros((1_000_003, 1), np.float32),
    )
    gradient[place] = np.nan
    with pytest.raises(pl.PaddleLiteError, match=rf"d_pooled\[{place}, 0\]"):
        table.update(np.zeros(len(gradient), int), gradient)


def test_the_largest_finite_gradients_are_taken(device):
    table = TableOn(device, 1, 3, pl.Momentum(learning_rate=1, clip=1), values=np.zeros((1, 3)))
    largest = np.finfo(np.float32).max
    table.update([0], on_device(device, np.array([[largest, largest, -largest]])))
    assert table.to_numpy().tolist() == [[-1, -1, 1]]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_initial_values_must_be_finite(device, dtype, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.sparse_table._VALUES_PER_CHECK", 4)
    values = np.arange(10.0).reshape(5, 2)
    assert_equal(TableOn(device, 5, 2, pl.Adam(), dtype=dtype, values=values).to_numpy(), values)
    values[3, 1] = np.nan
    with pytest.raises(pl.PaddleLiteError, match=r"values\[3, 1\] is nan"):
        TableOn(device, 5, 2, pl.Adam(), dtype=dtype, values=values)


@pytest.mark.parametrize("name", ["rows.weights", "rows.squares", "step_rates", "progress", "seed"])
def test_a_state_that_is_not_finite_is_refused(name):
    table, state = trained(12, pl.Adam()), copy.deepcopy(OTHER_STATE)
    before = table.state()
    if name == "seed":
        state[name] = np.nan
    else:
        state[name][-1] = np.nan
    with pytest.raises(pl.PaddleLiteError, match=name):
        table.load_state(state)
    assert_equal(table.state(), before)


@pytest.mark.parametrize("growth", [1e30, 1e37], ids=["beyond float32", "beyond float64"])
def test_a_rate_that_overflows_is_refused(growth):
    table = pl.SparseTable(12, 2, pl.Momentum(schedule=pl.Schedule("exp", growth, 1)))
    before = table.state()
    with pytest.raises(pl.PaddleLiteError, match="learning rate of 'table' overflowed"):
        step(table, np.arange(9))
    assert_equal(table.state(), before)
