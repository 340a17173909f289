"""The sampled softmax and the pairwise cost, against PyTorch's gradients and the softmax over all items."""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import views
from support.cluster import Cluster, assert_same_model, last_record
from support.command import run_command
from support.keys import key
from support.saved_runs import files

import paddle_lite as pl
from paddle_lite.config.load import load_config
from paddle_lite.data.negatives import Negatives
from paddle_lite.data.sources import open_source
from paddle_lite.errors import ConfigError
from paddle_lite.serving.saved import SavedModel
from paddle_lite.training import replay
from paddle_lite.training.step import Step


def train(config, folder, arguments="", **flags):
    return pl.train(config, config_args=arguments, save_dir=folder, **{"train_data": "views.csv"} | flags)


def batches_of(config, arguments, checkpoint):
    job = load_config(str(config), arguments, train_data=["views.csv"]).job
    reader = open_source(job.train_data, job, training=True, seed=1)
    reader.negatives = Negatives(job, SavedModel(checkpoint).items)
    return list(reader.batches(0))


def table(checkpoint, name):
    saved = SavedModel(checkpoint)
    return dict(zip(saved.keys(name).tolist(), saved.values(name).astype(np.float64), strict=True))


@pytest.mark.parametrize("pairwise", [0, 1])
@pytest.mark.parametrize("extra", [{}, {"weighted": 1, "coeff": 0.5, "negatives": 40}, {"negatives": 1}])
def test_a_step_follows_the_gradient_of_the_formula(towers, rows, pairwise, extra):
    torch = pytest.importorskip("torch")
    views.write("views.csv", views.COLUMNS, rows := rows[:24])
    arguments = {"optimizer": "momentum", "pairwise": pairwise, "shuffle": 0} | extra
    start = train(towers, "start", arguments | {"learning_rate": 1e-20}, num_passes=1).checkpoint
    result = train(towers, "out", arguments, num_passes=1)
    (batch,) = batches_of(towers, {name: str(value) for name, value in arguments.items()}, start)
    tables = {
        name: {each: torch.tensor(row, requires_grad=True) for each, row in table(start, name).items()}
        for name in ("users", "items", "biases")
    }

    def score(user, item):
        return tables["users"][user] @ tables["items"][item] + tables["biases"][item][0]

    negatives, counts = batch.slots["item@cost"].ids.tolist(), Counter(key("item", row[1]) for row in rows)
    assert set(negatives) & set(counts) and len(negatives) == extra.get("negatives", 19)
    expected = {
        x: len(negatives) * (n + 1) ** 0.5 / sum((n + 1) ** 0.5 for n in counts.values())
        for x, n in counts.items()
    }
    total = 0
    for user, item, *_, weight in rows:
        user, item = key("user", user), key("item", item)
        odds = [(x, torch.exp(score(user, x) - score(user, item))) for x in negatives if x != item]
        softmax = torch.log1p(sum((each / expected[x] for x, each in odds), torch.tensor(0.0)))
        cost = sum(torch.log1p(each) for _, each in odds) / len(negatives) if pairwise else softmax
        total = total + cost * (weight if extra.get("weighted") else 1)
    total.backward()
    assert result.train.cost == pytest.approx(total.item() / len(rows), rel=1e-5)
    for name, before in tables.items():
        for each, after in table(result.checkpoint, name).items():
            step = 0 if before[each].grad is None else 0.1 * extra.get("coeff", 1) * before[each].grad.numpy()
            np.testing.assert_allclose(after, before[each].detach().numpy() - step, atol=2e-6)


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_many_negatives_give_the_softmax_over_all_items(towers, rows, power):
    result = train(towers, "out", f"negatives=3000,power={power},batch_size=200", test_data="views.csv")
    users, items, biases = (table(result.checkpoint, name) for name in ("users", "items", "biases"))
    places = {item: place for place, item in enumerate(items)}
    scores = np.array([users[key("user", row[0])] for row in rows]) @ np.array(list(items.values())).T
    scores += [biases[item][0] for item in items]
    own = scores[np.arange(len(rows)), [places[key("item", row[1])] for row in rows]]
    assert result.test.cost == pytest.approx(np.mean(np.log(np.exp(scores).sum(axis=1)) - own), rel=1e-3)


