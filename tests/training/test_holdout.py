"""--validation_share, and configs that hold out samples by themselves."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import xxhash
from support.cluster import Cluster, assert_same_model
from support.command import as_flags, run_command
from support.saved_runs import checkpoints, files, metrics

import paddle_lite as pl
from paddle_lite.data.sampling import Part
from paddle_lite.training.start.data_position import DATA_DIFFERS
from paddle_lite.training.stopping import Stopped
from paddle_lite.training.validation import Validation

CONFIG = Path(__file__).parent / "configs" / "holding_out.py"
ROWS = 3000
PROVIDER = """
import random
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[integer_value(200), dense_vector(1)], pool_size={pool}, cache={cache})
def samples(settings, entry):
    rows = list(range(int(entry), int(entry) + 100))
    if {shuffles}:
        random.shuffle(rows)
    for row in rows:
        yield row, [1]
"""
PROVIDED = """
from paddle_lite.config import *
settings(batch_size=8, learning_rate=0.1, num_passes=3)
define_py_data_sources2(["0", "100"], None, "{module}", "samples")
rows = embedding_layer(data_layer("row", 200), 1, param_attr=ParamAttr(name="rows", initial_std=0))
outputs(square_error_cost(rows, data_layer("target", 1)))
"""


def write(name, count=ROWS, seed=0):
    random = np.random.default_rng(seed)
    sites, noise = random.integers(2, size=count), random.integers(400, size=(count, 3))
    rows = np.column_stack([sites ^ (random.random(count) < 0.25), sites, noise, np.arange(count)])
    np.savetxt(name, rows, "%d", ",", header="click,site,a,b,c,row", comments="")
    return rows


@pytest.fixture(autouse=True)
def rows(in_scratch_folder):
    write("test.csv", seed=1)
    return write("train.csv")


def train(save_dir="out", **flags):
    return pl.train(CONFIG, **{"train_data": "train.csv", "save_dir": save_dir} | flags)


def events(name, folder="out"):
    return [record for record in metrics(folder) if record["event"] == name]


def was_trained(checkpoint, count=ROWS):
    seed = xxhash.xxh64_intdigest(b"row")
    keys = np.array([xxhash.xxh64_intdigest(b"%d" % row, seed) for row in range(count)], np.uint64)
    return np.isin(keys, np.load(checkpoint / "keys" / "rows.npy").view(np.uint64))


def test_the_held_out_rows_are_never_trained_on_and_choose_the_model(rows):
    result = train(test_data="test.csv")
    held = ~was_trained(Path("out", checkpoints()[-1]))
    assert held.sum() == result.validation.samples == ROWS - result.train.samples == pytest.approx(300, abs=3)
    p, y = pl.load("out").predict("train.csv")[held], rows[held, 0]
    assert result.validation.cost == pytest.approx(-np.log(np.where(y, p, 1 - p)).mean(), rel=1e-5)
    costs = [record["cost"] for record in events("validation")]
    best = int(np.argmin(costs))
    assert 0 < best == len(costs) - 3
    assert checkpoints() == [f"pass-{best:05}", f"pass-{best + 2:05}"]
    assert result.checkpoint == pl.load("out").checkpoint == Path("out", checkpoints()[0])
    assert result.test.cost == events("test")[-1]["cost"] == train(job="test", test_data="test.csv").test.cost


def test_neither_test_data_nor_the_cache_changes_the_model():
    expected = pl.load(train("plain").checkpoint).predict("test.csv")
    flipped = (
        Path("test.csv").read_text().replace("\n0,", "\nx,").replace("\n1,", "\n0,").replace("\nx", "\n1")
    )
    Path("flipped.csv").write_text(flipped)
    for flags in ({"test_data": "flipped.csv", "early_stopping": 2}, {"config_args": "cache=0"}):
        np.testing.assert_array_equal(pl.load(train(**flags).checkpoint).predict("test.csv"), expected)


@pytest.mark.parametrize("flags", [{"num_passes": 3}, {"validation_share": 0}], ids=str)
def test_every_row_is_trained_on_for_a_given_number_of_passes(flags):
    result = train(**flags)
    assert (result.train.samples, result.validation, len(checkpoints())) == (ROWS, None, 3)


def test_a_pipe_and_a_tiny_file_are_trained_on_whole():
    flags, text = as_flags(config=CONFIG, train_data="-", save_dir="out"), Path("train.csv").read_text()
    assert f"samples={ROWS} " in run_command("train", *flags, input=text).stderr
    assert "read again" in run_command("train", *flags, "--validation_share=0.1", input=text, status=1).stderr
    write("tiny.csv", 300)
    result = train("tiny", train_data="tiny.csv")
    assert (result.train.samples, result.checkpoint.name) == (300, "pass-00002")


@pytest.mark.parametrize("cache", [0, 1])
def test_a_file_that_is_listed_twice_is_not_trained_on_where_it_is_held_out(cache):
    result = train(train_data="train.csv,train.csv", config_args=f"cache={cache}")
    held = ~was_trained(result.checkpoint)
    assert 2 * held.sum() == result.validation.samples == pytest.approx(600, abs=6)


def test_copies_of_one_row_fall_on_both_sides():
    Path("same.csv").write_text("click,site,a,b,c,row\n" + "0,a,a,a,a,a\n1,b,b,b,b,b\n" * 1000)
    result = train(train_data="same.csv", validation_share=0.1, num_passes=2)
    assert result.validation.samples == pytest.approx(200, abs=3)
    assert result.validation.evaluators["auc"] == 1


@pytest.mark.parametrize("share", [0.01, 0.05, 0.3])
def test_the_share_holds_for_many_small_files_and_for_rows_in_any_rhythm(share):
    part = Part(share, held=True)
    assert np.mean([part.has(0, file) for file in range(5000)]) == pytest.approx(share, rel=0.1)
    for period in (1, 2, 3, 5, 10, 100):
        assert part.has(np.arange(0, 20_000 * period, period), 0).mean() == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize("stopped_in", range(4))
def test_a_run_that_is_stopped_in_a_validation_ends_like_an_unbroken_one(monkeypatch, stopped_in):
    whole, score = train("whole"), Validation.score

    def interrupted(self, *given):
        if self.position.pass_id == stopped_in:
            signal.raise_signal(signal.SIGTERM)
        return score(self, *given)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Validation, "score", interrupted)
        train()
    assert train(resume=True).checkpoint.name == whole.checkpoint.name
    assert checkpoints() == checkpoints("whole")
    assert files(Path("out", checkpoints()[-1])) == files(Path("whole", checkpoints()[-1]))
    assert events("validation") == events("validation", "whole")


def test_a_run_resumes_in_mid_pass_only_with_the_same_share():
    flags = {"validation_share": 0.1, "saving_period_by_batches": 20}
    whole = train("whole", **flags)
    Path("out").mkdir()
    shutil.copytree("whole/pass-00001-001", "out/pass-00001-001")
    shutil.copytree("whole/pass-00000", "out/pass-00000")
    with pytest.raises(pl.PaddleLiteError, match=r"holdout.share was 0.1, and is now 0.2"):
        train(resume=True, **flags | {"validation_share": 0.2})
    assert files(train(resume=True, **flags).checkpoint) == files(whole.checkpoint)


def test_a_resumed_run_never_holds_out_rows_that_it_has_trained_on():
    train(num_passes=1)
    assert train(resume=True).train.samples == ROWS
    assert checkpoints()[-1] == "pass-00002"
    assert not events("validation")


def test_resuming_with_num_passes_does_not_blame_the_data(capsys):
    train()
    done = int(checkpoints()[-1].removeprefix("pass-")) + 1
    train(resume=True, num_passes=done)
    assert "Nothing is left to train" in capsys.readouterr().err
    with pytest.raises(pl.PaddleLiteError, match="the training data is not that of"):
        train(resume=True, num_passes=done, train_data="test.csv")
    capsys.readouterr()
    assert train(resume=True, num_passes=done + 1).train.samples == ROWS
    log = capsys.readouterr().err
    assert "holdout was --validation_share=0.1, and is now absent" in log
    assert DATA_DIFFERS not in log


@pytest.mark.parametrize(
    ("metric", "best"), [("auc", np.argmax), ("F1-score", np.argmax), ("min:mean", np.argmin)]
)
def test_any_logged_figure_can_choose(metric, best):
    result = train(early_stopping_metric=metric, early_stopping=3)
    scores = [record["evaluators"][metric.removeprefix("min:")] for record in events("validation")]
    assert result.checkpoint.name == f"pass-{best(scores):05}" == f"pass-{len(scores) - 4:05}"


def test_a_gain_within_the_tolerance_does_not_count():
    result = train(config_args="tolerance=0.01")
    costs = [record["cost"] for record in events("validation")]
    assert (result.checkpoint.name, len(costs)) == ("pass-00001", 4)
    assert 0.99 * costs[1] < min(costs) < costs[1] < 0.99 * costs[0]


def test_calibration_is_best_nearest_to_one():
    result = train(early_stopping_metric="calibration")
    ratios = np.array([record["evaluators"]["calibration"] for record in events("validation")])
    assert result.checkpoint.name == f"pass-{abs(ratios - 1).argmin():05}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"validation_share": 1}, "from 0 to 0.5"),
        ({"validation_share": 1e-9}, "holds out no sample of train.csv"),
        ({"early_stopping_metric": "mean"}, "write max:mean or min:mean"),
    ],
)
def test_refusals(flags, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        train(**flags)


def test_generated_data(small):
    result = small(validation_share=0.2)
    assert result.train.samples + result.validation.samples == 100
    assert result.validation.samples == pytest.approx(20, abs=1)


def provided(module, shuffles=False, pool=-1, cache=0):
    Path(f"{module}.py").write_text(PROVIDER.format(shuffles=shuffles, pool=pool, cache=cache))
    Path("provided.py").write_text(PROVIDED.format(module=module))
    return pl.train("provided.py", save_dir="out", validation_share=0.2)


@pytest.mark.parametrize(("pool", "cache"), [(-1, 0), (30, 0), (-1, 1)])
def test_a_provider_holds_out_the_same_samples_in_every_pass(pool, cache):
    result = provided(f"holding_{abs(pool)}_{cache}", pool=pool, cache=cache)
    untrained = np.fromfile("out/pass-00002/rows", "<f4", offset=16) == 0
    assert untrained.sum() == result.validation.samples == pytest.approx(40, abs=2)
    assert [record["cost"] for record in events("validation")] == [1, 1, 1]


def test_a_provider_that_shuffles_by_itself_is_refused():
    with pytest.raises(pl.PaddleLiteError, match="differ from pass to pass"):
        provided("holding_shuffled", shuffles=True)


def test_a_cluster_holds_out_what_one_trainer_would(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    alone = train("alone", config_args="batch_size=100")
    write("own.csv", 1000, seed=2)
    flags = {"config": CONFIG, "train_data": "train.csv"}
    with Cluster() as cluster:
        servers = cluster.servers(1)
        cluster.train_each(2, servers, [flags | {"save_dir": "shared"}])
        files_of = [{"train_data": "train.csv"}, {"train_data": "own.csv"}]
        for trainer in cluster.trainers(2, servers, files_of.__getitem__, **flags, save_dir="own"):
            trainer.ends()
    assert checkpoints("shared") == checkpoints("alone")
    assert_same_model(pl.load("shared").checkpoint, alone.checkpoint)
    assert events("validation", "own")[0]["samples"] == pytest.approx(400, abs=4)
