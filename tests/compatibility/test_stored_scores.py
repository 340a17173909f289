"""Models that released versions trained must keep their scores. Never regenerate these files.

Each was saved after its first pass. Beside it lie the lines that `predict` wrote for it then, and after a
second pass. Their words follow the ASCII rule, and their labels were kept as numbers.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.command import run_command

FOLDER = Path(__file__).parent / "format-1-scores"
MODELS = {
    "text": ("text_classifier", "batch_size=8", "text.tsv"),
    "codes": ("text_classifier", "batch_size=8,classes=3", "codes.tsv"),
    "grades": ("sparse_mlp", "batch_size=8,classes=3,features=8,hidden=2,learning_rate=0.1", "grades.libsvm"),
    "ratings": ("two_tower", "batch_size=8,width=2", "ratings.csv"),
    "clicks": ("click_model", "batch_size=8,model=fm,width=2", "clicks.tsv"),
    "fields": ("fm.py", "", "fields.libffm"),
}
CHANGED_SINCE = ("text_classifier", "two_tower", "click_model")


def check_predictions(model, data, expected):
    printed = run_command("predict", f"--model={model}", f"--data={data}", cwd=FOLDER).stdout
    found, wanted = (
        [line.rpartition(",") for line in text.splitlines()]
        for text in (printed, (FOLDER / expected).read_text())
    )
    assert [row[0] for row in found] == [row[0] for row in wanted]
    np.testing.assert_allclose(*([float(row[2]) for row in rows] for rows in (found, wanted)), atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_scores_and_resumes_as_it_did(name, tmp_path):
    config, arguments, data = MODELS[name]
    check_predictions(name, data, f"{name}-saved.txt")
    shutil.copytree(FOLDER / name, tmp_path / "pass-00000")
    flags = f"--config_args={arguments}", f"--train_data={data}", f"--save_dir={tmp_path}", "--num_passes=2"
    if config in CHANGED_SINCE:
        refusal = run_command("train", f"--config={config}", *flags, "--resume", cwd=FOLDER, status=1).stderr
        config = tmp_path / "pass-00000" / f"{config}.py"
        assert refusal.endswith(f"--config={config}\n")
    run_command("train", f"--config={config}", *flags, "--resume", "--save_only_one", cwd=FOLDER)
    check_predictions(tmp_path, data, f"{name}-finished.txt")


@pytest.mark.parametrize("start", ["init_model_path", "pretrained"])
def test_a_model_that_begins_from_an_older_one_keeps_its_words(start, tmp_path):
    config, flags = tmp_path / "model.py", [f"--init_model_path={FOLDER / 'text'}"]
    config.write_text(run_command("configs", "text_classifier").stdout)
    if start == "pretrained":
        config.write_text(config.read_text() + f"pretrained({str(FOLDER / 'text')!r})\n")
        flags = []
    flags += [f"--config={config}", "--config_args=learning_rate=1e-9", f"--save_dir={tmp_path / 'model'}"]
    run_command("train", *flags, "--train_data=text.tsv", "--num_passes=1", cwd=FOLDER)
    check_predictions(tmp_path / "model", "text.tsv", "text-saved.txt")
