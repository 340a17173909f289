import csv
import io
import logging
import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import scipy.sparse
from support.command import run_command
from xxhash import xxh64_intdigest

import paddle_lite as pl
from paddle_lite import config


def key_of(column, text, characters=False):
    return xxh64_intdigest(text.encode(), (xxh64_intdigest(column.encode()) + characters) % 2**64)


def table_of(model, name):
    """By unsigned key."""
    model.export("model.npz")
    with np.load("model.npz") as archive:
        return dict(
            zip(archive[f"keys/{name}"].view(np.uint64).tolist(), archive[f"weights/{name}"], strict=True)
        )


def trained(data, build, classes=2, label="click"):
    """`build` gives the layers under the prediction, whose weights are named w0, w1 and so on."""

    def model():
        config.settings(batch_size=32, learning_method="adam", learning_rate=0.05, num_passes=3)
        config.TrainData(config.CsvData())
        parts = build()
        weights = [config.ParamAttr(name=f"w{i}") for i in range(len(parts))]
        prediction = config.fc_layer(parts, classes, config.SoftmaxActivation(), param_attr=weights)
        config.outputs(config.classification_cost(prediction, config.label_column(label, classes)))

    return pl.train(model, train_data=data, save_dir=None).model


def logit(probability):
    return np.log(probability / (1 - probability))


def test_a_linear_models_effects_are_its_terms(shop):
    def build():
        features = ["site", config.multi_valued("tags"), config.ngrams("query", 2)]
        return [config.key_columns(features, combine="mean"), config.numeric_columns(["hour", "spent"])]

    model = trained(shop.train, build)
    weights = {key: row[1] - row[0] for key, row in table_of(model, "w0").items()}
    slopes = np.diff(np.load("model.npz")["weights/w1"])[:, 0]
    for row, found in zip(shop.test_rows, model.explain(shop.test, None), strict=True):
        words = re.findall(r"\w+|!", row["query"].lower())
        texts = [("site", row["site"]), *(("tags", x) for x in row["tags"].split("|") if x)]
        texts += [("query", x) for x in (*words, *map(" ".join, pairwise(words)))]
        terms = {
            f"{c}={x}": n * weights.get(key_of(c, x), 0) / len(texts) for (c, x), n in Counter(texts).items()
        }
        terms |= {"hour": slopes[0] * row["hour"], "spent": slopes[1] * row["spent"]}
        assert found == pytest.approx({name: term for name, term in terms.items() if term}, abs=1e-6)
        assert list(map(abs, found.values())) == sorted(map(abs, found.values()), reverse=True)
    assert model.explain(shop.test, 2) == [dict(list(x.items())[:2]) for x in model.explain(shop.test, None)]

    strongest = model.top_features(shop.test, 1000)
    assert [abs(x.weight) for x in strongest] == sorted((abs(x.weight) for x in strongest), reverse=True)
    for feature, weight, _, label in strongest:
        expected = weights[key_of(*feature.split("="))] if "=" in feature else slopes[int(feature == "spent")]
        assert weight == pytest.approx(expected, rel=1e-4) and label is None
    counts = {each.feature: each.rows for each in strongest}
    assert counts["tags=a"] == sum("a" in row["tags"] for row in shop.test_rows)


def test_with_more_classes_the_likeliest_is_explained(shop):
    model = trained(shop.train, lambda: [config.key_columns("site")], 3, "size")
    table, likeliest = table_of(model, "w0"), model.predict(shop.train).argmax(axis=1)
    for row, found, chosen in zip(shop.train_rows, model.explain(shop.train), likeliest, strict=True):
        weights = table[key_of("site", row["site"])]
        assert found == pytest.approx({f"site={row['site']}": weights[chosen] - weights.mean()}, abs=1e-5)
    labels = {each.feature: each.label for each in model.top_features(shop.train)}
    assert labels == {f"site={row['site']}": row["size"] for row in shop.train_rows}


