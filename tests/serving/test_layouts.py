"""A saved model reads later files by what it remembers of its training files."""

from pathlib import Path

import numpy as np
import pytest

import paddle_lite as pl

RATINGS = [(f"u{i % 40}", f"m{i % 7}", 1 + i % 40 % 5, 9) for i in range(400)]


def write(name, rows, header=""):
    Path(name).write_text(header + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return name


def train(data, **flags):
    return pl.train("two_tower", train_data=data, num_passes=1, save_dir="model", **flags)


def test_the_names_of_a_training_header_hold_in_any_order():
    train(write("day1.csv", RATINGS, "customer,product,stars,date\n"))
    backwards = write("day2.csv", [row[::-1] for row in RATINGS], "date,stars,product,customer\n")
    users, items, stars, _ = zip(*RATINGS, strict=True)
    expected = pl.load("model").predict({"user": users, "item": items})
    assert np.array_equal(pl.load("model").predict(backwards), expected)
    assert np.array_equal(pl.load("model").predict({"product": items, "customer": users}), expected)
    tested = pl.train("two_tower", job="test", test_data=backwards, save_dir="model").test
    assert tested.evaluators["rmse"] == pytest.approx(np.sqrt(np.mean((expected - stars) ** 2)), rel=1e-5)

    in_order = pl.train(
        "two_tower", train_data="day1.csv", num_passes=1, save_dir="b", init_model_path="model"
    )
    assert train(backwards, init_model_path="model").train == in_order.train


@pytest.mark.parametrize("columns", [(1, 0, 2, 3), (1, 2, 3)])
def test_values_that_the_model_knows_as_another_column_are_refused(columns):
    train(write("train.csv", RATINGS))
    with pytest.raises(pl.PaddleLiteError, match=r"field 1 would be read as 'user', but .* those of 'item'"):
        pl.load("model").predict(write("new.csv", [[row[i] for i in columns] for row in RATINGS]))


def test_new_users_are_scored_even_if_items_have_their_numbers():
    train(write("train.csv", [(i % 5, i % 97, 3, 9) for i in range(400)]))
    assert len(pl.load("model").predict(write("new.csv", [(50 + i, 90 + i) for i in range(40)]))) == 40