def test_each_batch_and_pass_has_draws_of_its_own(towers):
    checkpoint = train(towers, "out", num_passes=1).checkpoint
    job = load_config(str(towers), {"shuffle": "0"}, train_data=["views.csv"]).job
    reader = open_source(job.train_data, job, training=True, seed=1)
    reader.negatives = Negatives(job, SavedModel(checkpoint).items)
    draws = [x.slots["item@cost"].ids.tobytes() for pass_id in (0, 1, 0) for x in reader.batches(pass_id)]
    assert len(set(draws)) == 2 * 42
    assert draws[:42] == draws[-42:]


@pytest.mark.parametrize("arguments", ["deep=1,weighted=1", "deep=1,pairwise=1,biased=0"])
def test_gradients_reach_every_layer_of_both_towers(towers, capsys, arguments):
    train(towers, "out", arguments, job="checkgrad", checkgrad_eps=1e-4)
    differences = re.findall(r"diff=(\S+)", capsys.readouterr().err)
    assert len(differences) >= 6
    assert max(abs(float(each)) for each in differences) < 0.01


def model_files(folder):
    return {name: content for name, content in files(folder).items() if not re.search("json|evalu", name)}


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "width=40,negatives=24,optimizer=adam",
        "deep=1,weighted=1",
        "deep=1,width=33,negatives=48,pairwise=1",
        "batch_size=1,biased=0,deep=1",
    ],
)
def test_a_replayed_step_gives_the_same_bytes(towers, rows, monkeypatch, arguments):
    views.write("views.csv", views.COLUMNS, rows[:250])
    train(towers, "direct", arguments, replay=False)
    direct_steps, take = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *given: direct_steps.append(take(*given)))
    monkeypatch.setattr(replay, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(replay, "_LONG_WORK", 0)
    monkeypatch.setattr(replay.FreeCores, "count", lambda _: 2)
    for threads in (1, 2):
        train(towers, f"out{threads}", arguments, trainer_count=threads)
        assert model_files(f"out{threads}") == model_files("direct")
    assert len(direct_steps) <= 6


def test_a_resumed_run_draws_what_an_unbroken_one_does(towers):
    flags = {"arguments": "deep=1", "saving_period_by_batches": 15, "test_data": "test.csv"}
    whole = train(towers, "whole", **flags)
    shutil.copytree("whole/pass-00000-001", "out/pass-00000-001")
    resumed = train(towers, "out", resume=True, **flags)
    assert model_files(resumed.checkpoint) == model_files(whole.checkpoint)
    assert resumed.test == whole.test


def test_tomorrows_run_keeps_the_items_that_it_does_not_see(towers, rows):
    train(towers, "out", "deep=1")
    views.write("tuesday.csv", views.COLUMNS, [["u1", "new", "g1", 1, "t1", "", 1]] * 3 + rows[:1])
    flags = {"arguments": "deep=1", "train_data": "tuesday.csv", "init_model_path": "out"}
    items = SavedModel(train(towers, "tuesday", **flags).checkpoint).items
    counts = dict(zip(items.names, items.counts.tolist(), strict=True))
    assert counts == dict.fromkeys((row[1] for row in rows), 0) | {"new": 3, rows[0][1]: 1}


def test_trainers_equal_one_whether_they_share_the_data_or_have_their_own(towers, rows):
    for trainer in range(2):  # Each has its half of every joint batch.
        views.write(
            f"part{trainer}.csv", views.COLUMNS, [x for i, x in enumerate(rows) if i // 10 % 2 == trainer]
        )
    flags = {"config": towers, "test_data": "test.csv", "config_args": "deep=1,shuffle=0,batch_size=10"}
    with Cluster() as cluster:
        servers = cluster.servers(2)
        cluster.train_each(2, servers, [flags | {"train_data": "views.csv", "save_dir": "shared"}])
        own = cluster.trainers(
            2, servers, lambda each: {"train_data": f"part{each}.csv"}, save_dir="own", **flags
        )
        assert "Each trainer reads all of its own training data" in own[0].ends()
    local = train(towers, "local", "deep=1,shuffle=0,batch_size=20", test_data="test.csv")
    assert_same_model("shared/pass-00001", local.checkpoint)
    assert last_record("shared", "test")["evaluators"] == pytest.approx(local.test.evaluators, abs=1e-3)
    # Their lists of items are in another order, so they draw other negatives.
    counts = (
        dict(zip(x.names, x.counts, strict=True)) for x in (SavedModel(x).items for x in ("own", "local"))
    )
    assert next(counts) == next(counts)
    tested = train(
        towers, "own", flags["config_args"], job="test", test_data="test.csv", init_model_path="own"
    )
    assert last_record("own", "test")["evaluators"] == pytest.approx(tested.test.evaluators)


@pytest.mark.cuda
@pytest.mark.parametrize("arguments", ["deep=1,weighted=1", "pairwise=1"])
def test_a_gpu_trains_as_the_cpu_does(towers, rows, arguments):
    views.write("views.csv", views.COLUMNS, rows[:100])
    gpu, cpu = (train(towers, f"out{x}", arguments, use_gpu=x, test_data="test.csv") for x in (True, False))
    assert_same_model(gpu.checkpoint, cpu.checkpoint)
    assert gpu.test.evaluators == pytest.approx(cpu.test.evaluators, abs=1e-3)


def test_a_provider_with_sequences_in_the_items_tower():
    Path("titles.py").write_text("""
from paddle.trainer.PyDataProvider2 import *
@provider(input_types=[integer_value(20), integer_value(10), integer_value_sequence(5)])
def process(settings, count):
    for row in range(int(count)):
        yield row % 20, row % 10, [row % 5] * (1 + row % 2)
""")
    Path("train.list").write_text("200\n")
    Path("net.py").write_text("""
from paddle_lite.config import *
settings(batch_size=16, learning_method="adagrad", learning_rate=0.3, num_passes=5)
define_py_data_sources2("train.list", "train.list", module="titles", obj="process")
user, item, title = data_layer("user", 20), data_layer("item", 10), data_layer("title", 5)
inputs(user, item, title)
items = embedding_layer(item, 8) + pooling_layer(embedding_layer(title, 8))
outputs(sampled_softmax_cost(match_layer(embedding_layer(user, 8), items, user, item), 10))
""")
    assert pl.train("net.py").test.cost < 0.1


def test_a_pipe_is_refused(towers):
    flags = f"--config={towers}", "--train_data=-"
    log = run_command("train", *flags, input=Path("views.csv").read_text(), status=1).stderr
    assert "the items are counted before training" in log


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sampled_softmax_cost(dot_prod_layer(u, v))", "must be a match_layer"),
        ("sampled_softmax_cost(match_layer(u, v, user, item), negatives=0)", "negatives must be"),
        ("pairwise_cost(match_layer(u, v, user, item), power=2)", "power must be from 0 to 1"),
        ("sampled_softmax_cost(match_layer(u, u + v, user, item))", "both come from layer 'user'"),
        ("sampled_softmax_cost(match_layer(u, batch_norm_layer(v), user, item))", "keeps statistics"),
        ("match_layer(u, v, user, key_columns(['item', 'genre']))", "one id a row"),
        ("match_layer(u, v, user, item, v)", "must have size 1"),
        ("[match_layer(u, v, user, item) for _ in range(2)]", "at most one match layer"),
        ("retrieval_evaluator(u)", "needs a match_layer"),
    ],
)
def test_mistakes(line, message):
    Path("net.py").write_text(f"""
from paddle_lite.config import *
settings(batch_size=8)
TrainData(CsvData())
user, item = key_columns("user", name="user"), key_columns("item", name="item")
u, v = embedding_layer(user, 4), embedding_layer(item, 4)
{line}
""")
    with pytest.raises(ConfigError, match=message):
        load_config("net.py", {})
