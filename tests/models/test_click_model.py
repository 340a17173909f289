"""click_model on tables whose columns it has to find for itself."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from support.cluster import Cluster
from support.command import as_flags, run_command

import paddle_lite as pl
from paddle_lite.data.tabular import survey
from paddle_lite.data.tabular.survey import Column


def table(rows=3000, seed=0):
    """A click needs a low price or the tag `sale`, and site and hour must be both odd or both even."""
    random = np.random.default_rng(seed)
    site, hour, price = random.integers(4, size=rows), random.integers(4, size=rows), random.random(rows)
    tags = [
        random.choice(["sale", "new", "red", "big"], n, replace=False) for n in random.integers(3, size=rows)
    ]
    clicked = ((price < 0.3) | np.array(["sale" in each for each in tags])) & ((site + hour) % 2 == 0)
    return {
        "request": [f"r{seed}-{row}" for row in range(rows)],
        "site": [f"s{each}" for each in site],
        "clicked": np.where(clicked, "yes", "no").tolist(),
        "hour": hour.tolist(),
        "price": price.round(3).tolist(),
        "tags": ["|".join(each) for each in tags],
    }


def written(name="log.csv", columns=None, **options):
    csv.write_csv(pa.table(columns or table()), name, csv.WriteOptions(quoting_style="none", **options))
    return name


def train(data, arguments="", **flags):
    return pl.train("click_model", config_args=f"label=clicked,{arguments}", train_data=data, **flags)


def kinds(result):
    (keys,) = (x for x in result.model._saved.job.layers if x.name == "keys")
    return {each["column"]: each["kind"] for each in keys.options["columns"]["features"]}


FOUND = {"site": "categorical", "hour": "categorical", "price": "bucketed", "tags": "multi_valued"}


@pytest.mark.parametrize(("model", "least"), [("lr", 0.7), ("fm", 0.97), ("deepfm", 0.99), ("dcn", 0.99)])
def test_each_model_learns_from_columns_of_every_kind(model, least, capsys):
    result = train(written(), f"model={model}", test_data=written("test.csv", table(seed=1)))
    assert kinds(result) == FOUND
    assert result.test.evaluators["auc"] > least
    log = capsys.readouterr().err
    for line in ("categories: site, hour\n", "numbers: price\n", "lists: tags\n", "seldom repeat: request."):
        assert line in log


def test_every_format_gives_the_same_model():
    columns, lists = table(), {"tags": [each.split("|") if each else [] for each in table()["tags"]]}
    expected = train(written(), num_passes=1).model.predict(columns)
    parquet.write_table(pa.table(columns | lists), "log.parquet")
    Path("log.jsonl").write_text("".join(json.dumps(x) + "\n" for x in pa.table(columns | lists).to_pylist()))
    commas = {"price": [str(each).replace(".", ",") for each in columns["price"]]}
    titled = "Clicks;;;;;\r\n" + Path(written("de.csv", columns | commas, delimiter=";")).read_text()
    Path("de.csv").write_text(titled, encoding="utf-8-sig")
    features = {name: values for name, values in columns.items() if name != "clicked"}
    for data in ("log.parquet", "log.jsonl", "de.csv", columns, (features, columns["clicked"])):
        np.testing.assert_array_equal(train(data, num_passes=1).model.predict(columns), expected)
    bare = train(
        written("bare.tsv", include_header=False, delimiter="\t"),
        f"columns={':'.join(columns)}",
        num_passes=1,
    )
    np.testing.assert_array_equal(bare.model.predict(columns), expected)


def test_a_pipe_loses_no_row_to_the_survey():
    columns = table(40_000) | {"clicked": [0, 1] * 20_000}
    flags = as_flags(config="click_model", config_args="label=clicked", train_data="-", save_dir="out")
    log = run_command("train", *flags, input=Path(written(columns=columns)).read_text()).stderr
    assert "numbers: price\n" in log
    assert " samples=40000 " in log


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("numbers=HOUR,ignore=tags:site", {"hour": "bucketed", "price": "bucketed"}),
        ("columns=request:site,lists=site", {"request": "categorical", "site": "multi_valued"}),
        ("separator=space", FOUND | {"tags": "categorical"}),
    ],
)
def test_arguments_overrule_what_is_found(arguments, expected):
    assert kinds(train(written(), arguments, num_passes=1)) == expected


def test_a_column_is_left_out_only_if_all_the_data_shows_it_to_be_distinct(monkeypatch):
    columns = table(5000) | {"request": [f"u{row % 900}" for row in range(5000)]}
    assert "request" in kinds(train(columns, num_passes=1))
    monkeypatch.setattr(survey, "_MOST_ROWS", 8000)  # The first block then ends the survey.
    users = np.random.default_rng(0).integers(50_000, size=20_000)
    columns = table(20_000) | {"user": users}
    assert kinds(train(columns, num_passes=1)).keys() - FOUND.keys() == {"user"}


def test_buckets_are_equal_but_for_common_values():
    values = np.concatenate([np.zeros(9000), np.arange(1, 1001) / 10]).astype(np.float32)
    boundaries = Column(samples=[values]).boundaries(rows=1000)
    counts = np.bincount(np.searchsorted(boundaries, values.astype(str).astype(float), side="right"))
    assert counts[0] == 9000
    assert counts[1:] == pytest.approx([111] * 9, abs=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("label=clicks", "log.csv: there is no column 'clicks' among .*did you mean 'clicked'"),
        ("numbers=prize", "no column 'prize'"),
        ("ignore=sites", "no column 'sites'"),
        ("numbers=site", "log.csv, line 2, field 2: column 'site': 's3' is not a finite number"),
        ("label=site", "has 4 different labels"),
        ("columns=site,ignore=site", "no column to learn from"),
    ],
)
def test_mistakes_stop_the_job_before_it_trains(arguments, message):
    with pytest.raises(pl.PaddleLiteError, match=message):
        train(written(), arguments, save_dir="out")
    assert not list(Path("out").glob("pass-*"))


@pytest.mark.parametrize("label", [0, 1, "no"])
def test_one_class_stops_a_new_model_but_not_tomorrows_run(label):
    one_class = table() | {"clicked": [label] * 3000}
    with pytest.raises(pl.PaddleLiteError, match="has only one label"):
        train(one_class)
    first = train(table() | ({} if label == "no" else {"clicked": [0, 1] * 1500}), num_passes=1)
    assert train(one_class, init_model_path=first.model, num_passes=1).train.samples == 3000


def test_later_jobs_read_the_columns_as_the_saved_model_did():
    first = train(written(), "model=fm", save_dir="out", num_passes=1)
    other = table(200, seed=1) | {"price": [1, 0] * 100, "tags": ["new"] * 200, "extra": [1.5] * 200}
    written("other.csv", other)
    tested = train(None, "model=fm", job="test", test_data="other.csv", save_dir="out")
    p, y = first.model.predict(other), np.array(other["clicked"]) == "yes"
    assert tested.test.cost == pytest.approx(-np.log(np.where(y, p, 1 - p)).mean(), rel=1e-5)
    assert kinds(train("other.csv", "model=fm", init_model_path="out", save_dir="next")) == FOUND
    assert kinds(train("other.csv", "model=fm", resume=True, save_dir="out", num_passes=2)) == FOUND


def test_trainers_with_their_own_files_take_trainer_0s_columns():
    files = [{"train_data": written(f"{seed}.csv", table(seed=seed))} for seed in range(2)]
    flags = {"config": "click_model", "config_args": "label=clicked", "save_dir": "out", "num_passes": 1}
    with Cluster() as cluster:
        servers = cluster.servers(1)
        logs = [each.ends() for each in cluster.trainers(2, servers, files.__getitem__, **flags)]
        files[1]["config_args"] = "label=clicked,learning_rate=0.5"
        failed = [each.ends(1) for each in cluster.trainers(2, servers, files.__getitem__, **flags)]
    assert ["that trainer 0 found" in log for log in logs] == [False, True]
    assert " samples=6000 " in logs[0]
    assert all("learning_rate is 0.5 on trainer 1, but 0.1 on trainer 0" in log for log in failed)


def test_a_first_pass_in_file_order_is_a_progressive_validation():
    """Each batch is scored by a model that was trained on the batches before it, with no dropout."""
    columns, arguments = table(300), "model=deepfm,shuffle=0,batch_size=100,columns=site:hour:tags"
    whole, y = train(columns, arguments, num_passes=1), np.array(columns["clicked"]) == "yes"
    p = []
    for stop in (0, 100, 200):
        past = {name: values[: stop or 100] for name, values in columns.items()}
        model = train(past, arguments + ("" if stop else ",learning_rate=0"), num_passes=1).model
        p.append(model.predict(columns)[stop : stop + 100] if stop else np.full(100, 0.5))
    expected = -np.log(np.where(y, np.concatenate(p), 1 - np.concatenate(p))).mean()
    assert whole.train.cost == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("mean", "unit"), [(300_000, 100_000), (0, 1e-4)])
def test_a_real_label_is_learnt_in_any_unit(mean, unit):
    columns = table()
    plain = np.array(columns["price"]) + np.array(columns["hour"])
    result = train(columns | {"clicked": mean + unit * plain}, "classes=0,model=fm", num_passes=8)
    errors = (result.model.predict(columns) - mean) / unit - plain
    assert errors.std() < 0.1 * plain.std()
    assert abs(errors.mean()) < 0.05
    assert result.train.evaluators["rmse"] == pytest.approx(result.train.cost**0.5, rel=0.01)


@pytest.mark.parametrize(("arguments", "positive"), [("", "skip"), ("classes=skip:click", "click")])
def test_the_positive_class_is_logged_and_can_be_chosen(arguments, positive, capsys):
    labels = np.where(np.array(table()["clicked"]) == "yes", "click", "skip")
    model = train(table() | {"clicked": labels}, arguments, num_passes=3).model
    assert f"The positive class is '{positive}'" in capsys.readouterr().err
    assert model.predict(table()).mean() == pytest.approx((labels == positive).mean(), abs=0.05)


def test_the_log_names_the_value_that_keeps_amounts_from_being_numbers(capsys):
    amounts = [row + 1000.5 for row in range(3000)]
    odd = {
        "thousands": ([f"{x:,.2f}" for x in amounts], "1,000.50"),
        "whole": ([f"{int(x):,}" for x in amounts], "1,000"),
        "german": ([f"{x:,.2f}".translate({44: 46, 46: 44}) for x in amounts], "1.000,50"),
        "dollars": ([f"${x}" for x in amounts], "$1000.5"),
        "dashed": ([*map(str, amounts[1:]), "-"], "-"),
    }
    others = {"address": ["10.0.0.1"] * 3000, "day": ["01.02.2024"] * 3000, "room": ["7"] * 2999 + ["7b"]}
    path = written("log.tsv", table() | others | {name: x for name, (x, _) in odd.items()}, delimiter="\t")
    train(path, num_passes=1)
    log = capsys.readouterr().err
    assert log.count("is not read as numbers") == len(odd)
    for name, (_, value) in odd.items():
        assert f"Column '{name}' is not read as numbers, because it holds '{value}'" in log
    assert kinds(train(path, "missing=-", num_passes=1))["dashed"] == "bucketed"


def test_a_table_of_40_named_columns_is_not_taken_for_criteos():
    columns = {"clicked": [0, 1] * 50} | {"a" * length: [1] * 100 for length in range(1, 40)}
    with pytest.raises(pl.PaddleLiteError, match="there is no column 'label' among 'clicked'"):
        pl.train("click_model", train_data=written(columns=columns))


@pytest.mark.parametrize("model", ["lr", "fm"])
def test_l1_leaves_useless_keys_out_of_a_compact_model(model):
    data = written(columns=table() | {"noise": np.random.default_rng(1).integers(500, size=3000)})
    sizes = []
    for l1 in (0, 0.3):
        result = train(data, f"model={model},l1={l1}", test_data=data, num_passes=3)
        result.model.export(f"l1={l1}", compact=True)
        saved = pl.load(f"l1={l1}")._saved
        sizes.append([saved.row_count(each.name) for each in saved.job.parameters if each.keyed])
        assert result.test.evaluators["auc"] > 0.7
    np.testing.assert_array_less(sizes[1], np.divide(sizes[0], 3))
