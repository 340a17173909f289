"""Each shipped model over columns explains its scores, and gives them through ONNX and when compact."""

import numpy as np
import pytest

import paddle_lite as pl

onnxruntime = pytest.importorskip("onnxruntime")

CLICKS = {"label": "click", "columns": "site:hour:price:tags"}
TEXT = {"text": "query", "label": "size"}
MODELS = {
    **{model: ("click_model", CLICKS | {"model": model}) for model in ("lr", "fm", "deepfm", "dcn")},
    "text": ("text_classifier", TEXT),
    "embedded text": ("text_classifier", TEXT | {"width": 8, "characters": "2:3"}),
    "several labels": ("text_classifier", TEXT | {"label": "tags", "labels": "several"}),
    "two_tower": ("two_tower", {}),
    "recommender": ("recommender", {"cosine": 0}),
    "cosines": ("recommender", {"cosine": 1, "user_features": "size", "history": "tags"}),
}


def columns_of(rows):
    table = {name: [row[name] for row in rows] for name in rows[0]}
    return table | {"user": table["site"], "item": table["hour"], "rating": table["spent"]}


@pytest.mark.parametrize("name", MODELS)
def test_it_explains_and_exports(shop, name, caplog):
    (config, arguments), data = MODELS[name], columns_of(shop.test_rows)
    flags = {"config_args": arguments, "num_passes": 3, "verbose": False}
    model = pl.train(config, train_data=columns_of(shop.train_rows), **flags).model
    scores = model.predict(data)
    assert scores.std(axis=0).min() > 1e-3

    model.export("model.onnx")
    (served,) = onnxruntime.InferenceSession("model.onnx").run(None, model.onnx_inputs(data))
    np.testing.assert_allclose(served, scores, rtol=0, atol=1e-5)
    model.export("small", compact=True)
    np.testing.assert_array_equal(pl.load("small").predict(data), scores)
    if config == "recommender":
        assert pl.load("small").recommend(data, 2) == model.recommend(data, 2)

    # What the effects leave of the logit is that of a row with no features, which depends only on the class.
    logits = scores.reshape(len(scores), -1).astype(np.float64)
    if config == "click_model" or name == "several labels":
        logits = np.log(logits / (1 - logits))
    elif config == "text_classifier":
        logits = np.log(logits) - np.log(logits).mean(axis=1, keepdims=True)
    left = logits.max(axis=1) - [sum(row.values()) for row in model.explain(data, None)]
    tolerance = 0.02 * np.ptp(logits) if name in ("deepfm", "dcn") else 1e-4
    for chosen in np.unique(classes := logits.argmax(axis=1)):
        assert np.ptp(left[classes == chosen]) < tolerance
    assert len(model.top_features(data, 3)) == 3 and "adding up" not in caplog.text
