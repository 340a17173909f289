import sys
from pathlib import Path

import pytest

from paddle_lite.config.load import load_config, shipped_configs
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource
from paddle_lite.optim import OPTIMIZERS

READING = {"skip_bad_lines": 0, "cache": True}
MODEL = "\noutputs(mse_cost(fc_layer(x, 4), y))\n"


def test_config_args(load, refusal):
    text = """
        assert get_config_arg("flag", bool, False) is True and get_config_arg("empty", bool, 7) == 7
        assert get_config_arg("absent", int) is None
        outputs(fc_layer([x, y], get_config_arg("width", int, 3)))
    """
    loaded = load(text, {"flag": "true", "empty": "", "width": "5", "widht": "6", "use_gpu": "0"})
    assert loaded.job.layers[-1].size == 5
    assert loaded.ignored == ("config_args key widht (the config never reads it; did you mean 'width'?)",)
    assert "flag must be 1, 0, true or false" in refusal(text, {"flag": "yes"})
    assert "width=wide is not a valid int" in refusal(text, {"flag": "1", "width": "wide"})


def test_a_file_saved_on_windows(load):
    clean = load(MODEL)
    path = Path("model.py")
    text = path.read_text() + "# größe"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_config("model.py", {}) == clean
    path.write_text(text, encoding="utf-16")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load_config("model.py", {})


def test_python_2_names(load):
    loaded = load("""
        import cPickle
        from paddle.trainer.config_parser import Outputs
        from paddle.trainer_config_helpers.layers import fc_layer
        outputs(fc_layer([x, y], cPickle.loads(cPickle.dumps(len(xrange(6 / 2))))))
    """)
    assert loaded.job.layers[-1].size == 3


def test_imports_are_fresh_for_each_config(tmp_path):
    (tmp_path / "batch_choice.py").write_text("BATCH = 6")
    for folder, size in (("first", 2), ("second", 3)):
        (tmp_path / folder).mkdir()
        Path(folder, "net.py").write_text(f"from paddle_lite.config import *\nx = data_layer('x', {size})")
        Path(folder, "end.conf").write_text("Settings(batch_size=BATCH)\nOutputs(net.x)")
        Path(folder, "main.conf").write_text("import net\nfrom batch_choice import BATCH\nImport('end.conf')")
    for folder, size in (("first", 2), ("first", 2), ("second", 3), ("first", 2)):
        loaded = load_config(f"{folder}/main.conf", {})
        assert (loaded.job.layers[0].size, loaded.job.batch_size) == (size, 6)
        assert loaded.files == (Path(folder, "main.conf"), Path(folder, "end.conf"))
    assert sys.path.count(str(tmp_path / "first")) == 1


def test_provider_sources(load, tmp_path):
    job = load(
        "define_py_data_sources2(['a', 'b'], 'test.list', 'm', ('f', 'g'), ({'k': len}, None))" + MODEL
    ).job
    assert job.train_data == DataSource("provider", ("a", "b"), None, {"module": "m", "object": "f"})
    assert job.test_data == DataSource("provider", (), "test.list", {"module": "m", "object": "g"})
    assert (job.train_data.provider_args, job.test_data.provider_args) == ({"k": len}, None)
    assert [path.name for path in tmp_path.iterdir()] == ["model.py"]


def test_data_flags_become_a_providers_entries(load, refusal):
    for name in ("b.txt", "a.txt", "[odd].dat"):
        Path(name).touch()
    text = "define_py_data_sources2('train.list', None, 'm', 'f', {'k': 1})" + MODEL
    assert load(text).job.test_data is None
    job = load(text, train_data=["*.txt", "[odd].dat"], test_data=["not a file"]).job
    assert (job.train_data.files, job.train_data.list_file) == (("a.txt", "b.txt", "[odd].dat"), None)
    assert (job.test_data.files, job.test_data.provider_args) == (("not a file",), {"k": 1})
    assert "no file matches '*.csv'" in refusal(text, train_data=["*.csv"])
    assert "does not say how to read --train_data" in refusal(MODEL, train_data=["a.txt"])


@pytest.mark.parametrize(
    ("source", "format", "options"),
    [
        ("SimpleData(files='a.list', feat_dim=100)", "simple", {"feat_dim": 100}),
        ("PyData('a.list', 'm', 'f', 'k')", "legacy_provider", {"module": "m", "object": "f", "args": "k"}),
        ("LibsvmData('a*', x, 'y')", "libsvm", {"features": "x", "label": "y", "classes": 4} | READING),
    ],
)
def test_test_data_reuses_the_training_format(load, source, format, options):
    job = load(f"TrainData({source})" + MODEL, test_data=["held_out"]).job
    assert (job.train_data.format, job.train_data.options) == (format, options)
    assert job.test_data == DataSource(format, ("held_out",), None, options)


def test_sparse_mlp_defaults_to_generated_clicks():
    assert "sparse_mlp" in shipped_configs()
    loaded = load_config("sparse_mlp", {"local": "1"})
    sources = (loaded.job.train_data, loaded.job.test_data)
    assert [(each.format, each.options["stream"]) for each in sources] == [
        ("generated_clicks", 0),
        ("generated_clicks", 1),
    ]
    assert "auc" in [each.name for each in loaded.job.evaluators]


def test_sparse_mlp_on_files():
    arguments = {"features": "50", "classes": "20", "hidden": "0", "l1": "0.5"}
    job = load_config("sparse_mlp", arguments, train_data=["a*"]).job
    options = {"features": "features", "label": "label", "classes": 20} | READING
    assert (job.train_data, job.test_data) == (DataSource("libsvm", ("a*",), None, options), None)
    assert [(each.rows, each.width, each.optimizer.l1) for each in job.parameters] == [
        (51, 20, 0.5),
        (1, 20, 0),
    ]
    assert "auc" not in [each.name for each in job.evaluators]
    assert load_config("sparse_mlp", arguments, test_data=["b"]).job.train_data is None


@pytest.mark.parametrize("rule", [*OPTIMIZERS, "nesterov"])
def test_sparse_mlp_takes_every_rule(rule):
    loaded = load_config("sparse_mlp", {"optimizer": rule})
    assert {each.optimizer.rule for each in loaded.job.parameters} == {rule.replace("nesterov", "momentum")}
    assert loaded.ignored == ()


@pytest.mark.parametrize(
    ("config", "arguments", "advice"),
    [
        ("sparse_mpl", {}, "did you mean 'sparse_mlp'"),
        ("sparse_mlp", {"hiden": "3"}, "did you mean 'hidden'"),
        ("sparse_mlp", {"optimizer": "adamx"}, "did you mean 'adamax'"),
        ("sparse_mlp", {"classes": "1"}, "classes 2 or more"),
        ("sparse_mlp", {"classes": "3"}, "give files with --train_data"),
        (".", {}, "cannot read"),
    ],
)
def test_wrong_names_and_arguments(config, arguments, advice):
    with pytest.raises(ConfigError, match=advice):
        load_config(config, arguments)
