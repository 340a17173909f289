import gc
import os
import pickle
import signal
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.visits import clicks, weights

import paddle_lite as pl
from paddle_lite import config as c
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.training.stopping import Stopped


def test_nothing_is_written_unless_asked(visits, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    result = pl.train(clicks, train_data=visits)
    assert result.checkpoint is None and result.model.checkpoint is None and not os.listdir()
    assert result.model.predict_one(visits.iloc[0].to_dict()) == result.model.predict(visits)[0]


def test_a_config_may_ask_and_the_caller_may_overrule_it(visits):
    def saving():
        clicks()
        c.Settings(save_dir="asked")

    assert pl.train(saving, train_data=visits, save_dir=None).checkpoint is None and not os.listdir()
    assert pl.train(saving, train_data=visits).checkpoint == Path("asked/pass-00001")
    assert pl.train(clicks, train_data=visits, resume=True).checkpoint == Path("output/model/pass-00001")
    with pytest.raises(ConfigError, match="resume needs a save_dir"):
        pl.train(clicks, train_data=visits, resume=True, save_dir=None)


@pytest.mark.parametrize("stop", [{"validation_share": 0.2}, {"early_stopping": 2}])
def test_early_stopping_gives_the_best_pass(visits, stop):
    records = []
    flags = {"train_data": visits[:2000], "test_data": visits[2000:], "num_passes": 30} | stop
    held, saved = (
        pl.train(clicks, callback=records.append, **flags),
        pl.train(clicks, save_dir="out", **flags),
    )
    assert saved.checkpoint.name < f"pass-{records[-1]['pass']:05}"
    assert weights(held) == weights(saved) and held.test == saved.test


def test_a_model_in_memory_is_saved_pickled_tested_and_continued_as_one_on_disk(visits):
    held, saved = pl.train(clicks, train_data=visits), pl.train(clicks, train_data=visits, save_dir="out")
    held.model.save("later/model")
    copies = [pickle.loads(pickle.dumps(each.model)) for each in (held, saved)]
    for model in (pl.load("later/model"), *copies):
        np.testing.assert_array_equal(model.predict(visits), saved.model.predict(visits))
    assert b"s7.org" not in pickle.dumps(held.model)
    with pytest.raises(CheckpointError, match="exists already"):
        held.model.save("out")

    starts = held.model, saved.model, "out", "later/model"
    first, *others = (weights(pl.train(clicks, train_data=visits[:500], init_model_path=x)) for x in starts)
    assert others == [first] * 3 and first != weights(pl.train(clicks, train_data=visits[:500]))
    first, *others = (pl.train(clicks, job="test", test_data=visits, init_model_path=x).test for x in starts)
    assert others == [first] * 3


def test_a_result_never_gives_the_model_of_a_later_run(visits):
    first = pl.train(clicks, train_data=visits, save_dir="out")
    pl.train(clicks, train_data=visits, save_dir="out", seed=2)
    with pytest.raises(CheckpointError, match="replaced"):
        first.model.predict(visits)


@pytest.mark.parametrize("event", ["batch", "pass"])
def test_an_interrupted_run_keeps_its_model(visits, event):
    def interrupt(record):
        if record["event"] == event and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    sent = []
    with pytest.raises(Stopped, match=r"pl\.load") as stopped:
        pl.train(clicks, train_data=visits, callback=interrupt, log_period=40)
    scores = pl.load(stopped.value.checkpoint).predict(visits)
    assert np.mean((scores > 0.5) == visits.click) > 0.7 and not os.listdir()


def test_a_mistake_in_a_function_is_placed(visits):
    def wrong():
        c.fc_layer(c.key_columns("site"), sise=2)

    with pytest.raises(ConfigError, match=r"test_no_files.py:\d+: .*did you mean 'size'"):
        pl.train(wrong, train_data=visits)
    with pytest.raises(ConfigError, match=r"<lambda>\(\): batch_size is not set"):
        pl.train(lambda: None, train_data=visits)


def test_a_model_in_memory_has_the_files_of_one_on_disk_but_not_the_data(visits):
    pa = pytest.importorskip("pyarrow")
    table = pa.table(visits)
    held, saved = pl.train(clicks, train_data=table), pl.train(clicks, train_data=table, save_dir="out")
    data = weakref.ref(table)
    del table
    gc.collect()
    assert data() is None

    pickle.loads(pickle.dumps(held)).model.save("later")
    for file in filter(Path.is_file, saved.checkpoint.rglob("*")):
        assert ("later" / file.relative_to(saved.checkpoint)).read_bytes() == file.read_bytes(), file
