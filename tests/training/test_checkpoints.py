import json
import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash

from paddle_lite.checkpoint import files
from paddle_lite.errors import CheckpointError, ConfigError, TrainingError

SHAPES = {"table": (200, 4), "_hidden.wbias": (1, 4), "_prediction.w0": (4, 2), "_prediction.wbias": (1, 2)}
UNTRAINED = {"config_args": {"learning_rate": 0}, "num_passes": 1}


def weights(path):
    return np.fromfile(path, "<f4", offset=16)


def write_v1_checkpoint(folder, value_bytes=4):
    Path(folder).mkdir(parents=True)
    Path(folder, "done").write_text("v1")
    rng = np.random.default_rng(0)
    values = {name: rng.normal(size=shape).astype(f"<f{value_bytes}") for name, shape in SHAPES.items()}
    for name, array in values.items():
        Path(folder, name).write_bytes(struct.pack("<iIQ", 0, value_bytes, array.size) + array.tobytes())
    return {name: array.astype(np.float32).ravel() for name, array in values.items()}


def test_a_checkpoint_has_v1s_files_and_plain_npy_state(small, small_config):
    checkpoint = small(num_passes=1).checkpoint
    names = {path.name for path in checkpoint.iterdir()}
    assert names == {*SHAPES, "done", "path.txt", "small.py", "manifest.json", "state"}
    assert (checkpoint / "table").read_bytes()[:16] == bytes.fromhex("00000000 04000000 2003000000000000")
    assert (checkpoint / "path.txt").read_text() == "small.py"
    assert (checkpoint / "small.py").read_bytes() == small_config.read_bytes()
    rows = np.load(checkpoint / "state" / "_prediction.w0.rows.npy", allow_pickle=False)
    assert np.array_equal(rows["weights"].ravel(), weights(checkpoint / "_prediction.w0"))


def test_the_chunk_size_changes_nothing(small, contents, monkeypatch):
    small(save_dir="whole")
    monkeypatch.setattr(files, "CHUNK_BYTES", 112)
    small(num_passes=1)
    small(resume=True)
    assert contents("out/pass-00002") == contents("whole/pass-00002")


@pytest.mark.parametrize("value_bytes", [4, 8])
def test_v1_checkpoints_load(small, value_bytes):
    values = write_v1_checkpoint("out/pass-00004", value_bytes)
    for flags in ({"start_pass": 5}, {"init_model_path": "out/pass-00004", "save_dir": "other"}):
        checkpoint = small(**UNTRAINED, **flags).checkpoint
        for name in SHAPES:
            assert np.array_equal(weights(checkpoint / name), values[name])


def test_missing_parameter_strategies(small):
    initial = weights(small(save_dir="fresh", **UNTRAINED).checkpoint / "table")
    values = write_v1_checkpoint("old")
    os.remove("old/table")
    with pytest.raises(CheckpointError, match="old/table is missing"):
        small(init_model_path="old")
    for strategy, expected in (("rand", initial), ("zero", 0 * initial)):
        checkpoint = small(
            init_model_path="old", load_missing_parameter_strategy=strategy, **UNTRAINED
        ).checkpoint
        assert np.array_equal(weights(checkpoint / "table"), expected)
        assert np.array_equal(weights(checkpoint / "_prediction.w0"), values["_prediction.w0"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "shorter than"),
        (struct.pack("<iIQ", 0, 4, 2**60), "claims 1152921504606846976 values"),
        (struct.pack("<iIQ", 1, 4, 0), "format 1"),
        (struct.pack("<iIQf", 0, 4, 1, 2.0), "holds 1 values, but the config makes that parameter 200 x 4"),
        (struct.pack("<iIQ", 0, 4, 800) + b"\xff" * 3200, "not finite"),
    ],
    ids=["empty", "huge", "format", "shape", "nan"],
)
def test_a_wrong_parameter_file_is_named(small, content, cause):
    write_v1_checkpoint("old")
    Path("old/table").write_bytes(content)
    with pytest.raises(CheckpointError, match=f"old/table .*{cause}"):
        small(init_model_path="old")


def test_damage_to_any_file_fails_the_load_by_name(small):
    small(num_passes=1, saving_period_by_batches=8, log_period=4)
    shutil.rmtree("out/pass-00000")
    paths = [path for path in Path("out/pass-00000-001").rglob("*") if path.is_file()]
    assert any("evaluation" in path.name for path in paths)
    for path in paths:
        whole, middle = path.read_bytes(), path.stat().st_size // 2
        for damaged in (whole[:-1], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(CheckpointError, match=re.escape(f"{path} is damaged")):
                small(resume=True)
        path.write_bytes(whole)


def test_resume_passes_over_a_damaged_checkpoint(small, contents, capsys):
    small()
    whole = contents("out/pass-00002")
    Path("out/pass-00002/table").write_bytes(b"")
    small(resume=True)
    assert "out/pass-00002/table is damaged" in capsys.readouterr().err
    assert contents("out/pass-00002") == whole
    assert Path("out/replaced-001/pass-00002").is_dir()


def test_an_npy_file_that_claims_a_huge_size_is_refused():
    Path("huge.npy").write_bytes(files.npy_header(np.dtype("f8"), (2**50,)))
    with pytest.raises(CheckpointError, match=r"huge\.npy is damaged"):
        files.read_npy(Path("huge.npy"))


@pytest.mark.parametrize("name", ["../escape", "done", "manifest.json", "small.py", "x" * 300])
def test_a_parameters_name_cannot_leave_or_break_the_checkpoint(small, name):
    with pytest.raises(ConfigError, match=re.escape(name[:20])):
        small(config_args={"table": name})
    assert not os.listdir()


@pytest.mark.parametrize(("samples", "message"), [(8, "no longer finite"), (16, "in batch 2 of pass 1")])
def test_a_diverging_run_leaves_the_last_good_checkpoint(small, contents, samples, message):
    Path("data").write_text("1 3:1e-3\n" * (samples - 1) + "0 4:1e-3\n")
    arguments = {"optimizer": "momentum"}
    small(train_data="data", num_passes=1, config_args=arguments)
    before = contents("out/pass-00000")
    Path("data").write_text("0 3:1e3\n" * samples)
    with pytest.raises(TrainingError, match=message):
        small(train_data="data", resume=True, config_args=arguments | {"learning_rate": 9e37})
    assert [path.name for path in Path("out").glob("*pass*")] == ["pass-00000"]
    assert contents("out/pass-00000") == before


def test_every_manifest_is_what_json_itself_would_write(small):
    small(num_passes=2)
    for name in ("pass-00000", "pass-00001"):
        text = Path("out", name, "manifest.json").read_text()
        body = json.loads(text)
        assert text == json.dumps(body, indent=1) + "\n"
        assert body.pop("xxh3") == xxhash.xxh3_64_hexdigest(json.dumps(body).encode())
