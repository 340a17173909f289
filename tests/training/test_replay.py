"""A replayed step must change the model exactly as a direct one does."""

import re
from array import array
from itertools import cycle
from pathlib import Path

import pytest
from support.replayed import CONFIG, write_data
from support.saved_runs import files, metrics

from paddle_lite import tape
from paddle_lite.checkpoint.layout import Place
from paddle_lite.errors import TrainingError
from paddle_lite.machine import MAX_THREADS
from paddle_lite.optim import OPTIMIZERS
from paddle_lite.run import train
from paddle_lite.tables.key_index import KeyIndex
from paddle_lite.training import replay, runs
from paddle_lite.training.step import Step

LINES = 1500  # With batches of 16, that is two runs and a short batch.
AUTOENCODER = """
from paddle_lite.config import *
settings(batch_size=8, learning_rate=0.01, num_passes=2)
TrainData(LibsvmData(shuffle=False))
features, label = data_layer("features", 4), data_layer("label", 2)
inputs(features, label)
outputs(multi_binary_label_cross_entropy(fc_layer(features, 4, act=SigmoidActivation()), features))
"""


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    write_data("data.csv", LINES)


@pytest.fixture
def direct_steps(monkeypatch):
    """Lists the steps that are taken from Python, and has even the smallest replay planned as a large one."""
    taken, take = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *given: (taken.append(given[2].step), take(*given))[1])
    monkeypatch.setattr(replay, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(tape, "_LEAST_PLANNED_WORK", 0)
    monkeypatch.setattr(tape, "_BLOCK_VALUES", 1)
    monkeypatch.setattr(replay, "_LONG_WORK", 0)
    monkeypatch.setattr(replay.FreeCores, "count", lambda _: MAX_THREADS)
    monkeypatch.setattr(runs, "_MOST_RUN_BATCHES", 64)
    return taken


def trained(folder, arguments="", config=CONFIG, data="data.csv", **flags):
    """The saved files but for those that hold times, sums of costs or the number of threads."""
    train(config, config_args=arguments, train_data=data, save_dir=folder, **flags)
    return {name: content for name, content in files(folder).items() if not re.search("json|evalu", name)}


def test_cores_that_come_and_go_change_no_byte(direct_steps, monkeypatch):
    free = cycle([2, 1, 1, 3])
    monkeypatch.setattr(replay.FreeCores, "count", lambda _: next(free))
    check_same(direct_steps, "optimizer=adam,dropout=0.2", log_period=7)


def scores(folder):
    return [record.pop("evaluators") | record for record in metrics(folder)]


def check_same(direct_steps, arguments, *, most_direct=10, **flags):
    expected = trained("direct", arguments, replay=False, **flags)
    assert len(expected) > 3
    assert len(direct_steps) > 3 * most_direct
    for threads in (1, 2):
        direct_steps.clear()
        assert trained(f"out{threads}", arguments, trainer_count=threads, **flags) == expected
        assert len(direct_steps) <= most_direct
        assert scores(f"out{threads}") == [pytest.approx(record) for record in scores("direct")]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("width", [4, 40])
def test_every_optimizer(direct_steps, optimizer, width):
    check_same(direct_steps, f"optimizer={optimizer},width={width},l2=0.01")


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"net={net}" for net in ("mixed", "compared", "scaled", "normalised")),
        *(f"cost={cost},weighted={each}" for cost in ("classes", "square", "rank") for each in (0, 1)),
        *(f"act={act}" for act in ("Linear", "Tanh", "Sigmoid", "STanh", "BRelu", "Softmax", "SoftRelu")),
        *(f"act={act}" for act in ("Abs", "Square", "Exp")),
        *(f"width={width}" for width in (1, 16, 17, 32, 130)),
        *(f"batch_size={size}" for size in (1, 3, 33)),
        *(f"net=shared,width={width},optimizer=adam" for width in (1, 4, 40)),
        *(f"net={net},width={width}" for net in ("crossed", "attending") for width in (4, 19)),
        "negatives=0.5",
        "weighted=1",
        *(f"cost={cost}" for cost in ("hsigmoid", "huber", "pair", "sum")),
        *(f"net=machine,width={width}" for width in (1, 4, 40)),
        "dropout=0.3",
        "clip=0.01,error_clip=0.001",
        *(f"norm=0.5,net={net},width={width}" for net in ("mixed", "shared", "machine") for width in (4, 43)),
        "norm=0.5,net=normalised,optimizer=momentum,l2=0.1",
        "optimizer=momentum,momentum=0.9",
        "optimizer=adam,l1=0.01",
        "schedule=poly,decay_a=0.01,decay_b=0.5,l2=0.1",
        "shuffle=0",
    ],
)
def test_every_part_of_a_net(direct_steps, arguments):
    check_same(direct_steps, arguments)


