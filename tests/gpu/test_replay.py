"""A step that is replayed on a GPU gives the CPU's model, and asks little of the host."""

import gc
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.cluster import assert_same_model, contents
from support.replayed import CONFIG, write_data
from support.saved_runs import metrics

from paddle_lite.errors import TrainingError
from paddle_lite.run import train
from paddle_lite.tables.keyed_table import KeyedTable
from paddle_lite.training.loop import Trainer
from paddle_lite.training.step import Step

SMALL = CONFIG.with_name("small.py")
WAITING_KEYS = """
from paddle_lite.config import *
settings(batch_size=16, learning_method="adam", learning_rate=0.01, num_passes=2)
TrainData(CsvData())
table = ParamAttr(min_count=3, l2_rate=0.1)
vectors = embedding_layer(key_columns(["user", "item"], fields=True), 2, param_attr=table)
outputs(logistic_cost(fc_layer(vectors, 1, act=SigmoidActivation()), label_column("click")))
"""

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """With batches of 16, a pass is four runs and a short batch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("paddle_lite.training.runs._MOST_RUN_BATCHES", 8)
    write_data("data.csv", 500)


@pytest.fixture
def direct_steps(monkeypatch):
    taken, take = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *given: (taken.append(given[2].step), take(*given))[1])
    return taken


def trained(folder, arguments="", config=CONFIG, data="data.csv", **flags):
    return train(config, config_args=arguments, train_data=data, save_dir=folder, **flags).checkpoint


def scores(folder):
    records = [record.pop("evaluators") | record for record in metrics(folder)]
    return [{name: x for name, x in record.items() if not isinstance(x, str)} for record in records]


def check_as_on_the_cpu(direct_steps, arguments, most_direct=3, **flags):
    found = trained("gpu", arguments, use_gpu=True, **flags)
    assert len(direct_steps) <= most_direct
    assert_same_model(found, trained("cpu", arguments, **flags))
    assert scores("gpu") == [pytest.approx(record, rel=1e-3) for record in scores("cpu")]


# Each case has kernels of its own to compile, so each tries several things at once.
@pytest.mark.parametrize(
    "arguments",
    [
        "dropout=0.3,weighted=1",
        "optimizer=adam,l1=0.01,l2=0.1,schedule=poly,decay_a=0.01,decay_b=0.5,batch_size=3",
        "optimizer=rowwise_adagrad,l2=0.1,width=40,batch_size=100,act=Softmax",
        "optimizer=ftrl,cost=classes,act=SoftRelu",
        "net=mixed,cost=square,optimizer=momentum,momentum=0.9,act=Tanh,clip=0.1,error_clip=0.01",
        "net=crossed,cost=rank,act=Abs",
        "net=attending",
        "net=normalised,batch_size=100,act=Sigmoid",
        "net=shared,cost=hsigmoid",
        "net=machine,cost=pair",
    ],
)
def test_every_part_of_a_net(direct_steps, arguments):
    check_as_on_the_cpu(direct_steps, arguments)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_tables_of_a_fixed_size(direct_steps, dtype):
    flags = {"config": SMALL, "data": None, "arguments": f"samples=100,dtype={dtype}", "use_gpu": True}
    found = trained("replayed", **flags)
    assert len(direct_steps) <= 4
    assert_same_model(found, trained("direct", **flags, replay=False))


def test_keys_that_wait_for_their_min_count(direct_steps):
    Path("net.py").write_text(WAITING_KEYS)
    check_as_on_the_cpu(direct_steps, "", config="net.py")


def test_sampled_negatives(direct_steps):
    check_as_on_the_cpu(direct_steps, "batch_size=64,width=4", config="recommender", num_passes=2)


def test_launches_whose_words_do_not_fit(direct_steps, monkeypatch):
    monkeypatch.setattr("paddle_lite.gpu.launching.MOST_WORDS", 50)
    check_as_on_the_cpu(direct_steps, "")


def test_logs_tests_saves_and_sweeps_come_at_the_same_batches(direct_steps, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 25)
    periods = {"log_period": 7, "test_period": 25, "saving_period_by_batches": 20}
    check_as_on_the_cpu(direct_steps, "optimizer=adam", 5, test_data="data.csv", **periods)


def test_a_resumed_run_has_the_same_bytes():
    flags = {"arguments": "optimizer=adam", "saving_period_by_batches": 10, "use_gpu": True}
    expected = trained("whole", **flags)
    middle = min(Path("whole").glob("pass-00000-*"))
    shutil.copytree(middle, Path("resumed", middle.name))
    assert contents(trained("resumed", resume=True, **flags)) == contents(expected)


def test_a_step_that_cannot_be_recorded_runs_directly(direct_steps):
    check_as_on_the_cpu(direct_steps, "cost=nce,batch_size=100", most_direct=10)
    assert len(direct_steps) == 2 * 10


def test_a_cost_that_is_not_finite_never_reaches_the_weights(monkeypatch):
    lines, stores, fail = Path("data.csv").read_text().splitlines(), [], Trainer._divergence
    Path("before.csv").write_text("\n".join(lines[: 1 + 16 * 11]) + "\n")
    lines[16 * 11 + 5] = "1,1,1e30,1,u1,i1,a,0,0,0,w1"
    Path("data.csv").write_text("\n".join(lines) + "\n")
    monkeypatch.setattr(
        Trainer, "_divergence", lambda *given: stores.append(given[0].step.store) or fail(*given)
    )
    monkeypatch.setattr(Trainer, "save", lambda trainer, **_: stores.append(trainer.step.store))
    flags = {"arguments": "cost=square,shuffle=0", "use_gpu": True, "num_passes": 1}
    with pytest.raises(TrainingError, match=re.escape("the cost became inf in batch 12 of pass 0")):
        trained("stopped", **flags)
    trained("before", data="before.csv", **flags)
    stopped, before = stores
    for name in before.names:
        rows = len(before.parameter(name))
        np.testing.assert_array_equal(*(each.parameter(name).read(0, rows) for each in (stopped, before)))


def write_criteo(count):
    random = np.random.default_rng(0)
    cells = [
        random.integers(2, size=count),
        random.zipf(1.5, (count, 13)) % 1000,
        random.zipf(1.2, (count, 26)),
    ]
    np.savetxt("clicks.tsv", np.column_stack(cells), "%d", "\t")


@pytest.mark.parametrize("optimizer", ["adagrad", "adam"])
def test_a_step_of_deepfm_makes_few_launches_one_sort_and_no_wait(emulator, monkeypatch, optimizer):
    """Runs are one batch long, as they are for large batches, so nothing is spread over several steps."""
    from paddle_lite.training.gpu_replay import GpuReplay

    def counting(method, counts):
        def counted(*arguments):
            before = emulator.counts()
            result = method(*arguments)
            counts.append(emulator.counts() - before)
            return result

        return counted

    training, reading, growing, move = [], [], set(), KeyedTable._move
    monkeypatch.setattr(KeyedTable, "_move", lambda *given: growing.add(len(training)) or move(*given))
    monkeypatch.setattr("paddle_lite.training.runs._MOST_RUN_BATCHES", 1)
    monkeypatch.setattr(Trainer, "_replay", counting(Trainer._replay, training))
    monkeypatch.setattr(GpuReplay, "prepare", counting(GpuReplay.prepare, reading))
    write_criteo(128 * 8)
    arguments = f"model=deepfm,batch_size=128,optimizer={optimizer}"
    trained("out", arguments, "click_model", "clicks.tsv", use_gpu=True, num_passes=3)
    assert len(training) == len(reading) == 24
    assert all(each.sorts == 1 for each in reading)
    ordinary = set(range(1, 24)) - growing  # The first step records.
    assert len(ordinary) > 10
    for own, ahead in ((training[step], reading[step]) for step in ordinary):
        assert (own.sorts, own.waits) == (0, 0)
        assert 8 < own.launches + ahead.launches <= 30


def test_a_callers_stream_and_another_gpu(emulator):
    import cupy

    with cupy.cuda.Device(1):
        stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        assert_same_model(trained("gpu", use_gpu=True, gpu_id=1), trained("cpu"))
    finally:
        with cupy.cuda.Device(stream.device_id):
            cupy.cuda.Stream.null.use()


def test_a_job_that_is_cut_short_writes_to_no_memory_that_it_gave_back(monkeypatch):
    """The next job in the process stages its uploads in the same pinned memory."""
    import cupy
    import cupyx

    def interrupt(trainer, *_):
        if trainer.position.batches > 16:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_after_steps", interrupt)
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    with pytest.raises(KeyboardInterrupt):
        trained("stopped", use_gpu=True)
    gc.collect()
    reused = [cupyx.zeros_pinned(1 << power, np.uint8) for power in range(9, 16) for _ in range(32)]
    cupy.cuda.Device().synchronize()
    assert not any(array.any() for array in reused)
