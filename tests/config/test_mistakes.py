import pytest

from paddle_lite.compat import v1_compat

MODEL = "\noutputs(mse_cost(fc_layer(x, 4), y))\n"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("Settings(lerning_rate=1)", "did you mean 'learning_rate'?"),
        ("Settings(momentum=0.9)", "default_momentum"),
        ("Settings(learning_method='adm')", "did you mean 'adam'?"),
        ("Settings(learning_method='sgd')", "plain SGD is 'momentum'"),
        ("Settings(learning_method='adam', adam_beta1=1)", "adam_beta1 must be at least 0 and below 1"),
        ("Settings(learning_rate=float('nan'))", "finite"),
        ("Settings(learning_rate_schedule='exp')", "learning_rate_decay_a"),
        ("Settings(learning_rate_args='1,2')", "must look like"),
        ("Settings(algorithm='owlqn')", "does not support"),
        ("batch_size(128)", "Settings(batch_size=...)"),
        ("settings(8, learning_method=AdamOptimizer)", "AdamOptimizer without parentheses"),
        ("fc_layer(x, 4, act=ReluActivation)", "ReluActivation without parentheses"),
        ("fc_layer(x, 4, param_atr=None)", "did you mean 'param_attr'?"),
        ("mse_cost(y, y, wieght=None)", "did you mean 'weight'?"),
        ("ParamAttr(l2rate=1)", "did you mean 'l2_rate'?"),
        ("ParamAttr(initial_min=1)", "together"),
        ("Input('x', decay_rat=1)", "did you mean 'decay_rate'?"),
        ("fc_layr(x, 4)", "did you mean 'fc_layer'?"),
        ("fc_layer(x, 5 / 2)", "write //"),
        ("fc_layer(x, 0)", "needs a size"),
        ("fc_layer(None, 2)", "expected a layer"),
        ("Layer('h', 'adto', inputs='x')", "did you mean 'addto'?"),
        ("Layer('h', 'fc', size=2, inputs='xx')", "did you mean 'x'?"),
        ("Layer('h', 'fc', size=2, inputs='x', activ_type='tanh')", "did you mean 'active_type'?"),
        ("Layer('h', 'fc', size=2, inputs='x', active_type='than')", "did you mean 'tanh'?"),
        ("Layer('h', 'mixed', size=2, inputs='x')", "projection"),
        ("Layer('h', 'concat', size=2, inputs=['x', 'y'])", "make it 104"),
        ("Layer('h', 'cos', inputs='x')", "must be 2, not 1"),
        ("Outputs('yy')", "did you mean 'y'?"),
        ("Inputs('x')", "reads the data layer 'y'"),
        ("data_layer('x', 3)", "unique"),
        ("addto_layer([x, y])", "'x' has 100, 'y' has 4"),
        ("mse_cost(x, y)", "'x' has 100, 'y' has 4"),
        ("mse_cost(y, y, weight=x)", "must have size 1"),
        ("mixed_layer(8, identity_projection(x, offset=93))", "pass the end"),
        ("mixed_layer(8, identity_projection(x))", "gives 100"),
        ("classification_cost(fc_layer(x, 4), y)", "SoftmaxActivation"),
        ("fc_layer(x, 4, SoftmaxActivation(), layer_attr=ExtraAttr(drop_rate=0.5))", "softmax"),
        ("fc_layer([x, y], 2, param_attr=ParamAttr(name='w'))", "[4, 2] here but [100, 2] at model.py:5"),
        ("fc_layer(x, 2, name='../up')", "cannot be a file"),
        ("fc_layer(x, 2, param_attr=ParamAttr(name='model.py'))", "name of a config file"),
        ("TrainData(ProtoData(files='a'))", "ProtoData is a part of PaddlePaddle v1"),
        ("recurrent_group(step=None, input=x)", "recurrent_group is a part of PaddlePaddle v1"),
        ("from paddle.trainer_config_helpers import ctc_layer", "ctc_layer is a part of PaddlePaddle v1"),
        ("import paddle.v2", "paddle.v2 is a part of PaddlePaddle v1"),
        ("Layer('h', 'ctc', inputs='x')", "does not support"),
        ("Import('model.py')", "imports itself"),
        ("Import('absent.py')", "cannot read absent.py"),
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit('stop')", "stop"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, line, advice):
    message = refusal(line + MODEL)
    assert message.startswith("model.py:5: ")
    assert advice in message


@pytest.mark.parametrize(
    "name", ["a/b", "a\\b", "..", "a\0", "w" * 201, "done", "path.txt", "manifest.json", "State", "keys"]
)
def test_a_parameter_name_must_be_a_safe_file_name(refusal, name):
    assert "cannot be a file in a checkpoint" in refusal(f"ParamAttr(name={name!r})")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("print 'hello'", "write print(...)"),
        ("raise ValueError, 'no'", "raise Error(message)"),
        ("n = 10L", "without its L"),
        ("n = 0755", "0o755"),
        ("1 <> 2", "write !="),
        ("{}.iteritems()", "write .items()"),
        ("map(int, '12')[0]", "list(...)"),
        ("range(4 / 2)", "write //"),
        ("fc_layer(x, 5 / 2)", "divide with //"),
    ],
)
def test_python_2_code_that_is_run_as_python_3_gets_its_fix(refusal, line, advice):
    message = refusal(line + MODEL, {"python": "3"})
    assert message.startswith("model.py:5: ")
    assert advice in message


def test_missing_parts(refusal):
    assert "batch_size is not set" in refusal("", preamble="")
    assert "no outputs" in refusal("")
    assert "from paddle_lite.config import *" in refusal("data_layer('x', 1)", preamble="")


def test_an_error_in_an_imported_module_names_that_module(refusal, tmp_path):
    (tmp_path / "old_code.py").write_text("try:\n    pass\nexcept ValueError, error:\n    pass\n")
    message = refusal("import old_code", {"python": "3"})
    assert message.startswith(f"{tmp_path / 'old_code.py'}:3: ")
    assert "except Error as name" in message


def test_an_error_inside_a_library_names_the_users_line():
    with pytest.raises(ValueError) as caught:
        exec(compile("import json\njson.loads('{')", "provider.py", "exec"), {})
    message = v1_compat.user_code_error(caught.value, "provider process")
    assert message.startswith("provider.py:2: in provider process: JSONDecodeError: ")
