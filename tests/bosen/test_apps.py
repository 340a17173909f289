"""The three shipped configs, on Bösen's files."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.command import as_flags, run_command
from support.networks import Model

import paddle_lite as pl
from paddle_lite.errors import PaddleLiteError

DNN = {"parafile": "dnn", "data_ptt_file": "parts", "model_weight_file": "w.txt", "model_bias_file": "b.txt"}
DML = {
    "parafile": "dml",
    "feature_file": "points",
    "simi_pairs_file": "similar",
    "diff_pairs_file": "dissimilar",
    "model_weight_file": "w.txt",
}
RBM = {"parafile": "rbm", "data_file": "bits.fea", "model_weight_file": "w.txt", "feature_file": "out.txt"}
ARGUMENTS = {"bosen_dnn": DNN, "bosen_dml": DML, "bosen_rbm": RBM}
X = np.random.default_rng(0).normal(size=(200, 3)).round(3)
Y = (X[:, 0] > X[:, 1]).astype(int)


def parafile(**values):
    return "".join(f"{name.rstrip('_')}: {value}\n" for name, value in values.items())


def examples(rows):
    return "".join(f"{y}\t{' '.join(map(str, x))} \n" for x, y in zip(X[rows], Y[rows], strict=True))


FILES = {
    "dnn": parafile(
        num_layers=3,
        num_units_in_each_layer="3 5 2",
        num_epochs=10,
        stepsize=2,
        mini_batch_size=10,
        num_smp_evaluate=50,
        num_iters_evaluate=70,
    ),
    "parts": "0_data.txt\t120\n1_data.txt\t80\n",
    "0_data.txt": examples(slice(120)),
    "1_data.txt": examples(slice(120, None)),
    "dml": parafile(
        src_feat_dim=2,
        dst_feat_dim=1,
        lambda_=1,
        thre=1,
        learn_rate=0.1,
        epoch=1,
        num_total_pts=3,
        num_simi_pairs=1,
        num_diff_pairs=1,
        mini_batch_size=2,
        num_iters_evaluate=5,
        num_smps_evaluate=10,
    ),
    "points": "7 2 0:1 1:1\n3 0\n1\t2 0:0.5 1:2\nignored, as it lies past the count\n",
    "similar": "0\t1\n9\t9\n",
    "dissimilar": "2\t1\n",
    "rbm": parafile(
        num_visible_units=4, num_hidden_units=3, K=1, num_epochs=20, learning_rate=0.05, size_minibatch=10
    ),
    "bits.fea": "0.5 9 0 -1\n0 0\n1 1 0 0 0 0\n" * 20,
    "bits.labels": "1\n-1\n0\n" * 20,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def edit(name, old, new):
    assert old in FILES[name]
    Path(name).write_text(Path(name).read_text().replace(old, new, 1))


def matrix_lines(name):
    return [np.array(line.split(), float) for line in Path(name).read_text().splitlines()]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def start_from(**parameters):
    Path("start").mkdir()
    for name, values in parameters.items():
        Path("start", name).write_bytes(
            np.array([0, 4, np.size(values), 0], "<i4").tobytes() + np.float32(values).tobytes()
        )
    return "start"


@pytest.mark.parametrize(("weight", "loss", "learned"), [(1, 1.75, "0.925 0 \n"), (2, 2.5, "0.95 0.1 \n")])
def test_the_worked_example_of_metric_learning(capsys, weight, loss, learned):
    edit("dml", "lambda: 1", f"lambda: {weight}")
    pl.train("bosen_dml", config_args=DML, init_model_path=start_from(L=[1, 0]))
    assert f"] epoch: 0 iter: 0 loss: {loss}\n" in capsys.readouterr().err
    assert Path("w.txt").read_text() == learned


def test_the_pair_cost_against_finite_differences():
    model, similar = Model(), np.array([1, 0, 0, 0, 1, 0])
    for side in ("left", "right"):
        model.free(side, model.random.normal(size=(6, 3)))
    model.ids("similar", similar, 2)
    model.layer(
        "cost", "pair_cost", 1, "left", "right", "similar", options={"margin": 2, "dissimilar_weight": 3}
    )

    def reference(weights):
        distance = ((weights["left"] - weights["right"]) ** 2).sum(axis=1)
        assert 0 < (distance[similar == 0] < 2).sum() < 4
        return np.where(similar, distance, 3 * np.maximum(2 - distance, 0))[:, None]

    model.check(reference)


def test_the_dnn_learns_and_writes_its_model_and_predictions(capsys):
    pl.train("bosen_dnn", config_args=DNN | {"predict": 1}, save_dir="output/model")
    assert re.findall(r"\] client 0 worker 0 iter (\d+) loss is 0\.\d+\n", capsys.readouterr().err) == [
        "70",
        "140",
    ]
    weights, biases = matrix_lines("w.txt"), matrix_lines("b.txt")
    classes = (sigmoid(X @ np.array(weights[:5]).T + biases[0]) @ np.array(weights[5:]).T + biases[1]).argmax(
        axis=1
    )
    assert np.loadtxt("1_data.txt.prediction").tolist() == classes[120:].tolist()
    assert (classes == Y).mean() > 0.93

    Path("new.txt").write_text(examples(slice(7)))
    pl.train("bosen_dnn", config_args={"parafile": "dnn", "predict": 1}, job="test", test_data="new.txt")
    assert np.loadtxt("new.txt.prediction").tolist() == classes[:7].tolist()


def test_the_dnn_steps_along_the_mean_gradient_even_with_too_few_examples():
    edit(
        "dnn",
        "3\nnum_units_in_each_layer: 3 5 2\nnum_epochs: 10",
        "2\nnum_units_in_each_layer: 3 2\nnum_epochs: 1",
    )
    Path("parts").write_text("0_data.txt 1")
    pl.train("bosen_dnn", config_args=DNN, init_model_path=start_from(w1=np.zeros(6), b1=np.zeros(2)))
    np.testing.assert_allclose(np.loadtxt("w.txt"), -2 * np.outer(0.5 - np.eye(2)[Y[0]], X[0]), atol=1e-6)


@pytest.mark.parametrize("own", [0, 1])
def test_stale_synchronous_trainers_with_uneven_partitions(own):
    flags = as_flags(
        config="bosen_dnn", config_args=DNN | {"own_partition": own, "predict": 1}, staleness=2, trainers=2
    )
    log = run_command("launch", *flags, "--saving_period=99").stderr
    assert "stale synchronous (staleness 2)" in log
    assert len(re.findall("iter 70 loss", log)) == 1
    assert (np.loadtxt("0_data.txt.prediction") == Y[:120]).mean() > 0.85


def test_the_rbm_learns_and_writes_features():
    result = pl.train("bosen_rbm", config_args=RBM | {"hidden_bias_file": "b.txt"}, saving_period=99)
    assert result.train.cost < 0.6  # guessing the mean gives 0.89
    expected = sigmoid(
        np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]) @ np.loadtxt("w.txt").T + np.loadtxt("b.txt")
    )
    lines = [line.split() for line in Path("out.txt").read_text().splitlines()]
    assert [line[0] for line in lines] == ["1", "-1", "0"] * 20
    items = np.array([[item.split(":") for item in line[1:]] for line in lines[:3]], float)
    assert (items[..., 0] == [1, 2, 3]).all()
    np.testing.assert_allclose(items[..., 1], expected, rtol=1e-4)


@pytest.mark.parametrize("config", ARGUMENTS)
def test_files_as_windows_saves_them(config):
    flags = {"config_args": ARGUMENTS[config], "num_passes": 1}
    pl.train(config, **flags)
    expected = Path("w.txt").read_text()
    for name, text in FILES.items():
        Path(name).write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n").rstrip()).encode())
    pl.train(config, **flags)
    assert Path("w.txt").read_text() == expected


@pytest.mark.parametrize(
    ("config", "name", "old", "new", "message"),
    [
        (
            "dnn",
            "dnn",
            "stepsize",
            "step_size",
            "dnn:4: unknown parameter 'step_size'; did you mean 'stepsize'",
        ),
        ("dnn", "dnn", "stepsize: 2", "stepsize: nan", "dnn:4: stepsize must be a number"),
        ("dnn", "dnn", "stepsize: 2\n", "", "dnn lacks stepsize"),
        ("dnn", "dnn", "3 5 2", "3 2", "num_layers is 3"),
        ("dnn", "parts", "80", "81", "1_data.txt ends after 80 of its 81"),
        ("dnn", "parts", "\t80", "", "parts:2: expected a data file"),
        ("dnn", "0_data.txt", "\t", "2\t", "0_data.txt, line 1, field 1: label 12 "),
        ("dnn", "0_data.txt", "\t", "\t5 ", "0_data.txt, line 1: expected a label and 3 values"),
        ("dml", "similar", "0\t1", "0", "similar, line 1: expected 2 numbers"),
        ("dml", "points", "7 2", "7 3", "points, line 1: expected a label, a count"),
        ("dml", "points", "7 2", "7", "points, line 1: expected a label, a count"),
        ("dml", "points", "1:2", "2:2", "points, line 3: .* from 0 to 1"),
        (
            "dml",
            "dissimilar",
            "2",
            "\n3",
            "dissimilar, line 2: expected the number of a point, from 0 to 2, not '3'",
        ),
        ("dml", "dml", "num_diff_pairs: 1", "num_diff_pairs: 999999999999", "dissimilar ends after 1 of"),
        ("rbm", "bits.fea", "9", "nine", "bits.fea, line 1: expected a number, not 'nine'"),
        ("rbm", "bits.fea", "9 ", "", "bits.fea ends with 3 number"),
        ("rbm", "bits.labels", "-1\n", "", "bits.labels has 59 labels"),
    ],
)
def test_a_mistake_names_its_place(config, name, old, new, message):
    edit(name, old, new)
    with pytest.raises(PaddleLiteError, match=message):
        pl.train(f"bosen_{config}", config_args=ARGUMENTS[f"bosen_{config}"], num_passes=1)


@pytest.mark.parametrize("path", ["absent/w.txt", "0_data.txt", "b.txt"])
def test_an_output_that_cannot_be_written_is_refused_before_training(path):
    with pytest.raises(PaddleLiteError, match=path):
        pl.train("bosen_dnn", config_args=DNN | {"model_weight_file": path})
    assert not Path("output").exists()
