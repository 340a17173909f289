"""Whatever reads a damaged checkpoint names the file, or does not need it and gives its usual result."""

import os
import shutil
from pathlib import Path

import pytest
from support.saved_runs import files
from support.two_tables import job_flags, write_data

import paddle_lite as pl
from paddle_lite.checkpoint import load
from paddle_lite.cli.main import commands
from paddle_lite.errors import CheckpointError

MODEL = "out/pass-00000"
FOR_WEIGHTS = {"manifest.json", "fixed", "keyed", "keys/keyed.npy", "dense"}
DAMAGE = {
    "truncated": lambda whole: whole[:-1],
    "emptied": lambda whole: b"",
    "first byte altered": lambda whole: bytes([whole[0] ^ 1]) + whole[1:],
    "last byte altered": lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]),
    "extended": lambda whole: whole + b"\n",
    "deleted": lambda whole: None,
}


def trained(**flags):
    shutil.rmtree("other", ignore_errors=True)
    return files(pl.train(**job_flags(**flags)).checkpoint)


def command(*arguments):
    commands.main([*arguments, f"--model={MODEL}"], standalone_mode=False)


def exported():
    command("export")
    return Path("model.npz").read_bytes()


READERS = {
    "resume": lambda: trained(resume=True, num_passes=1),
    "start_pass": lambda: trained(start_pass=1, num_passes=1),
    "inspect": lambda: command("inspect"),
    "init_model_path": lambda: trained(init_model_path=MODEL, save_dir="other", num_passes=1),
    "reset_optimizer": lambda: trained(
        init_model_path=MODEL, reset_optimizer=1, save_dir="other", num_passes=1
    ),
    "test": lambda: pl.train(**job_flags(job="test")).test,
    "predict": lambda: command("predict", "--data=test.svm"),
    "export": exported,
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(32)


@pytest.mark.parametrize("reader", READERS)
def test_damage_to_each_file(reader, capfd):
    read, model = READERS[reader], trained(num_passes=1)
    needed = set(model) if reader in ("resume", "start_pass", "inspect") else FOR_WEIGHTS & set(model)
    if reader == "init_model_path":  # the state has the keys too
        needed = needed - {"keys/keyed.npy"} | {name for name in model if name.startswith("state/")}
    for name in sorted(needed):
        path = Path(MODEL, name)
        for damage in DAMAGE.values():
            content = damage(model[name])
            path.unlink() if content is None else path.write_bytes(content)
            with pytest.raises(CheckpointError, match=f"{path} is (damaged|missing)"):
                read()
        path.write_bytes(model[name])
    assert not capfd.readouterr().out
    assert sorted(os.listdir("out")) == [".lock", "metrics.jsonl", "pass-00000"]

    if unneeded := model.keys() - needed:
        usual = read(), capfd.readouterr().out
        assert any(usual)
        for spoil in (lambda path: path.write_bytes(b"?"), Path.unlink):
            for name in unneeded:
                spoil(Path(MODEL, name))
            assert (read(), capfd.readouterr().out) == usual


def test_a_copy_without_the_manifest_gives_its_weights():
    trained(num_passes=1)
    shutil.copytree(MODEL, "copy", ignore=shutil.ignore_patterns("manifest.json"))
    flags = {"save_dir": "other", "num_passes": 1}
    assert trained(init_model_path="copy", **flags) == trained(
        init_model_path=MODEL, reset_optimizer=1, **flags
    )


def test_a_file_that_ends_early_while_it_is_loaded(monkeypatch):
    """As after a read error, which NumPy takes for the end of the file."""
    path, ranges = Path(MODEL, "state/fixed.rows.npy"), load.row_ranges

    def cut_once_checked(rows, row_bytes):
        if rows == 5000:
            os.truncate(path, path.stat().st_size - 10 * row_bytes)
        return ranges(rows, row_bytes)

    trained(num_passes=1, config_args={"rows": 5000})
    monkeypatch.setattr(load, "row_ranges", cut_once_checked)
    with pytest.raises(CheckpointError, match=f"{path} is damaged"):
        trained(resume=True, config_args={"rows": 5000})
