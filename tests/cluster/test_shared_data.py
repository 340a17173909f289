"""Whether trainers that run one provider have the same data."""

from pathlib import Path

import numpy as np
import pytest
from support.cluster import last_record

from paddle_lite.cluster.trainer.shared_data import DataChecksums, is_shared
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource

CONFIG = """
from paddle_lite.config import *
settings(batch_size=8, learning_rate=0.1)
define_py_data_sources2(["entry"], None, "drawing", "samples")
outputs(classification_cost(fc_layer(data_layer("x", 1), 2, act=SoftmaxActivation()), data_layer("y", 2)))
"""
PROVIDER = """
import numpy as np
from paddle.trainer.PyDataProvider2 import *

@provider([dense_vector(1), integer_value(2)], should_shuffle=False)
def samples(settings, entry):
    for number in range(100):
        yield [{}], number % 2
"""


@pytest.fixture
def launch(cluster, monkeypatch):
    def start(value, **flags):
        Path("config.py").write_text(CONFIG)
        Path("drawing.py").write_text(PROVIDER.format(value))
        return cluster.command(
            "launch", config="config.py", trainers=2, num_passes=1, save_dir="out", **flags
        )

    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    return start


@pytest.mark.parametrize(
    "value", ["np.random.default_rng().random()", "np.random.default_rng().random() * (number > 50)"]
)
def test_unseeded_random_numbers_stop_the_job(launch, value):
    error = launch(value).ends(1).splitlines()[-1]
    assert "seed" in error and "--split_data=0" in error
    assert not list(Path("out").glob("pass-*"))


def test_seeded_numbers_and_hashes_are_trained_on_once(launch):
    launch("np.random.random() + hash(str(number)) % 7", python=3).ends()
    assert last_record("out", "pass")["samples"] == 100


def test_split_data_0_lets_each_trainer_draw_its_own(launch):
    launch("np.random.default_rng().random()", split_data=0).ends()
    assert last_record("out", "pass")["samples"] == 200


def fingerprint(first_id, text="same", entry="part", arguments=None, kind="provider"):
    Path(entry).write_text(text)
    source = DataSource(kind, (entry,), provider_args=arguments)
    return DataChecksums.of(source, Batch({"x": Slot(ids=np.array([first_id]))}, 1))


@pytest.mark.parametrize(
    "own", [{"text": "else"}, {"entry": "other"}, {"arguments": {"trainer": 1}}], ids=str
)
def test_a_provider_that_is_given_something_else_has_its_own_data(own):
    assert not is_shared([fingerprint(0), fingerprint(1, **own)], "auto", "training")


def test_a_built_in_reader_whose_batches_differ_has_its_own_data():
    assert not is_shared([fingerprint(each, kind="libsvm") for each in range(2)], "auto", "training")


def test_objects_among_the_arguments_do_not_hide_unseeded_numbers():
    prints = [fingerprint(number, arguments=each) for number, each in enumerate([object(), object()])]
    with pytest.raises(ConfigError, match="gives them different test samples"):
        is_shared(prints, "auto", "test")
