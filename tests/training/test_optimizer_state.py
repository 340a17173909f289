"""Tomorrow's run goes on from today's optimizer state, as dense training in float64 would."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.command import as_flags, run_command
from support.dense_reference import DenseReference
from support.two_tables import job_flags, write_data

import paddle_lite as pl
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.optim import OPTIMIZERS

CONFIG = Path(__file__).parent / "configs" / "rows.py"


@pytest.fixture(autouse=True)
def days(in_scratch_folder):
    random = np.random.default_rng(0)
    for day, count in (("1.npy", 80), ("2.npy", 24)):
        np.save(day, np.column_stack([random.integers(30, size=count), random.normal(size=(count, 2))]))


def train(day, arguments, **flags):
    return weights(
        pl.train(CONFIG, config_args=arguments | {"day": day}, **{"save_dir": "m"} | flags).checkpoint
    )


def weights(checkpoint):
    return np.fromfile(Path(checkpoint, "table"), "<f4", offset=16).reshape(-1, 2)


def optimizer_of(arguments):
    own = {name: arguments[name] for name in ("l1", "l2", "momentum") if name in arguments}
    return OPTIMIZERS[arguments["rule"]](**own)


def rate_of(arguments, samples):
    return arguments.get("rate", 0.05) * (1 + 0.05 * samples) ** -0.5


def follow(dense, day, arguments):
    """Returns the weights after each step."""
    dense.optimizer, history = optimizer_of(arguments), []
    for number, batch in enumerate(np.load(day).reshape(-1, 4, 3), 1):
        ids, gradient = batch[:, 0].astype(int), np.zeros_like(dense.w)
        np.add.at(gradient, ids, 2 * (dense.w[ids] - batch[:, 1:]))
        dense.step(gradient, rate_of(arguments, 4 * number))
        history.append(dense.w)
    return history


def after_day_one(arguments):
    dense = DenseReference(np.full((30, 2), 0.1), None)
    follow(dense, "1.npy", arguments)
    return dense


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=3e-5)


@pytest.mark.parametrize("change", [{"rate": 0.02}, {"l2": 0.3}], ids=str)
@pytest.mark.parametrize("rule", [rule for rule in OPTIMIZERS if rule != "ftrl"])
def test_the_state_goes_on_and_the_schedule_starts_again(rule, change):
    first = {"rule": rule} | ({"momentum": 0.8} if rule in ("momentum", "adagrad", "rmsprop") else {})
    train("1.npy", first)
    expected = follow(after_day_one(first), "2.npy", first | change)[-1]
    assert_close(train("2.npy", first | change, init_model_path="m"), expected)


@pytest.mark.parametrize("change", [{}, {"rate": 0.5, "l1": 0.1, "l2": 1}], ids=str)
def test_ftrl_keeps_its_weights_at_another_rate(change):
    first = {"rule": "ftrl", "l1": 0.5}
    before, second = train("1.npy", first), first | change
    dense, new = after_day_one(first), optimizer_of(second)
    stiffness = (1 + np.sqrt(dense.b)) / rate_of(second, 4) + new.l2
    z = -dense.w * stiffness - new.l1 * np.sign(dense.w)
    dense.a = np.where(dense.w == 0, dense.a.clip(-new.l1, new.l1), z)
    assert_close(train("2.npy", second, init_model_path="m"), follow(dense, "2.npy", second)[-1])
    np.save("one.npy", [[0, 1.0, 1.0]] * 4)
    assert_close(train("one.npy", second, init_model_path="m/replaced-001")[1:], before[1:])


def test_an_average_that_is_new_begins_with_the_loaded_weights():
    arguments = {"rule": "adagrad"}
    np.save("2.npy", np.load("1.npy")[:4])
    before = train("1.npy", arguments)
    (after,) = follow(after_day_one(arguments), "2.npy", arguments)
    assert_close(train("2.npy", arguments | {"average": 1}, init_model_path="m"), (before + after) / 2)


@pytest.mark.parametrize(("rule", "flags"), [("adam", {"reset_optimizer": True}), ("adamax", {})])
def test_a_reset_or_another_rule_takes_the_weights_alone(rule, flags, capsys):
    dense = DenseReference(train("1.npy", {"rule": "adam"}), None)
    expected = follow(dense, "2.npy", {"rule": rule})[-1]
    assert_close(train("2.npy", {"rule": rule}, init_model_path="m", **flags), expected)
    assert "the optimizers start afresh" in capsys.readouterr().err


def test_a_model_shipped_without_state_says_what_to_do():
    train("1.npy", {})
    shutil.rmtree("m/pass-00000/state")
    for flags in ({"init_model_path": "m"}, {"resume": True}):
        with pytest.raises(CheckpointError, match=r"has no state/ folder.*--reset_optimizer"):
            train("2.npy", {}, **flags)
    with pytest.raises(ConfigError, match="--reset_optimizer needs --init_model_path"):
        train("2.npy", {}, reset_optimizer=True)
    train("2.npy", {}, init_model_path="m", reset_optimizer=True)


@pytest.mark.parametrize("change", [{}, {"l2": 0.3}], ids=str)
def test_servers_take_the_state_too(change, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "config")
    first = {"rule": "adam"}
    train("1.npy", first)
    arguments = first | change | {"day": "2.npy", "batch_size": 2}
    flags = as_flags(config=CONFIG, config_args=arguments, save_dir="m", init_model_path="m")
    run_command("launch", "--servers=2", "--trainers=2", *flags)
    assert_close(weights("m/pass-00000"), follow(after_day_one(first), "2.npy", first | change)[-1])


@pytest.mark.parametrize("limits", ["min_count=3, max_age=4000", "min_count=2, max_age=4000"])
def test_keys_keep_their_ages_and_counts(limits):
    write_data(480)
    config = job_flags()["config"].read_text()
    Path("first.py").write_text(config.replace("min_count=2, max_age=40", "min_count=3, max_age=4000"))
    Path("second.py").write_text(config.replace("min_count=2, max_age=40", limits))
    first = pl.train(**job_flags(config="first.py", num_passes=1)).checkpoint
    rows, waiting = (np.load(first / f"state/keyed.{part}.npy") for part in ("rows", "waiting"))
    counts = Counter(line.split()[1] for line in Path("train.svm").read_text().splitlines())
    Path("train.svm").write_text(f"1 {next(user for user in counts if counts[user] == 2)} 1:1\n")
    second = pl.train(**job_flags(config="second.py", num_passes=1, init_model_path="out")).checkpoint
    now = np.load(second / "state/keyed.rows.npy")
    assert now[["key", "seen"]].tolist() == [*rows[["key", "seen"]].tolist(), (now["key"][-1], 61)]
    assert now["key"][-1] in waiting["key"]
    assert len(np.load(second / "state/keyed.waiting.npy")) == len(waiting) - 1
