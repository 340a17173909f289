"""`paddle-lite predict`. The trainer's own test cost is the reference, since it reads no file of weights."""

import csv
import io
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet
from support.command import run_command, started

import paddle_lite as pl
from paddle_lite.serving.predict import Predictor
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer
from paddle_lite.serving.sources import rows_to_score


def predict(model, data, *flags, **options):
    return run_command("predict", f"--model={model}", f"--data={data}", *flags, **options)


def table(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def test_two_classes_give_the_positive_probability_in_order(shop):
    trained = shop.model()
    lines = predict(trained.checkpoint.parent, shop.test).stdout
    scores, labels = np.array(lines.splitlines(), float), [row["click"] for row in shop.test_rows]
    assert -np.log(np.where(labels, scores, 1 - scores)).mean() == pytest.approx(trained.test.cost, rel=1e-5)

    unlabelled = shop.write("unlabelled.csv", shop.test_rows, without=["click"])
    with open(unlabelled) as file:
        assert predict(trained.checkpoint, "-", stdin=file).stdout == lines
    assert predict(trained.checkpoint, f"{shop.test},unlab*").stdout == 2 * lines


def test_more_classes_give_the_likeliest_or_every_probability(shop):
    trained = shop.model(target="size", classes=3)
    header, *rows = table(predict(trained.checkpoint, shop.test, "--probabilities", "--header"))
    assert header == ["'=large", "mid, or so", "small"]
    scores = np.array(rows, float)
    true = [["=large", "mid, or so", "small"].index(row["size"]) for row in shop.test_rows]
    assert -np.log(scores[range(len(true)), true]).mean() == pytest.approx(trained.test.cost, rel=1e-5)
    likeliest = [[header[best], row[best]] for row, best in zip(rows, scores.argmax(axis=1), strict=True)]
    assert table(predict(trained.checkpoint, shop.test)) == likeliest


def test_regression_gives_the_value(shop):
    trained = shop.model(target="spent", classes=0)
    values = np.array(table(predict(trained.checkpoint, shop.test)), float)[:, 0]
    errors = values - [row["spent"] for row in shop.test_rows]
    assert np.mean(errors**2) == pytest.approx(trained.test.cost, rel=1e-5)
    assert "softmax" in predict(trained.checkpoint, shop.test, "--probabilities", status=1).stderr


def test_ids_pass_through_and_stay_text(shop):
    plain = ["a1", "-7", "", "é", 'say "hi"', "a,b", "x;=1", "two\nlines"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", '=HYPERLINK("x","y")']
    rows = [row | {"id": text} for row, text in zip(shop.test_rows, plain + formulas, strict=False)]
    model = shop.model(ids=1).checkpoint
    header, *lines = table(predict(model, shop.write("ids.csv", rows), "--header"))
    assert header == ["id", "prediction"]
    assert [line[0] for line in lines] == plain + [f"'{text}" for text in formulas]
    assert np.array_equal(np.float32([line[1] for line in lines]), pl.load(model).predict("ids.csv"))


def test_parquet_output_keeps_ids_and_labels_exact(shop):
    ids = ["-Xy3", "=1+1", "007", 'say "hi"', "e\u0301\u00a0"]
    path = shop.write("ids.csv", [row | {"id": text} for row, text in zip(shop.test_rows, ids, strict=False)])
    model = shop.model(ids=1, target="size", classes=3).checkpoint
    assert predict(model, path, "--output=out.parquet").stdout == ""
    scores = pl.load(model).predict(path)
    assert parquet.read_table("out.parquet").to_pydict() == {
        "id": ids,
        "class": [["=large", "mid, or so", "small"][best] for best in scores.argmax(axis=1)],
        "probability": scores.max(axis=1).tolist(),
    }
    printed = predict(model, path)
    assert "--output=FILE.parquet" in printed.stderr
    predict(model, path, "--output=out.csv")
    assert Path("out.csv").read_text("utf-8") == printed.stdout


def test_the_output_replaces_no_input_and_no_file_unless_it_is_whole(shop):
    model = shop.model().checkpoint
    path = shop.write("bad.csv", [*shop.test_rows[:3], shop.test_rows[3] | {"price": "dear"}])
    Path("out.parquet").write_text("older")
    predict(model, path, "--output=out.parquet", status=1)
    assert Path("out.parquet").read_text() == "older"
    assert "would replace the data" in predict(model, "b*.csv", "--output=./bad.csv", status=1).stderr
    assert "inside the model" in predict(model, path, f"--output={model}/vectors", status=1).stderr


def test_the_output_keeps_a_link_and_its_mode(shop):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    model = shop.model().checkpoint
    predict(model, shop.test, "--output=link.csv")
    assert Path("private.csv").read_text() == predict(model, shop.test, "--output=-").stdout
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600
    assert "does not compress" in predict(model, shop.test, "--output=a.csv.gz", status=1).stderr
    assert "its log" in predict(model, shop.test, f"--output={model.parent}/metrics.jsonl", status=1).stderr


def test_memory_does_not_grow_with_rows_times_classes():
    Path("train.tsv").write_text("".join(f"c{i}\tw{i}\n" for i in range(2000)))
    Path("new.txt").write_text("".join(f"w{i % 2000}\n" for i in range(20_000)))
    arguments = {"classes": 2000, "width": 4}
    model = pl.train(
        "text_classifier", config_args=arguments, train_data="train.tsv", num_passes=1, save_dir="model"
    ).checkpoint
    scorer = Scorer(SavedModel(model), (), 1)
    tracemalloc.start()
    try:
        parts = Predictor(scorer, probabilities=False).predictions(rows_to_score(scorer, ["new.txt"]))
        assert sum(len(part.classes) for part in parts) == 20_000
        assert tracemalloc.get_traced_memory()[1] < 20_000 * 2000 * 4 / 3
    finally:
        tracemalloc.stop()


def test_any_layer_can_be_written(shop):
    model = shop.model().checkpoint
    assert np.array(table(predict(model, shop.test, "--layer=bag")), float).shape == (90, 4)
    assert "did you mean 'bag'" in predict(model, shop.test, "--layer=bags", status=1).stderr


def test_a_bad_row_is_named(shop):
    shop.write("bad.csv", [*shop.test_rows[:3], shop.test_rows[3] | {"price": "dear"}])
    assert "bad.csv, line 5" in predict(shop.model().checkpoint, "bad.csv", status=1).stderr


def test_a_closed_pipe_is_quiet(shop):
    flags = f"--model={shop.model().checkpoint}", f"--data={shop.write('long.csv', shop.test_rows * 1000)}"
    with started("predict", *flags, stdout=subprocess.PIPE) as process:
        assert 0 < float(process.stdout.readline()) < 1
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.parametrize("name", ["vectors", "keys/vectors.npy", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_a_damaged_file_fails_by_name(shop, tmp_path, name, damage):
    path = shutil.copytree(shop.model().checkpoint, tmp_path / "copy") / name
    data = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(data[:-4] + (bytes([data[-4] ^ 1]) + data[-3:]) * (damage == "flip"))
    with pytest.raises(pl.PaddleLiteError, match=f"copy/{name} is damaged"):
        pl.load("copy")


def test_a_missing_model_and_a_needless_config_are_named(shop):
    assert "no checkpoint at nowhere" in predict("nowhere", shop.test, status=1).stderr
    assert "leave out --config" in predict(shop.model().checkpoint, shop.test, "--config=x", status=1).stderr


def test_a_provider_runs_only_from_a_named_config_and_never_shuffles(configs, tmp_path):
    random = np.random.default_rng(0)
    sentences = [random.integers(20, size=1 + number % 5).tolist() for number in range(50)]
    (tmp_path / "words.txt").write_text("".join(" ".join(map(str, words)) + "\n" for words in sentences))
    config = f"--config={configs / 'words.py'}"
    run_command("train", config, "--save_dir=model")
    saved = {
        name: np.fromfile(f"model/pass-00001/{name}", np.float32, offset=16)
        for name in ("vectors", "_prediction.w0", "_prediction.wbias")
    }
    pooled = np.array([saved["vectors"].reshape(20, 3)[words].mean(axis=0) for words in sentences])
    logits = pooled @ saved["_prediction.w0"].reshape(3, 2) + saved["_prediction.wbias"]
    expected = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))

    np.testing.assert_allclose(
        np.float32(predict("model", "words.txt", config).stdout.split()), expected, 1e-5
    )
    np.testing.assert_allclose(pl.load("model").predict(sentences), expected, 1e-5)
    assert "gives a sequence" in predict("model", "words.txt", config, "--layer=vectors", status=1).stderr
    (tmp_path / "words_provider.py").write_text("open('ran', 'w')")
    assert "pass the --config" in predict("model", "words.txt", status=1).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("command", ["predict", "export", "check", "inspect", "plot"])
def test_help_loads_no_numpy(command):
    script = (
        "import sys; from paddle_lite.cli.main import commands; "
        f"commands.main(['{command}', '--help'], standalone_mode=False); sys.exit('numpy' in sys.modules)"
    )
    assert (
        b"Example" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )


def test_keys_that_are_nearly_all_unseen_get_a_warning(configs, caplog):
    with open("padded.csv", "w") as padded, open("bare.csv", "w") as bare:
        for number in range(50):
            print(f"{number % 2},{number:07},{number % 5:03}", file=padded)
            print(f"{number % 2},{number},{number % 5 if number else '000'}", file=bare)
    checkpoint = pl.train(configs / "users.py", train_data="padded.csv", save_dir="model").checkpoint
    assert "unseen" not in predict(checkpoint, "padded.csv").stderr
    assert "99% of the 100 keys" in predict(checkpoint, "bare.csv").stderr
    model = pl.load(checkpoint)
    for data in ({"user": [7], "item": [7]}, "padded.csv", "bare.csv", "bare.csv"):
        model.predict(data)
    assert caplog.text.count("dtype=str") == caplog.text.count("99% of the 100 keys") == 1


def test_a_full_disk_is_named(shop):
    checkpoint = shop.model().checkpoint
    with open("/dev/full", "w") as full:
        failures = {
            "predictions": predict(checkpoint, shop.test, stdout=full, status=1),
            "description": run_command("inspect", f"--model={checkpoint}", stdout=full, status=1),
        }
    for what, failure in failures.items():
        assert failure.stderr.endswith(
            f"cannot write the {what} to standard output: No space left on device\n"
        )
