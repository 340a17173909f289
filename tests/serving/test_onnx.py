import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from support.command import run_command

import paddle_lite as pl
from paddle_lite import config

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

from paddle_lite.serving.onnx import graph  # noqa: E402


def run(inputs, path="model.onnx"):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (scores,) = onnxruntime.InferenceSession(path, options).run(["scores"], inputs)
    return scores


def assert_agrees(model, data, **layers):
    model.export("model.onnx", **layers)
    scores, expected = run(model.onnx_inputs(data, **layers)), model.predict(data, **layers)
    assert scores.shape == expected.shape and expected.std() > 1e-3
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "net", ["linear", "factorized", "bags", "activations", "projections", "arithmetic", "sequences"]
)
def test_every_layer_agrees_with_predict(shop, net):
    assert_agrees(shop.net(net), shop.test)
    assert_agrees(shop.net(net), shop.test, layers="logit")
    empty = shop.write("empty.csv", [dict.fromkeys(shop.test_rows[0], "") | {"id": "none"}])
    scores = run(shop.net(net).onnx_inputs(empty, layers="logit"))
    np.testing.assert_allclose(scores, shop.net(net).predict(empty, layers="logit"), atol=1e-5)


@pytest.mark.parametrize(
    "arguments", [{}, {"target": "size", "classes": 3}, {"target": "spent", "classes": 0}]
)
def test_the_scores_have_the_shape_of_predicts(shop, arguments):
    assert_agrees(shop.model(**arguments).model, shop.test)


def test_a_tower_takes_only_its_own_inputs(shop):
    model = shop.net("arithmetic")
    run_command("export", f"--model={model.checkpoint}", "--output=a.onnx", "--layer=vectors")
    inputs = model.onnx_inputs({"site": ["site1"], "price": [3], "hour": [1]}, layers="vectors")
    assert list(inputs) == ["fields"] and run(inputs, "a.onnx").shape == (1, 12)
    assert_agrees(model, shop.test, layers=["a", "vectors"])
    (described,) = onnx.load("model.onnx").metadata_props
    assert json.loads(described.value)["columns"]["fields"]["features"][0]["column"] == "site"


def test_sparse_vectors_with_values():
    random = np.random.default_rng(0)
    features = scipy.sparse.random(300, 41, density=0.1, format="csr", random_state=random)
    data = features, random.integers(2, size=300)
    model = pl.train("sparse_mlp", config_args={"features": 40}, train_data=data, save_dir=None).model
    assert_agrees(model, features)


def test_a_providers_sequences_of_ids(configs):
    Path("words.txt").write_text("1 2 3\n19 18\n0\n12 4 17 15\n" * 8)
    assert_agrees(pl.train(configs / "words.py", save_dir=None).model, [[1, 2, 3], [], [19], [0, 0, 12, 17]])


def test_repeated_keys_do_not_pair_with_themselves(shop):
    data = {"site": ["site1"] * 3, "price": [1, 2, 3], "hour": [0, 1, 2], "tags": ["a|a|b", "b|a|b|b", "c|c"]}
    assert_agrees(shop.net("factorized"), data, layers="logit")


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 3000])
@pytest.mark.parametrize("spread", ["hashes", "neighbours"])
def test_the_search_finds_exactly_the_known_keys(count, spread):
    from paddle_lite.serving.onnx.parameters import Parameters

    limits = np.iinfo(np.int64)
    ends = [limits.max, limits.min, 0, -1, limits.max - 1, limits.min + 1, 2**62, -(2**62)]
    others = np.random.default_rng(count).integers(limits.min, limits.max, 3000)
    every = np.concatenate([ends, others if spread == "hashes" else 2**60 + 2 * np.arange(3000)])

    class Saved:
        keyed = True
        parameter = lambda self, name: self  # noqa: E731
        keys = lambda self, name: every[:count]  # noqa: E731
        values = lambda self, name: np.arange(1, count + 1, dtype=np.float32)[:, None]  # noqa: E731

    built = graph.Graph()
    rows = Parameters(built, Saved()).rows("table", built.input("keys", np.int64, ["n"], ""))
    built.save(Path("model.onnx"), rows, ["n", 1], {})
    asked, known = (
        np.concatenate([every, every[8:] + 1]),
        dict(zip(every[:count], range(1, 3001), strict=False)),
    )
    assert run({"keys": asked})[:, 0].tolist() == [known.get(key, 0) for key in asked]


def test_large_tables_become_external_data(shop, monkeypatch, tmp_path):
    monkeypatch.setattr(graph, "MOST_BYTES_INSIDE", 100)
    model = shop.net("factorized")
    assert_agrees(model, shop.test)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    tensors = onnx.load("model.onnx", load_external_data=False).graph.initializer
    assert max(len(each.raw_data) for each in tensors) <= 16

    Path("moved").mkdir()
    for name in ("model.onnx", "model.onnx.data"):
        Path(name).rename(f"moved/{name}")
    np.testing.assert_allclose(
        run(model.onnx_inputs(shop.test), "moved/model.onnx"), model.predict(shop.test), atol=1e-5
    )


def test_a_layer_with_no_translation_is_refused_by_name(shop):
    Path("model.onnx").write_text("older")
    flags = f"--model={shop.net('recurrent').checkpoint}", "--output=model.onnx"
    message = run_command("export", *flags, status=1).stderr
    assert "layer 'memory' cannot be exported" in message and "'gated_recurrent'" in message
    assert Path("model.onnx").read_text() == "older"


def test_a_projection_with_no_translation_is_refused_by_name(shop):
    def model():
        config.settings(batch_size=50, num_passes=1)
        steps = config.embedding_layer(config.sequence_column("tags"), 2, name="steps")
        near = config.mixed_layer(6, config.context_projection(steps, 3), name="near")
        config.outputs(config.square_error_cost(config.fc_layer(config.last_seq(near), 1), spent()))

    def spent():
        config.TrainData(config.CsvData())
        return config.label_column("spent", 0)

    trained = pl.train(model, train_data=shop.train, save_dir=None).model
    with pytest.raises(pl.PaddleLiteError, match=r"layer 'near' .* projection 'context'"):
        trained.export("model.onnx")
    with pytest.raises(pl.PaddleLiteError, match="'steps' gives a sequence"):
        trained.export("model.onnx", layers="steps")