def test_other_models_get_integrated_gradients(shop):
    torch = pytest.importorskip("torch")

    def build():
        fields = config.key_columns(["site", "hour"], fields=True)
        vectors = config.embedding_layer(fields, 3, param_attr=config.ParamAttr(name="vectors"))
        return [config.fc_layer([vectors, config.numeric_columns("spent")], 4, name="hidden")]

    model = trained(shop.train, build)
    table, archive = table_of(model, "vectors"), np.load("model.npz")
    first = torch.tensor(np.vstack([archive["weights/_hidden.w0"], archive["weights/_hidden.w1"]]))
    bias, last = torch.tensor(archive["weights/_hidden.wbias"]), torch.tensor(np.diff(archive["weights/w0"]))
    for row, found in zip(shop.train_rows[:20], model.explain(shop.train), strict=False):
        x = np.hstack([*(table[key_of(name, str(row[name]))] for name in ("site", "hour")), row["spent"]])
        path = torch.tensor(
            np.outer((np.arange(2000) + 0.5) / 2000, x), dtype=torch.float32, requires_grad=True
        )
        (torch.tanh(path @ first + bias) @ last).mean().backward()
        terms = np.add.reduceat(path.grad.sum(0).numpy() * x, [0, 3, 6])
        names = f"site={row['site']}", f"hour={row['hour']}", "spent"
        assert found == pytest.approx({a: b for a, b in zip(names, terms, strict=True) if b}, abs=1e-3)


@pytest.mark.parametrize(
    ("net", "tolerance"),
    [
        *((net, 1e-5) for net in ("linear", "factorized", "bags")),
        *((net, 0.03) for net in ("activations", "projections", "arithmetic", "sequences", "recurrent")),
    ],
)
def test_effects_add_up_to_the_logit(shop, net, tolerance, caplog):
    """What is left over is the logit of a row with no features. Only empty sequences change that."""
    model = shop.net(net)
    data = shop.write("data.csv", [row for row in shop.test_rows if row["tags"].count("|") == 1][:30])
    logits = logit(model.predict(data).astype(np.float64))
    left = logits - [sum(row.values()) for row in model.explain(data, None)]
    assert np.ptp(left) < tolerance * np.ptp(logits)
    assert not caplog.text


def test_a_cosine_is_split_between_its_two_vectors(shop):
    def build():
        towers = (config.embedding_layer(config.key_columns(x, name=x), 3) for x in ("site", "hour"))
        return [config.cos_sim(*towers, scale=3, name="cosine")]

    model = trained(shop.train, build)
    halves = model.predict(shop.train, layers="cosine") / 2
    found = [list(row.values()) for row in model.explain(shop.train, layer="cosine")]
    np.testing.assert_allclose(found, np.column_stack([halves, halves]), atol=1e-5)


def test_a_model_that_the_method_does_not_suit_gets_a_warning(shop, caplog):
    def build():
        steep = config.ParamAttr(initial_std=1e5)
        return [config.fc_layer(config.key_columns("site"), 1, param_attr=steep)]

    with caplog.at_level(logging.WARNING):
        trained(shop.train, build).explain(shop.train)
    assert "far from adding up" in caplog.text


def test_every_name_is_the_text_of_its_key():
    random, pieces = np.random.default_rng(0), [*"aB7 .|\t'é好İ\u00a0\u00adß", "7.0", "NA", " ", "e\u0301"]
    texts = ["".join(random.choice(pieces, random.integers(8))) for _ in range(400)]
    data = {"text": texts, "list": texts[::-1], "click": random.integers(2, size=400)}

    def build():
        return [
            config.key_columns(
                [config.ngrams("text", 3), config.char_ngrams("text", 2, 4), config.multi_valued("list")]
            )
        ]

    model = trained(data, build)
    table, named = table_of(model, "w0"), set()
    for feature, weight, _, _ in model.top_features(data, 10**6):
        text = re.sub(r"^list=(\d+)\.0+$", r"list=\1", feature)[5:]
        named.add(key := key_of(feature[:4], text, feature[4] == "~"))
        assert weight == pytest.approx(np.diff(table[key])[0], rel=1e-4)
    assert named == table.keys()


@pytest.mark.parametrize(
    ("price", "logarithmic", "given"),
    [
        (7.5, "7 to 10.31", "=5 to 20.5"),
        (-1, "-1.828 to -1", "<5"),
        (0.2, "-0.4142 to 0.4142", "<5"),
        (20.5, "15 to 21.63", ">=20.5"),
        (math.nan, "", "="),
    ],
)
def test_buckets_crosses_and_missing_values_have_names(price, logarithmic, given):
    def build():
        crossed = config.crossed("site", config.bucketed("price", [5, 20.5]))
        return [
            config.key_columns([config.bucketed("price"), crossed, config.multi_valued("tags")], fields=True)
        ]

    data = {"price": [price] * 2, "site": ["a.org"] * 2, "tags": ["", "x|y"], "click": [0, 1]}
    shared = {f"price={logarithmic}", f"site=a.org & price{given}"}
    assert list(map(set, trained(data, build).explain(data))) == [
        shared | {"tags="},
        shared | {"tags=x", "tags=y"},
    ]


