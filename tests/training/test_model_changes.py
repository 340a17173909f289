"""A config that is not the saved model's."""

from pathlib import Path

import pytest

import paddle_lite as pl
from paddle_lite.errors import CheckpointError

CONFIG = """
from paddle_lite.config import *
settings(batch_size=4, learning_method="adagrad", learning_rate=0.1, num_passes=1)
TrainData(CsvData("data.csv"))
TestData(CsvData("data.csv"))
bag = key_columns(["a", bucketed("x", per_doubling=2)], name="bag")
fields = key_columns(["b", "c"], fields=True, name="fields")
vectors = embedding_layer(fields, 2, param_attr=ParamAttr(name="vectors"))
hidden = fc_layer([vectors, numeric_columns(["x", "y"])], 3, act=ReluActivation(), name="hidden")
prediction = fc_layer([bag, hidden], 3, act=SoftmaxActivation(), name="prediction", bias_attr=True)
outputs(classification_cost(prediction, label_column("label", 3)))
"""
USES = {
    "test": {"job": "test"},
    "new run": {"init_model_path": "m", "save_dir": "next"},
    "resume": {"resume": True, "num_passes": 2},
}


def run(*edit, labels="pqr", **flags):
    Path("model.py").write_text(CONFIG.replace(*edit) if edit else CONFIG)
    rows = (f"{label},{label},b{n % 2},c{n % 3},{n},{n % 4}\n" for n, label in enumerate(labels * 4))
    Path("data.csv").write_text("label,a,b,c,x,y\n" + "".join(rows))
    return pl.train("model.py", **{"save_dir": "m"} | flags)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("bias_attr=True", "bias_attr=False", "'_prediction.wbias' would be left unread"),
        ("per_doubling=2", "per_doubling=4", r"per_doubling=2\), and would now read .*per_doubling=4"),
        ('["a", b', '["a", "c", b', r"did not include categorical\('c'\)"),
        ('name="bag"', 'name="bag", combine="mean"', "combine='mean'"),
        ('["b", "c"]', '["c", "b"]', r"'_hidden.w0' would read its columns in another order"),
        ('["x", "y"]', '["y", "x"]', r"numeric\('y'\) in place of numeric\('x'\)"),
        ('["x", "y"]', '["x", "y"], log=True', "log=True"),
        ("Relu", "Tanh", "'hidden' had the activation relu"),
    ],
)
def test_it_is_refused_by_name(use, old, new, named):
    run()
    with pytest.raises(CheckpointError, match=f"{named}.*--allow_model_change"):
        run(old, new, **USES[use])


@pytest.mark.parametrize("use", ["test", "new run"])
def test_the_flag_allows_it(use, capsys):
    run()
    run("bias_attr=True", "bias_attr=False", allow_model_change=True, **USES[use])
    assert "Differs from the saved model: the saved '_prediction.wbias'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "edit",
    [
        ('"a", bucketed("x", per_doubling=2)', 'bucketed("x", per_doubling=2), "a"'),
        ('name="bag"', 'name="keys"'),
        ('"label", 3', '"label", ["p", "q", "r"]'),
    ],
)
def test_what_changes_no_score_is_accepted(edit):
    assert run().test.cost == pytest.approx(run(*edit, job="test").test.cost, rel=1e-6)


@pytest.mark.parametrize("strategy", ["fail", "rand", "zero"])
def test_classes_stay_with_the_output_weights(strategy):
    run()
    second = run(labels="qr", load_missing_parameter_strategy=strategy, **USES["new run"])
    assert pl.load(second.checkpoint).classes == ["p", "q", "r"]


def test_a_new_output_layer_has_new_classes():
    run()
    flags = USES["new run"] | {"load_missing_parameter_strategy": "rand", "allow_model_change": True}
    second = run('name="prediction"', 'name="other"', labels="xyz", **flags)
    assert pl.load(second.checkpoint).classes == ["x", "y", "z"]
