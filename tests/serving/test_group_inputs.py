"""Groups and weights that feed the prediction. The trainer's own test cost is the reference."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.two_tables import job_flags, write_data

import paddle_lite as pl
from paddle_lite.errors import ConfigError, DataError

VISITS = {"click": [0, 1, 1, 0], "user": list("abac"), "seconds": [1, 2, 0, 3], "price": [1, 0, 2, 2]}


def cost(scores, labels):
    return -np.log(np.where(labels, scores, 1 - scores)).mean()


def write_csv(name, without=""):
    columns = [[title, *values] for title, values in VISITS.items() if title != without]
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)))
    return name


@pytest.fixture
def by_group(configs):
    write_csv("visits.csv")
    return pl.train(configs / "by_group.py", save_dir="out", num_passes=3)


def test_qid_is_read():
    write_data(32)
    trained, lines = pl.train(**job_flags()), Path("test.svm").read_text()
    model = pl.load("out")
    scores, labels = model.predict("test.svm"), [line[0] == "1" for line in lines.splitlines()]
    assert cost(scores, labels) == pytest.approx(trained.test.cost, rel=1e-5)
    Path("unlabelled.svm").write_text(re.sub(r"(?m)^. ", "", lines))
    assert model.predict("unlabelled.svm").tolist() == scores.tolist()
    Path("ungrouped.svm").write_text("1 3:1\n")
    with pytest.raises(DataError, match=r"line 1.*no qid:"):
        model.predict("ungrouped.svm")


def test_group_and_weight_columns_are_read(by_group):
    model = pl.load("out")
    for data in ("visits.csv", write_csv("unlabelled.csv", without="click"), VISITS):
        assert cost(model.predict(data), VISITS["click"]) == pytest.approx(by_group.test.cost, rel=1e-5)
    for column in ("user", "seconds"):
        with pytest.raises(DataError, match=column):
            model.predict(write_csv("lacking.csv", without=column))


@pytest.mark.parametrize("data", ["visits.csv", VISITS])
def test_a_layer_that_needs_the_label_is_refused(by_group, data):
    with pytest.raises(ConfigError, match="'cost' needs the data layer 'label'"):
        pl.load("out").predict(data, layers="cost")
