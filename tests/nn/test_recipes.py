"""Follows docs/contributing/layers.md, with the page's own code."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from support.networks import Model

import paddle_lite as pl
from paddle_lite.config.load import load_config
from paddle_lite.errors import ConfigError
from paddle_lite.nn import activations, layers
from paddle_lite.nn.layer import LAYER_TYPES, is_built_in
from paddle_lite.nn.metrics import EVALUATOR_TYPES

PAGE = (Path(__file__).parents[2] / "docs" / "contributing" / "layers.md").read_text()
CODE = dict(re.findall(r'(?s)```\w+ title="(.*?)"\n(.*?)```', PAGE))
POINTS = np.random.default_rng(0).uniform(-1, 1, (400, 2)).round(3)
LABELS = POINTS.prod(axis=1) > 0  # No line separates the classes.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in (name for name in CODE if name.endswith(".py")):
        Path(name).write_text(CODE[name])
    np.savetxt("points.csv", np.c_[POINTS, LABELS], "%g", ",", header="a,b,y", comments="")
    before = [(types, dict(types)) for types in (LAYER_TYPES, EVALUATOR_TYPES, activations.ACTIVATIONS)]
    yield
    for types, built_in in before:
        types.clear()
        types.update(built_in)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def change_config(old, new):
    assert old in CODE["model.py"]
    Path("model.py").write_text(CODE["model.py"].replace(old, new))


@pytest.mark.parametrize("in_the_config", [False, True])
def test_a_users_layer_is_checked_trained_tested_and_scored(in_the_config):
    if in_the_config:
        change_config("import bilinear\n", CODE["bilinear.py"])
    check, _, test, predict = (run_command(*line.split()[1:]) for line in CODE["commands"].splitlines())
    assert {"_products.u", "_products.v", "_products.wbias"} <= set(re.findall(r"(\S+) +step=", check.stderr))
    assert "***" not in check.stderr
    scores = np.array(predict.stdout.split(), float)
    error = np.mean((scores > 0.5) != LABELS)
    assert error < 0.1
    assert float(re.search(r"error_evaluator=([\d.]+)", test.stderr)[1]) == pytest.approx(error)

    refusal = run_command("predict", "--model=model", "--data=points.csv", status=1).stderr
    assert re.search(r"unknown type 'bilinear'.*predict --config=FILE.*load\(model, config=FILE\)", refusal)
    assert "unknown type 'bilinear'" in python("import paddle_lite as pl; pl.load('model')").stderr
    imported = "import bilinear\n" + CODE["score.py"].replace(', config="model.py"', "")
    for code in (CODE["score.py"], imported):
        np.testing.assert_allclose(np.array(python(code + "print(*scores)").stdout.split(), float), scores)


def test_a_layer_with_no_define_takes_its_inputs_size():
    change_config(
        "prediction = fc_layer(products,",
        "import negate\nprediction = fc_layer(Layer('n', 'negate', inputs=products),",
    )
    for save_dir in ("first", "second"):  # Each run of the config declares the types again.
        pl.train("model.py", train_data="points.csv", save_dir=save_dir, num_passes=1)
    model = pl.load("second")
    np.testing.assert_array_equal(
        model.predict("points.csv", layers="n"), -model.predict("points.csv", layers="products")
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"bilinear", define', '"fc", define', "'fc' is built in"),
        ("initial_smart", "initial_smrt", "did you mean 'initial_smart'"),
        ("role, source.size", "role, 0", "the rows of 'u' must be a whole number"),
        ("return size,", "return 0,", "size is 4, but its inputs make it 0"),
        ('checks.number("scale", scale)', "{scale}", "not JSON serializable"),
    ],
)
def test_a_wrong_declaration_stops_the_config(old, new, message):
    Path("bilinear.py").write_text(CODE["bilinear.py"].replace(old, new))
    with pytest.raises(ConfigError, match=message):
        load_config("model.py", {})


def test_a_built_in_layer_needs_only_its_module_and_its_helper(tmp_path, monkeypatch):
    (added := tmp_path / "added").mkdir()
    Path("bilinear.py").rename(added / "bilinear.py")
    monkeypatch.setattr(layers, "__path__", [*layers.__path__, str(added)])
    try:
        exec(inspect.getsource(layers), vars(layers))
    finally:
        sys.modules.pop("paddle_lite.nn.layers.bilinear", None)
    assert is_built_in("bilinear")
    change_config("import bilinear\n", CODE["helper"])
    Path("model.py").write_text(Path("model.py").read_text() + "bilinear_layer(hidden, 3, name='b')\n")
    declared = load_config("model.py", {}).job.layers[-1]
    assert (declared.size, declared.parameters) == (3, {"u": "_b.u", "v": "_b.v"})

    model = Model()
    model.free("x", model.random.normal(size=(5, 3)))
    parameters = {role: model.weight(role, 3, 2) for role in "uv"}
    model.layer("out", "bilinear", 2, "x", parameters=parameters, options={"scale": 0.5})
    model.check(lambda w: 0.5 * (w["x"] @ w["u"]) * (w["x"] @ w["v"]))


def test_a_new_evaluator_is_logged_and_can_stop_a_run():
    evaluator = "import absolute_error\nEvaluator('error', 'absolute_error', [prediction, 'label'])\n"
    Path("model.py").write_text(CODE["model.py"] + evaluator)
    flags = {"train_data": "points.csv", "test_data": "points.csv", "save_dir": "model", "num_passes": 3}
    result = pl.train("model.py", **flags, early_stopping=1, early_stopping_metric="error")
    assert result.checkpoint.name == "pass-00002"  # The error falls with each pass, so the last is the best.
    expected = np.abs(pl.load("model").predict("points.csv") - LABELS).mean()
    assert result.test.evaluators["error"] == pytest.approx(expected, rel=1e-4)


def test_a_new_activation_reaches_configs_and_the_network():
    activations.ACTIVATIONS.update(eval("{" + CODE["activation"] + "}", vars(activations)))
    change_config('"tanh"', '"softsign"')
    assert "softsign" in {layer.activation for layer in load_config("model.py", {}).job.layers}
    model = Model()
    model.free("x", model.random.normal(size=(5, 3)), activation="softsign")
    model.check(lambda w: w["x"] / (1 + np.abs(w["x"])))


def test_scoring_a_model_of_built_in_layers_imports_no_config_dialect(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "compatibility" / "format-1-layers")
    scored = python("import sys, paddle_lite as pl; pl.load('norm').predict('rows.csv'); print(*sys.modules)")
    assert "paddle_lite.nn.layers" in scored.stdout.split(), scored.stderr
    assert "paddle_lite.config" not in scored.stdout.split()
