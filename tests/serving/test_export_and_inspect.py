import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command
from xxhash import xxh64_intdigest

import paddle_lite as pl

DOCS = Path(__file__).parents[2] / "docs" / "commands.md"


def key_of(column, text):
    return xxh64_intdigest(text.encode(), xxh64_intdigest(column.encode()))


def saved_row(checkpoint, key):
    (row,) = np.flatnonzero(np.load(checkpoint / "keys" / "vectors.npy").view(np.uint64) == key)
    return np.fromfile(checkpoint / "vectors", np.float32, offset=16).reshape(-1, 4)[row]


def test_the_export_holds_keys_beside_vectors(shop):
    checkpoint = shop.model(target="size", classes=3).checkpoint
    run_command("export", f"--model={checkpoint}")
    with np.load("model.npz") as archive:
        description = json.loads(archive["model"].item())
        (row,) = archive["weights/vectors"][
            archive["keys/vectors"].view(np.uint64) == key_of("site", "site3")
        ]
        assert archive["weights/_prediction.w0"].shape == (4, 3)
    np.testing.assert_array_equal(row, saved_row(checkpoint, key_of("site", "site3")))
    assert description["classes"] == ["=large", "mid, or so", "small"]
    assert description["outputs"] == ["prediction"]
    assert description["columns"]["keys"]["features"][0] == {"kind": "categorical", "column": "site"}

    run_command("export", f"--model={checkpoint}", "--parameter=vectors", "--output=part.npz")
    with np.load("part.npz") as archive:
        assert archive.files == ["model", "weights/vectors", "keys/vectors"]


def test_a_failed_export_keeps_the_older_file(shop, tmp_path):
    shutil.copytree(shop.model().checkpoint, "copy")
    (tmp_path / "copy" / "_prediction.wbias").write_bytes(b"")
    (tmp_path / "model.npz").write_text("older")
    assert "_prediction.wbias is damaged" in run_command("export", "--model=copy", status=1).stderr
    assert (tmp_path / "model.npz").read_text() == "older"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "model.npz"]
    assert "_prediction.wbias is damaged" in run_command("inspect", "--model=copy", status=1).stderr


def test_the_scorer_in_the_docs_agrees_with_predict(tmp_path):
    random = np.random.default_rng(0)

    def line(values):
        numbers = [
            random.choice(["", "NA", str(random.integers(-3, values))], p=[0.1, 0.1, 0.8]) for _ in range(13)
        ]
        texts = [f"{random.integers(values):08x}" * (random.random() > 0.1) for _ in range(26)]
        return "\t".join([str(random.integers(2)), *numbers, *texts]) + "\n"

    (tmp_path / "train.tsv").write_text("".join(line(20) for _ in range(500)))
    (tmp_path / "today.tsv").write_text("".join(line(30) for _ in range(50)))
    pl.train("click_model", config_args={"model": "lr"}, train_data="train.tsv", save_dir="model")
    run_command("export", "--model=model")
    expected = np.float32(run_command("predict", "--model=model", "--data=today.tsv").stdout.split())

    (code,) = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)
    exec(code, names := {})
    assert expected.std() > 0.01
    assert pl.load("model").classes == [0, 1]
    np.testing.assert_allclose(names["scores"], expected, rtol=1e-5)


def test_describing_a_checkpoint(shop):
    checkpoint = shop.model().checkpoint
    report = run_command("inspect", f"--model={checkpoint.parent}").stdout
    assert "the end of pass 1" in report
    assert "38 steps, 1,200 samples" in report
    keys = len(np.load(checkpoint / "keys" / "vectors.npy"))
    assert re.search(rf"vectors +keyed table +{keys} +4 +adam at 0.02", report)


CROSS = xxh64_intdigest(np.array([key_of("site", "site3"), key_of("hour", "2")], "<u8").tobytes())


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        (f"--key={key_of('site', 'site3')}", [key_of("site", "site3")]),
        ("--column=site --value=site3", [key_of("site", "site3")]),
        ("--column=price --value=7.5", [key_of("price", "6")]),
        ("--column=tags --value=a|z|b", [key_of("tags", "a"), key_of("tags", "b")]),
        ("--column=hour --value=2 --column=site --value=site3", [CROSS]),
    ],
)
def test_looking_up_keys(shop, flags, keys):
    checkpoint = shop.model().checkpoint
    lines = run_command("inspect", f"--model={checkpoint}", *flags.split()).stdout.splitlines()
    for line, key in zip(lines, keys, strict=True):
        name, shown, values = line.split("\t")
        assert (name, int(shown) % 2**64) == ("vectors", key)
        np.testing.assert_array_equal(np.float32(values.split()), saved_row(checkpoint, key))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column=site --value=elsewhere", "has the key"),
        ("--column=sites --value=x", "did you mean 'site'"),
        ("--column=hour --value=2", "each column of a cross"),
        ("--column=site", "with one --value"),
    ],
)
def test_failed_lookups(shop, flags, message):
    assert (
        message
        in run_command("inspect", f"--model={shop.model().checkpoint}", *flags.split(), status=1).stderr
    )
