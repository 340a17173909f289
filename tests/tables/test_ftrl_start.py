"""Under FTRL a linear model starts at 0, so that L1 leaves it sparse."""

import numpy as np
import pytest

import paddle_lite as pl
from paddle_lite.config.load import load_config

PREAMBLE = """
from paddle_lite.config import *
settings(batch_size=8, learning_method=get_config_arg("rule", str, "ftrl"))
x, y = data_layer("x", 10), data_layer("y", 2)
def named(name, **attributes): return ParamAttr(name=name, **attributes)
def classes(source, name="w", **attributes):
    return fc_layer(source, 2, act=SoftmaxActivation(), param_attr=named(name, **attributes), bias_attr=False)
def cost(prediction): outputs(classification_cost(prediction, y))
"""
WIDE_AND_DEEP = """
deep = fc_layer(x, 3, param_attr=named("hidden"), bias_attr=False)
wide = fc_layer(x, 1, act=LinearActivation(), param_attr=named("w"), bias_attr=False)
terms = [identity_projection(wide), identity_projection(factorization_machine(x, 2, param_attr=named("v")))]
terms.append(full_matrix_projection(deep, 1, named("top")))
outputs(logistic_cost(mixed_layer(1, terms, act=SigmoidActivation()), y))
"""
LOW_LEVEL = "cost(Layer('p', 'fc', size=2, active_type='softmax', bias=False, inputs=Input('x', 'w'{})))"


@pytest.mark.parametrize(
    ("model", "rule", "at_zero"),
    [
        ("cost(classes(x))", "ftrl", {"w"}),
        ("cost(classes(x, l1_rate=1))", "ftrl", {"w"}),
        ("cost(classes(x, optimizer='ftrl'))", "adam", {"w"}),
        (LOW_LEVEL.format(""), "ftrl", {"w"}),
        (WIDE_AND_DEEP, "ftrl", {"w"}),
        ("cost(classes(x))", "adam", set()),
        ("cost(classes(x, initial_std=0.1))", "ftrl", set()),
        ("cost(classes(x, initial_min=-1, initial_max=1))", "ftrl", set()),
        (LOW_LEVEL.format(", initial_smart=True"), "ftrl", set()),
        ("default_initial_std(0.1); " + LOW_LEVEL.format(""), "ftrl", set()),
        ("cost(classes(embedding_layer(x, 3)))", "ftrl", set()),
        (
            "outputs(square_error_cost(fc_layer(x, 2, act=ReluActivation(), bias_attr=False), y))",
            "ftrl",
            set(),
        ),
        (
            "a = embedding_layer(x, 3); outputs(sum_cost(dot_prod_layer(a, embedding_layer(y, 3))))",
            "ftrl",
            set(),
        ),
    ],
)
def test_which_weights_start_at_zero(model, rule, at_zero, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that loading the config leaves the path as it was
    (tmp_path / "model.py").write_text(PREAMBLE + model)
    job = load_config(str(tmp_path / "model.py"), {"rule": rule}).job
    assert {each.name for each in job.parameters if not each.init.spread} == at_zero


def test_l1_leaves_only_the_weights_that_matter(tmp_path):
    """Features 1 and 2 give the label away. Each of the others occurs once, or never."""
    (tmp_path / "data").write_text("".join(f"{n % 2} {1 + n % 2}:1 {3 + n}:1\n" for n in range(200)))
    arguments = {"features": 400, "hidden": 0, "optimizer": "ftrl", "l1": 2}
    result = pl.train(
        "sparse_mlp",
        config_args=arguments,
        train_data=tmp_path / "data",
        num_passes=1,
        save_dir=tmp_path / "m",
    )
    weights = np.fromfile(result.checkpoint / "_prediction.w0", "<f4", offset=16)
    assert np.flatnonzero(weights).tolist() == [1, 2]
