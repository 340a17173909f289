"""The shipped configs, with their defaults, on real data and through the command."""

import gzip
import re

import numpy as np
import pytest
from support.command import as_flags, run_command

ERROR = "classification_error_evaluator"


@pytest.fixture
def held_out(tmp_path):
    def held_out(config, train, test, **arguments):
        flags = as_flags(config=config, train_data=train, test_data=test, config_args=arguments)
        log = run_command("train", *flags, f"--save_dir={tmp_path / 'model'}", "--saving_period=100").stderr
        last_test = re.findall(r"Test (samples=.*)", log)[-1]
        return {key: float(value) for key, value in re.findall(r"(\w+)=(\S+)", last_test)}

    return held_out


@pytest.fixture
def split(tmp_path):
    def split(path, is_test):
        lines = np.array(gzip.decompress(path.read_bytes()).splitlines(keepends=True), object)
        mask = is_test(np.arange(len(lines)))
        for part, chosen in (("train", ~mask), ("test", mask)):
            (tmp_path / part).mkdir(exist_ok=True)
            (tmp_path / part / path.stem).write_bytes(b"".join(lines[chosen]))
        return tmp_path / "train" / "*", tmp_path / "test" / "*"

    return split


def every_fifth(numbers):
    return numbers % 5 == 0


def test_a9a(shared_data, held_out):
    scores = held_out("sparse_mlp", shared_data / "a9a/a9a.gz", shared_data / "a9a/a9a.t.gz", features=123)
    assert 1 - scores[ERROR] >= 0.845
    assert scores["auc"] >= 0.898


def test_news20(shared_data, held_out, split):
    files = split(shared_data / "news20/news20.libsvm.gz", lambda numbers: numbers >= 12_000)
    assert 1 - held_out("sparse_mlp", *files, features=62061, classes=20)[ERROR] >= 0.85


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm", "dcn"])
def test_criteo(shared_data, held_out, model):
    folder = shared_data / "criteo"
    scores = held_out("click_model", folder / "*.tsv.gz", folder / "sample-b-5k.csv.gz", model=model)
    assert scores["samples"] == 5000
    assert scores["auc"] >= 0.742
    assert scores["cost"] <= 0.50


def test_ratings_beat_the_mean_by_12_percent(shared_data, held_out, split):
    train, test = split(shared_data / "movietweetings/ratings.dat.gz", every_fifth)
    ratings = [float(line.split("::")[2]) for line in test.with_name("ratings.dat").read_text().splitlines()]
    assert held_out("two_tower", train, test)["rmse"] <= 0.88 * np.std(ratings)


def test_text_with_a_label_column(shared_data, held_out, split):
    files = split(shared_data / "sms-spam/SMSSpamCollection.gz", every_fifth)
    assert held_out("text_classifier", *files)[ERROR] <= 0.03


def test_text_with_a_file_for_each_class(shared_data, held_out, split):
    for path in (shared_data / "sentence-polarity").glob("*.gz"):
        files = split(path, every_fifth)
    assert 1 - held_out("text_classifier", *files, labels="file", width=16)[ERROR] >= 0.73


@pytest.mark.parametrize(("name", "floor"), [("ag-news", 0.90), ("thucnews", 0.855)])
def test_news_in_english_and_chinese(shared_data, held_out, name, floor):
    folder = shared_data / name
    assert 1 - held_out("text_classifier", folder / "train*", folder / "test.tsv.gz")[ERROR] >= floor


def test_several_emotions_to_a_row(shared_data, held_out):
    files = (shared_data / "goemotions" / f"{part}.tsv.gz" for part in ("train", "test"))
    assert held_out("text_classifier", *files, columns="text:label:id")["f1"] >= 0.53