@pytest.mark.parametrize("idle", [-1, 1, 2])
def test_threads_that_stand_aside_change_nothing(direct_steps, monkeypatch, idle):
    monkeypatch.setattr(replay, "idle_cores", lambda: array("q", [idle]))
    check_same(direct_steps, "dropout=0.3,optimizer=adam")


def test_batches_that_threads_share_the_tables_for(direct_steps):
    Path("large.csv").write_text(
        Path("data.csv").read_text() + Path("data.csv").read_text().split("\n", 1)[1] * 15
    )
    for width in (16, 40):
        direct_steps.clear()
        flags = {
            "data": "large.csv",
            "arguments": f"batch_size=1000,width={width},optimizer=adam,dropout=0.1",
        }
        assert trained(f"out{width}", **flags, trainer_count=2) == trained(
            f"direct{width}", **flags, replay=False
        )
        assert len(direct_steps) == 48  # only those of the second job


@pytest.mark.parametrize("arguments", ["dtype=float32", "dtype=float16", "dropout=0.2,width=64"])
def test_tables_of_a_fixed_size(direct_steps, small_config, arguments):
    check_same(direct_steps, f"samples=300,{arguments}", config=small_config, data=None)


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize(
    ("arguments", "most_direct"),
    [
        ("min_count=3", 3),
        ("max_age=80", 18),
        ("min_count=2,max_age=80", 18),
        ("max_bytes=70000", 30),
        ("min_count=2,max_bytes=60000", 45),
        ("dtype=float16", 3),
        ("static=1", 3),
        ("average=1", 10),
    ],
)
def test_every_kind_of_keyed_table(direct_steps, arguments, most_direct, width):
    """Only a step that may evict, or that closes a window of the average, runs directly."""
    arguments = arguments.replace("0000", "0000" if width == 4 else "00000")
    check_same(direct_steps, f"{arguments},width={width},optimizer=adam,l2=0.01", most_direct=most_direct)


def test_tables_that_read_the_same_keys_search_once(monkeypatch):
    searched, find = [], KeyIndex.find_ahead
    monkeypatch.setattr(
        KeyIndex, "find_ahead", lambda index, keys: (searched.append(index), find(index, keys))[1]
    )
    trained("out", "net=deep")
    assert len(set(searched)) == 2  # for the two tables of the fields, and for that of the words


def test_tables_with_other_keys_so_far_keep_their_own_index(direct_steps):
    """The linear term is under another name on the second day, so its table starts with no keys."""
    Path("net.py").write_text(CONFIG.read_text().replace('"linear"', '"old"'))
    trained("first", config="net.py")
    Path("data.csv").write_text(Path("data.csv").read_text().replace(",u1", ",v1"))
    flags = {"allow_model_change": True, "load_missing_parameter_strategy": "rand"}
    check_same(direct_steps, "net=deep", init_model_path="first", **flags)


def test_a_rate_at_which_ftrl_skips_steps(direct_steps):
    check_same(direct_steps, "optimizer=ftrl,schedule=linear,decay_a=7e-7", most_direct=12)


def test_a_step_that_cannot_be_recorded_runs_directly(direct_steps):
    assert trained("out", "cost=nce") == trained("direct", "cost=nce", replay=False)
    assert len(direct_steps) == 4 * 94


def test_a_batch_with_more_ids_than_were_recorded_runs_directly(direct_steps):
    lines = Path("data.csv").read_text().splitlines()
    lines[700] += " w1 w2 w3" * 5
    Path("data.csv").write_text("\n".join(lines) + "\n")
    check_same(direct_steps, "net=machine,shuffle=0")
    assert direct_steps == [43, 93, 137, 187]