def test_features_without_columns_are_named_by_index():
    random = np.random.default_rng(0)
    features = scipy.sparse.random(200, 11, density=0.3, format="csr", random_state=random)
    arguments, labels = {"features": 10, "hidden": 0}, random.integers(2, size=200)
    model = pl.train("sparse_mlp", config_args=arguments, train_data=(features, labels), save_dir=None).model
    model.export("model.npz")
    terms = features.toarray() * np.load("model.npz")["weights/_prediction.w0"].T
    for row, found in zip(terms, model.explain(features, None), strict=True):
        assert found == pytest.approx({f"features[{i}]": row[i] for i in np.flatnonzero(row)}, abs=1e-6)
    assert model.explain(features[:0]) == []


def test_the_command_writes_what_python_gives(shop):
    result = shop.model(target="size", classes=3, ids=True)
    flags = "predict", f"--model={result.checkpoint}", f"--data={shop.test}", "--explain=9"
    header, *lines = csv.reader(io.StringIO(run_command(*flags, "--header").stdout))
    assert header[:5] == ["id", "class", "probability", "feature_1", "effect_1"] and len(header) == 21
    expected = result.model.explain(shop.test, 9)
    assert {len(row) for row in expected} > {9}
    for line, row in zip(lines, expected, strict=True):
        assert line[3::2] == [*row, *[""] * (9 - len(row))]
        assert [np.float32(x) for x in line[4::2] if x] == list(row.values())

    run_command(*flags, "--output=scores.parquet")
    table = pyarrow.parquet.read_table("scores.parquet")
    assert table.column_names == header
    assert table["effect_9"].to_pylist() == [[*row.values(), *[None] * 9][8] for row in expected]


def test_inspect_lists_the_planted_features(shop):
    trained(shop.train, lambda: [config.key_columns(["site", "hour", config.ngrams("query")])]).save("model")
    header, *lines = run_command(
        "inspect", "--model=model", "--top=4", f"--data={shop.train}"
    ).stdout.splitlines()
    assert header.split() == ["Weight", "Rows", "Feature"]
    assert {line.split()[2] for line in lines} == {f"site=site{number}" for number in (0, 3, 6, 9)}
    assert (
        "twice" in run_command("inspect", "--model=model", "--top=4", "--data=-", status=1, input="").stderr
    )


def test_inspect_reads_a_providers_data(configs):
    Path("words.txt").write_text("1 2 3\n19 18\n" * 16)
    pl.train(configs / "words.py", save_dir="model")
    flags = "--model=model", "--data=words.txt", f"--config={configs / 'words.py'}"
    lines = [line.split() for line in run_command("inspect", *flags).stdout.splitlines()[1:]]
    assert {name for weight, _, name in lines if float(weight) > 0} == {"words[18]", "words[19]"}


def test_a_model_with_no_gradient_is_refused(shop):
    def tree():
        config.settings(batch_size=100, num_passes=1)
        vectors = config.embedding_layer(config.key_columns("site"), 2)
        config.outputs(config.hsigmoid(vectors, config.label_column("size", 3), name="tree"))

    with pytest.raises(pl.PaddleLiteError, match="'tree' has no gradient"):
        pl.train(tree, train_data=shop.train, save_dir=None).model.explain(shop.test)


def test_mistakes_are_named(shop):
    model = shop.model().model
    with pytest.raises(pl.PaddleLiteError, match="unlike 'bag'"):
        model.explain(shop.test, layer="bag")
    with pytest.raises(pl.PaddleLiteError, match="top must be a whole number"):
        model.explain(shop.test, 0)
    for method in (model.explain, model.top_features, model.onnx_inputs):
        with pytest.raises(pl.PaddleLiteError, match="column 'price': 'dear' is not a finite number"):
            method({name: [value] for name, value in (shop.test_rows[1] | {"price": "dear"}).items()})
        with pytest.raises(pl.PaddleLiteError, match="'price'"):
            method(shop.write("short.csv", shop.test_rows, without=["price"]))
