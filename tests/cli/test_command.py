import os
import pickle
import resource
from importlib.metadata import version
from pathlib import Path

import pytest
from support.command import run_command

from paddle_lite.checkpoint.files import DamagedCheckpoint
from paddle_lite.compat import user_code
from paddle_lite.config.load import load_config, shipped_configs
from paddle_lite.errors import ConfigError
from paddle_lite.training.stopping import Stopped

SMALL = ["train", "--config=sparse_mlp", "--save_dir=out", "--train_data=data", "--config_args=features=9"]
GOOD = "1 3:1\n0 4:1\n"
DENSE_CONFIG = """
Settings(batch_size=2)
TrainData(SimpleData(files="list", feat_dim=2))
Layer(name="x", type="data", size=2)
Layer(name="label", type="data", size=2)
Layer(name="p", type="fc", size=2, active_type="softmax", inputs=["x"])
Layer(name="cost", type="multi-class-cross-entropy", inputs=["p", "label"])
Inputs("x", "label")
Outputs("cost")
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").write_text(GOOD)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


def error_of(*arguments, **options):
    """The last line of a command that fails."""
    line = run_command(*arguments, status=1, **options).stderr.splitlines()[-1]
    assert line.startswith("paddle-lite: error: ")
    assert len(line) < 400
    assert not list(Path().glob("out/*pass*"))
    return line


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["train", "-help"], ["--version"]])
def test_help_does_not_import_numpy(arguments):
    result = run_command(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "click" in result.stderr
    assert "numpy" not in result.stderr
    assert ("Usage:" if arguments != ["--version"] else version("paddle-lite")) in result.stdout


def test_a_printed_config_trains():
    assert "sparse_mlp" in run_command("configs").stdout
    assert "did you mean 'sparse_mlp'" in error_of("configs", "sparse_mpl")
    Path("mine.py").write_text(run_command("configs", "sparse_mlp").stdout)
    assert " Pass=0 Batch=1 samples=2 " in run_command(*SMALL, "--config=mine.py", "--num_passes=1").stderr


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        (GOOD + "1 12:1\n", [], ["data", "3", "12"]),
        (GOOD + "1 4:abc\n", [], ["data", "3", "abc"]),
        ("", [], ["empty", "data"]),
        (GOOD, ["--train_data=absent"], ["absent"]),
        (GOOD, ["--save_dir=data/out"], ["cannot write to save_dir data/out"]),
        (GOOD, ["--config_args=features=100000000000"], ["memory", "_hidden.w0"]),
        (GOOD, ["--config=sparse_mpl"], ["did you mean 'sparse_mlp'"]),
        (GOOD, ["--start_pass=3"], ["out/pass-00002", "does not exist"]),
        (GOOD, ["--init_model_path=absent"], ["no checkpoint at absent"]),
        (GOOD, ["--job=test"], ["needs test data"]),
        (GOOD, ["--num_passes=x"], ["--num_passes"]),
    ],
)
def test_bad_input_gets_a_short_message(data, flags, words):
    Path("data").write_text(data)
    message = error_of(*SMALL, *flags)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("batch_size=2", "batch_size=2, learning_rat=1", ["model.py", "2", "learning_rat"]),
        ('type="fc"', 'type="fcc"', ["model.py", "6", "fcc"]),
        ('name="x", type="data", size=2', 'name="x", type="data", size=3', ["'x'", "3", "2"]),
        ("", "", ["rows", "2"]),
    ],
    ids=["setting", "layer", "layer width", "line width"],
)
def test_a_bad_config_or_width_gets_a_short_message(old, new, words):
    Path("list").write_text("rows\n")
    Path("rows").write_text("1 0.5 0.5\n0 0.5\n")
    Path("model.py").write_text(DENSE_CONFIG.replace(old, new))
    message = error_of("train", "--config=model.py", "--save_dir=out")
    assert all(word in message for word in words), message


def test_a_save_that_does_not_fit_is_reported():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    assert "cannot save out/pass-00000: File too large" in error_of(*SMALL, preexec_fn=limit_files)


def test_a_closed_pipe_costs_only_the_output(closed_pipe):
    assert run_command("configs", stdout=closed_pipe, status=141).stderr == ""
    run_command(*SMALL, "--num_passes=2", stderr=closed_pipe)
    assert Path("out/pass-00001/done").exists()
    run_command(*SMALL, "--resume", preexec_fn=lambda: os.close(2))
    assert Path("out/pass-00002/done").exists()


def test_a_name_cannot_forge_a_line():
    name = "a\nI0102 forged\x1b[2J"
    log = run_command(*SMALL, f"--save_dir={name}", "--num_passes=1").stderr
    Path(f"{name}.svm").write_text("oops\n")
    log += run_command(*SMALL, f"--train_data={name}.svm", status=1).stderr
    assert log.count("forged") == log.count(r"a\nI0102 forged\x1b[2J") == 2


def test_a_mistake_in_an_installed_config_names_its_line(monkeypatch):
    folder = shipped_configs()["sparse_mlp"].parent
    monkeypatch.setattr(user_code, "_LIBRARY_FOLDERS", (*user_code._LIBRARY_FOLDERS, folder))
    with pytest.raises(ConfigError, match=r"sparse_mlp\.py:\d+: .* below 2\^63"):
        load_config("sparse_mlp", {"features": "9" * 20})


@pytest.mark.parametrize("error", [Stopped(2, Path("out")), DamagedCheckpoint(Path("out"), "it is missing")])
def test_errors_can_cross_between_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