def test_steps_that_sweep_a_table_run_directly(direct_steps, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.table._sweep_period", lambda parameter: 25)
    check_same(direct_steps, "optimizer=adam,l2=0.1", most_direct=12)
    assert 25 in direct_steps


def test_a_rate_that_falls_to_zero(direct_steps):
    check_same(direct_steps, "optimizer=adam,schedule=linear,decay_a=1e-6", most_direct=10)


def test_a_table_near_its_limit_takes_shorter_runs(direct_steps, monkeypatch):
    monkeypatch.setattr("paddle_lite.tables.keyed_table.MAX_KEYS", 2000)
    check_same(direct_steps, "")


def test_a_label_that_repeats_an_index(direct_steps):
    Path("data").write_text("1 2:1 2:1 3:1\n" * 256 + "0 1:0.5\n" * 64)
    Path("net.py").write_text(AUTOENCODER)
    check_same(direct_steps, "", config="net.py", data="data")


def test_logs_tests_and_saves_come_at_the_same_batches(direct_steps):
    periods = {"log_period": 7, "test_period": 25, "saving_period_by_batches": 40}
    check_same(direct_steps, "dropout=0.2", test_data="data.csv", **periods)


def test_a_resumed_run_replays_the_rest_of_its_pass(direct_steps):
    flags = {"arguments": "optimizer=adam,dropout=0.2", "saving_period_by_batches": 20}
    expected = trained("out", **flags)
    for folder in sorted(Path("out").glob("pass-*")):
        if folder.name != Place(0, 1).name:
            folder.rename(f"old-{folder.name}")
    direct_steps.clear()
    found = trained("out", resume=True, **flags)
    assert found == expected
    assert direct_steps == [93, 187]


def test_a_cost_that_is_not_finite_stops_at_its_batch(direct_steps):
    lines = Path("data.csv").read_text().splitlines()
    lines[700] = "1,1,1e30,1,u1,i1,a,0,0,0,w1"
    Path("data.csv").write_text("\n".join(lines) + "\n")
    for threads in (1, 2):
        with pytest.raises(TrainingError, match=re.escape("the cost became inf in batch 44 of pass 0")):
            trained("out", "cost=square,shuffle=0", trainer_count=threads)
    assert direct_steps == []


def test_more_threads_than_cores_take_each_others_tasks(direct_steps, monkeypatch):
    monkeypatch.setattr("paddle_lite.machine.usable_cores", lambda: 7)
    arguments = "net=deep,dropout=0.2,optimizer=adam,batch_size=33"
    assert trained("out", arguments, trainer_count=7) == trained("direct", arguments, replay=False)


def test_a_test_scores_many_batches_at_once_and_logs_as_if_singly(monkeypatch, capsys):
    trained("out")
    flags = {"job": "test", "test_data": "data.csv", "save_dir": "out", "log_period": 40}
    sizes, forward = [], Step.forward
    monkeypatch.setattr(
        Step, "forward", lambda *given, **more: sizes.append(given[1].size) or forward(*given, **more)
    )
    capsys.readouterr()
    joined, log = train(CONFIG, **flags).test, re.findall(r"Batch=.*", capsys.readouterr().err)
    assert sizes == [640, 640, 208, 12]
    monkeypatch.setattr(Step, "batches_at_once", lambda *given: 1)
    single = train(CONFIG, **flags).test
    assert log == re.findall(r"Batch=.*", capsys.readouterr().err)
    assert len(log) == 2
    assert (joined.cost, joined.evaluators) == (pytest.approx(single.cost), single.evaluators)


@pytest.mark.parametrize(
    "layers",
    [
        'outputs(sum_cost(last_seq(fc_layer(sequence_column("text", " ", longest=3), 2))))',
        'outputs(rbm_cost(fc_layer(numeric_columns(["x", "y"]), 3, act=SigmoidActivation())))',
    ],
)
def test_sequences_and_draws_are_tested_a_batch_at_a_time(monkeypatch, layers):
    Path("net.py").write_text(
        f"from paddle_lite.config import *\nsettings(batch_size=16)\nTrainData(CsvData())\n{layers}"
    )
    sizes, forward = set(), Step.forward
    monkeypatch.setattr(
        Step, "forward", lambda *given, **more: sizes.add(given[1].size) or forward(*given, **more)
    )
    assert train("net.py", train_data="data.csv", test_data="data.csv", num_passes=1).test.samples == LINES
    assert sizes == {16, 12}
