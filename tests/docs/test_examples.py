"""Runs the manual's examples, taken from the pages themselves. `test_PAGE` must use all of that page's."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from docs.pages import PAGES, ROOT, TESTED_ELSEWHERE, Reader, assert_shows, block_with, runnable_blocks
from support import singa, views

import paddle_lite as pl
from docs import sample_files

CROSS_CONFIG = """
from paddle_lite.config import *
settings(batch_size=50, num_passes=1)
TrainData(CsvData())
keys = key_columns(crossed("site", "hour"))
outputs(classification_cost(fc_layer(keys, 2, act=SoftmaxActivation()), label_column("click")))
"""
PROVIDER_CONFIG = """
from paddle.trainer_config_helpers import *
settings(batch_size=50, num_passes=1)
define_py_data_sources2("train.list", "test.list", module="my_provider", obj="process")
text = pooling_layer(embedding_layer(data_layer("words", 30000), 4), AvgPooling())
outputs(classification_cost(fc_layer(text, 2, act=SoftmaxActivation()), data_layer("label", 2)))
"""


@pytest.fixture
def reader(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests share the cores
    (page,) = (page for page in PAGES if name_of_test(page) == request.node.name)
    return Reader(page)


def name_of_test(page):
    return f"test_{page.lower().replace('-', '_')}"


def saved(checkpoint):
    return Path(checkpoint, "done").exists()


def is_png(name):
    return Path(name).read_bytes().startswith(b"\x89PNG")


def write_provider_job(config):
    Path(config).write_text(PROVIDER_CONFIG)
    Path("my_provider.py").write_text(block_with("providers", "@provider").text)
    for part in ("train", "test"):
        sample_files.labelled_vectors(f"{part}.txt")
        sample_files.write(f"{part}.list", [f"{part}.txt"])


@pytest.mark.parametrize("page", sorted(PAGES.keys() - TESTED_ELSEWHERE))
def test_every_page_with_examples_is_followed(page):
    assert name_of_test(page) in globals() or not runnable_blocks(page), "run them here, or add to NOT_RUN"


@pytest.mark.parametrize("printed", ["a=0.51\nb\nc", "a=0.5\nb\nd", "A=0.5\nb\nc", "a=0.5\nc\nd", "a=0.5"])
def test_output_that_differs_from_the_page_is_noticed(printed):
    shown = "a=0.5\n...\nc"
    assert_shows("a=0.500001\nb\nb\nc", shown)
    with pytest.raises(AssertionError):
        assert_shows(printed, shown)


def test_tutorial(reader):
    pytest.importorskip("matplotlib")
    reader.save("import random", "make_data.py")
    reader.save("TrainData", "clicks.py")
    assert all(block.output for block in reader.unread)
    for command in ("python make_data.py", "lite check", "lite train", "lite plot", "lite predict"):
        reader.shell(command)
    assert is_png("curves.png")
    assert not reader.unread


def test_concepts(reader):
    assert block_with("concepts", "lazy_mode").output
    reader.python("lazy_mode")
    assert not reader.unread


def test_readme(reader):
    sample_files.visits("log.csv", "today.csv", label="clicked")
    sample_files.tickets("tickets.csv")
    write_provider_job("my_v1_config.py")
    reader.shell("paddle-lite predict")
    assert np.loadtxt("scores.txt").shape == (sample_files.ROWS,)
    assert saved("output/pass-00000")
    assert reader.python("SparseTable")["pooled"].shape == (2, 64)
    assert not reader.unread


def test_training(reader):
    sample_files.libsvm("a9a", "a9a.t")
    reader.shell("--job=test")
    assert saved("model/pass-00002")
    assert not reader.unread


def test_daily_training(reader):
    random = np.random.default_rng(0)
    users, items = random.normal(0, 0.5, 200), random.normal(0, 0.5, 50)
    for name, count in (("monday", 20_000), ("tuesday", 200), ("held-out", 1000)):
        user, item = random.integers(200, size=count), random.integers(50, size=count)
        ratings = 3.5 + users[user] + items[item] + random.normal(0, 0.3, count)
        sample_files.write(f"{name}.csv", map("u{},m{},{:.2f},1".format, user, item, ratings))
    reader.shell("monday.csv")
    monday = pl.load("model").predict("held-out.csv")
    reader.shell("--num_passes=1")
    reader.shell("replaced-001")
    np.testing.assert_allclose(np.loadtxt("mondays-scores.txt"), monday, rtol=1e-6)
    tuesday = np.loadtxt("scores.txt")
    assert np.abs(tuesday - monday).max() > 1e-3
    assert np.sqrt(np.mean((tuesday - ratings) ** 2)) < 0.33  # the noise alone gives 0.3
    reader.shell("wider.py")
    assert pl.load("wider").predict("held-out.csv", layers="user_tower").shape == (1000, 64)
    assert not reader.unread


def test_models(reader):
    pytest.importorskip("matplotlib")
    sample_files.libsvm("a9a", "a9a.t")
    sample_files.visits("log.csv", label="clicked")
    sample_files.tickets("tickets.csv")
    sample_files.ratings("ratings.csv", ",", columns=3)
    sample_files.write("reviews.pos", ["a fine film", "well worth it"])
    sample_files.write("reviews.neg", ["a dull film", "not worth it"])
    sample_files.write("words.vec", ["2 3", "fine 1 0 0.5", "dull -1 0 0.5"])
    reader.shell("--config=two_tower")
    assert list(pl.load("output/model").classes) == ["billing", "delivery", "login"]
    reader.shell("words.vec")
    assert list(pl.load("output/model").classes) == ["reviews.neg", "reviews.pos"]

    sample_files.mnist("mnist")
    Path("configs").symlink_to(ROOT / "configs")
    reader.shell("pretrain_mnist.sh", shortened_by="--num_passes=1")
    assert is_png("filters.png") and is_png("reconstructions.png")
    assert not reader.unread


def test_commands(reader):
    pytest.importorskip("matplotlib")
    sample_files.criteo("day_0.gz", "today.tsv")
    pl.train("click_model", train_data="day_0.gz", save_dir="model")
    reader.shell("paddle-lite predict")
    reader.shell("paddle-lite export")
    scores = np.ravel(reader.python("np.load(")["scores"])
    np.testing.assert_allclose(scores, np.loadtxt("scores.csv"), rtol=1e-5)

    sample_files.visits("visits.csv")
    Path("cross.py").write_text(CROSS_CONFIG)
    pl.train("cross.py", train_data="visits.csv", save_dir="visits")
    sample_files.libsvm("a9a")
    pl.train("sparse_mlp", config_args={"features": 123}, train_data="a9a", save_dir="census")
    lookups = reader.shell("paddle-lite inspect").splitlines()[-3:]
    assert [line.count("\t") for line in lookups] == [2, 2, 2]
    assert lookups[2].startswith("_hidden.w0\t42\t")

    for rule in ("adam", "adagrad"):
        pl.train(
            "click_model", config_args={"optimizer": rule}, train_data="day_0.gz", save_dir=f"{rule}-run"
        )
    reader.shell("paddle-lite plot")
    assert is_png("curves.png")
    assert not reader.unread


def test_notebook(reader):
    for module in ("pandas", "onnx", "onnxruntime"):
        pytest.importorskip(module)
    for cell in ("pd.DataFrame(\n", "pl.train", "top_features", "model.explain", "InferenceSession"):
        reader.python(cell)
    assert [path.name for path in Path().iterdir()] == ["clicks.onnx"]
    assert not reader.unread


def test_explaining(reader):
    sample_files.criteo("day_0.gz", "today.tsv")
    pl.train("click_model", train_data="day_0.gz", save_dir="model", num_passes=5)
    reader.shell("--explain")
    header, *lines = (line.split(",") for line in Path("reasons.csv").read_text().splitlines())
    assert header[1:4] == ["feature_1", "effect_1", "feature_2"] and len(lines) == sample_files.ROWS
    strongest = reader.shell("--top").splitlines()
    assert len(strongest) == 21 and strongest[1].split()[2].startswith("I1=")  # which decides the label
    assert not reader.unread


def test_shipping(reader):
    for module in ("onnx", "onnxruntime"):
        pytest.importorskip(module)
    sample_files.ratings("today.tsv", "\t", columns=4)
    model = pl.train("two_tower", train_data="today.tsv", save_dir="model", num_passes=2).model
    reader.shell("--compact")
    np.testing.assert_array_equal(np.loadtxt("scores.csv", np.float32), model.predict("today.tsv"))
    reader.shell("--output=model.onnx")
    expected = model.predict({"user": ["ann", "nobody"], "item": [1042, 1043]})
    np.testing.assert_allclose(reader.python("InferenceSession")["scores"], expected, atol=1e-5)
    assert not reader.unread


def test_recommending(reader):
    pytest.importorskip("faiss")
    views.write("views.csv", views.COLUMNS, rows := views.views(1000))
    views.write("later.csv", views.COLUMNS, views.views(100, seed=1))
    views.write("users.csv", ["user"], [[user] for user in sorted({row[0] for row in rows})])
    views.write("sessions.csv", ["user", "history"], [["guest", "i1|i7"]])
    views.write("catalogue.csv", ["item", "genre", "price"], [[f"n{x}", f"g{x}", 1] for x in range(6)])
    reader.shell("--exclude=views.csv >")
    lists = reader.python("model.recommend")["lists"]
    assert Path("lists.csv").read_text().count(f"u1,{lists['item'][0]},") == 1
    reader.shell("catalogue.csv")
    assert Path("new-lists.csv").read_text().startswith("guest,n1,")
    reader.shell("--vectors=items")
    found, exact = reader.python("faiss"), pl.load("model").recommend("users.csv")
    assert found["best"].ravel().tolist() == exact["item"].to_pylist()
    np.testing.assert_allclose(found["scores"].ravel(), exact["score"], atol=1e-5)
    reader.save("match_layer", "towers.py")
    assert (
        pl.train("towers.py", train_data="views.csv", test_data="later.csv").test.evaluators["recall@10"]
        > 0.3
    )
    assert not reader.unread


def test_configs(reader):
    sample_files.libsvm("a9a")
    reader.save("LibsvmData", "model.py")
    reader.shell("--config=model.py")
    assert 16 + 124 * 64 * 4 in {path.stat().st_size for path in Path("output/model/pass-00002").iterdir()}

    sample_files.histories("log.csv", 20_000)
    clicks, purchases = sample_files.histories("today.csv", 1000)
    reader.save("attention_layer", "shop.py")
    reader.shell("--config=shop.py")
    scores = np.loadtxt("scores.csv", delimiter=",")
    assert np.mean((scores[:, 0] > 0.5) == clicks) > 0.85
    assert np.mean((scores[:, 1] > 0.5) == purchases) > 0.85
    assert not reader.unread


def test_providers(reader):
    write_provider_job("model.py")
    reader.save("@provider", "my_provider.py")
    assert pl.train("model.py").test.samples == sample_files.ROWS
    assert not reader.unread


def test_columns(reader):
    sample_files.visits("visits.csv")
    reader.save("key_columns", "model.py")
    assert pl.train("model.py", train_data="visits.csv").train.samples == sample_files.ROWS
    assert not reader.unread


def test_keyed_tables(reader):
    assert reader.python("pl.Keyed")["table"].shape == (1, 8)
    assert not reader.unread


@pytest.mark.cuda
def test_gpu(reader, gpu_in_subprocesses):
    sample_files.criteo("day_0.gz", "day_1.gz")
    reader.shell("paddle-lite train")
    scores = np.array(reader.shell("paddle-lite predict").split(), float)
    np.testing.assert_allclose(scores, pl.load("model").predict("day_1.gz"), atol=1e-5)
    assert reader.python("import cupy")["pooled"].shape == (2, 64)
    assert not reader.unread


def test_formats(reader):
    sample_files.libsvm("a9a")
    pl.train("sparse_mlp", config_args={"features": 123}, train_data="a9a", save_dir="model")
    assert reader.python("fromfile")["weights"].shape == (124, 128)

    sample_files.visits("visits.csv")
    Path("model.py").write_text(block_with("columns", "key_columns").text)
    checkpoint = pl.train("model.py", train_data="visits.csv", save_dir="visits").checkpoint
    (keys,) = map(np.load, Path(checkpoint, "keys").iterdir())
    functions = reader.python("xxh64_intdigest")
    site, device = functions["key"]("site", "a.org"), functions["key"]("device", "phone")
    assert {site, functions["cross"](site, device)} <= set(keys.tolist())
    assert not reader.unread


def test_python(reader):
    for module in ("pandas", "torch"):
        pytest.importorskip(module)
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    sample_files.visits("visits.csv")
    made = reader.python("def clicks")
    assert np.mean((made["scores"] > 0.5) == made["visits"].click) > 0.9
    reader.python("SummaryWriter")
    costs = events.EventAccumulator("runs/clicks").Reload().Scalars("pass/cost")
    assert len(costs) == 3 and costs[-1].value == pytest.approx(made["result"].train.cost)

    sample_files.ratings("ratings.tsv", "\t", columns=4)
    shutil.copy("ratings.tsv", "today.tsv")
    assert reader.python("pl.load")["model"].predict("today.tsv").shape == (sample_files.ROWS,)
    assert reader.python("table.lookup")["weights"].shape == (100_000, 64)
    reader.python("merge_rows")
    assert not reader.unread


def test_scikit_learn(reader):
    for module in ("pandas", "sklearn"):
        pytest.importorskip(module)
    sample_files.visits("visits.csv")
    assert reader.python("GridSearchCV")["search"].best_score_ > 0.9
    made = reader.python("partial_fit")
    np.testing.assert_array_equal(
        pl.load("model").predict("visits.csv"), made["model"].predict_proba(made["X"])[:, 1]
    )
    assert not reader.unread


def test_pytorch(reader):
    pytest.importorskip("torch")
    assert reader.python("import torch")["bag"].table.shape == (2_000_000, 64)
    assert reader.python("words = ")["vectors"].shape == (2, 3, 64)
    assert not reader.unread


def test_cluster(reader):
    sample_files.libsvm("few")
    reader.shell("--config=sparse_mlp", shortened_by="--train_data=few --config_args=features=123")
    assert saved("model/pass-00002")
    assert not reader.unread


def test_singa(reader):
    images, labels = sample_files.mnist("mnist")
    for shard in ("train", "test"):
        singa.write_shard(shard, images, labels)
    singa.write_job(singa.classifier(), top="test_steps: 2 test_freq: 2")
    reader.shell("--config=job.conf")
    assert singa.step_file(4).keys() == {"w", "b"}
    assert not reader.unread


def test_bosen(reader):
    parameters = {
        "num_layers": 3,
        "num_units_in_each_layer": "3 5 2",
        "num_epochs": 1,
        "stepsize": 0.1,
        "mini_batch_size": 10,
        "num_smp_evaluate": 10,
        "num_iters_evaluate": 10,
    }
    sample_files.write("para.txt", (f"{name}: {value}" for name, value in parameters.items()))
    sample_files.write("parts.txt", [f"data.txt\t{sample_files.ROWS}"])
    sample_files.labelled_vectors("data.txt")
    sample_files.labelled_vectors("new.txt")
    reader.shell("--staleness=5")
    assert len(Path("weights.txt").read_text().splitlines()) == 5 + 2
    reader.shell("predict=1")
    assert np.loadtxt("new.txt.prediction").shape == (sample_files.ROWS,)
    assert not reader.unread
