import signal
import subprocess
from pathlib import Path

import pytest
from support.command import as_flags, read_until, run_command, started
from support.saved_runs import checkpoints, metrics

from paddle_lite.errors import CheckpointError
from paddle_lite.optim import OPTIMIZERS

VARIANTS = [
    *({"optimizer": rule} for rule in OPTIMIZERS),
    {"optimizer": "momentum", "momentum": 0.9},
    {"optimizer": "nesterov", "momentum": 0.9},
    {"average": 1},
    {"dropout": 0.3},
    {"dtype": "float16"},
]
every_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: as_flags(x=variant)[0][4:])
# With a line for each batch, a pass's log is longer than a pipe holds, so the command cannot finish a pass
# while the test is not reading.
LONG_PASS = {"samples": 1400, "batch_size": 2}


@every_variant
def test_resuming_between_passes_gives_the_same_bytes(small, contents, variant, capsys):
    small(config_args=variant, save_dir="straight", log_period=5)
    small(config_args=variant, num_passes=1, log_period=5)
    small(config_args=variant, num_passes=1, start_pass=1, log_period=5)
    small(config_args=variant, resume=True, log_period=5)
    assert contents("out/pass-00002") == contents("straight/pass-00002")
    assert metrics("out") == metrics("straight")
    assert "iffers" not in capsys.readouterr().err


@every_variant
def test_resuming_after_sigterm_gives_the_same_bytes(small, small_config, contents, variant, capsys):
    flags = {"config_args": variant | LONG_PASS, "num_passes": 1, "log_period": 1}
    with started("train", *as_flags(config=small_config, save_dir="out", **flags)) as process:
        read_until(process, " Batch=40 ")
        process.send_signal(signal.SIGTERM)
        assert "saved to out/pass-00000-001" in process.stderr.read()
        assert process.wait() == 128 + signal.SIGTERM
    resumed = small(resume=True, **flags | {"log_period": 0})
    straight = small(save_dir="straight", **flags | {"log_period": 0})
    assert contents("out/pass-00000") == contents("straight/pass-00000")
    assert resumed.train.cost == pytest.approx(straight.train.cost, rel=1e-12)
    assert (resumed.train.evaluators, resumed.test) == (straight.train.evaluators, straight.test)
    assert "iffers" not in capsys.readouterr().err


def test_a_mid_pass_save_keeps_the_running_scores(small, contents):
    flags = {"saving_period_by_batches": 4, "log_period": 3, "num_passes": 2, "config_args": {"average": 1}}
    small(save_dir="straight", **flags)
    small(**flags)
    assert checkpoints()[-4:] == ["pass-00001", "pass-00001-001", "pass-00001-002", "pass-00001-003"]
    for name in ("pass-00001", "pass-00001-002", "pass-00001-003"):
        Path("out", name).rename(name)
    small(resume=True, **flags)
    assert metrics("out") == metrics("straight")
    for name in checkpoints("straight"):
        assert contents(f"out/{name}") == contents(f"straight/{name}")


def test_the_same_command_gives_the_same_bytes(small_config, contents):
    for folder in "ab":
        run_command("train", *as_flags(config=small_config, save_dir=folder, config_args={"dropout": 0.2}))
    assert contents("a/pass-00002") == contents("b/pass-00002")


def test_the_seed_matters_and_is_remembered(small, contents):
    small(seed=7, save_dir="straight")
    small(save_dir="other")
    small(seed=7, num_passes=1)
    small(resume=True)
    assert contents("out/pass-00002") == contents("straight/pass-00002")
    assert contents("out/pass-00002")["table"] != contents("other/pass-00002")["table"]


def test_ctrl_c_saves_while_the_reader_is_blocked(small_config):
    flags = as_flags(config=small_config, save_dir="out", train_data="-", config_args={"batch_size": 50_000})
    with started("train", *flags, "--log_period=1", stdin=subprocess.PIPE) as process:
        process.stdin.write(
            "1 3:1\n0 4:1\n" * 1_000_000
        )  # more than the reader holds back; the pipe stays open
        process.stdin.flush()
        read_until(process, " Batch=1 ")
        process.send_signal(signal.SIGINT)
        assert "stopped by SIGINT: saved to out/pass-00000-001" in process.stderr.read()
        assert process.wait() == 128 + signal.SIGINT
    log = run_command("train", *flags, "--resume", input="1 3:1\n0 4:1\n").stderr
    assert "only the model is resumed" in log
    assert checkpoints() == ["pass-00000", "pass-00000-001"]


def test_resuming_a_finished_run_changes_nothing(small, contents):
    small()
    before = contents("out")
    assert small(resume=True).checkpoint == Path("out/pass-00002")
    assert contents("out") == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"optimizer": "adagrad"}, "optimizer was Adam"),
        ({"width": 5}, "width was 4"),
        ({"average": 1}, "average"),
    ],
)
def test_settings_that_cannot_change_are_refused_by_name(small, change, named):
    small(num_passes=2)
    with pytest.raises(CheckpointError, match=named):
        small(start_pass=1, config_args=change)
    assert checkpoints() == ["pass-00000", "pass-00001"]


def test_the_batch_size_can_change_only_between_passes(small, capsys):
    small(num_passes=1, saving_period_by_batches=8)
    small(start_pass=1, num_passes=1, config_args={"batch_size": 4, "learning_rate": 0.5})
    log = capsys.readouterr().err
    assert "batch_size was 8, and is now 4" in log
    assert "learning_rate was 0.01, and is now 0.5" in log
    for name in ("pass-00000", "pass-00001"):
        Path("out", name).rename(name)
    with pytest.raises(CheckpointError, match="mid-pass: batch_size"):
        small(resume=True, config_args={"batch_size": 4})


@pytest.mark.parametrize("mid_pass", [False, True])
def test_changed_data_is_reported(small, capsys, mid_pass):
    Path("data").write_text("1 3:1\n0 4:1\n" * 40)
    small(train_data="data", num_passes=1, saving_period_by_batches=5)
    if mid_pass:
        Path("out/pass-00000").rename("gone")
    Path("data").write_text("1 5:1\n0 4:1\n" * 40)
    small(train_data="data", resume=True)
    assert "training data differs" in capsys.readouterr().err


def test_checkpoints_of_another_past_are_moved_aside_with_their_metrics(small, contents):
    small()
    first, first_metrics = contents("out/pass-00002"), metrics("out")
    small(start_pass=1, num_passes=1)
    assert checkpoints() == ["pass-00000", "pass-00001"]
    assert checkpoints("out/replaced-001") == ["pass-00001", "pass-00002"]
    assert contents("out/replaced-001/pass-00002") == first
    assert metrics("out/replaced-001") == [record for record in first_metrics if record["pass"] > 0]
    small(init_model_path="out/pass-00001", num_passes=1)
    assert checkpoints() == ["pass-00000"]
    assert checkpoints("out/replaced-002") == ["pass-00000", "pass-00001"]
    assert [record["step"] for record in metrics("out")] == [13, 13]


def test_which_passes_are_kept(small):
    small(num_passes=6, saving_period=3)
    assert checkpoints() == ["pass-00000", "pass-00003", "pass-00005"]
    small(save_dir="one", save_only_one=True, saving_period_by_batches=5)
    assert sorted(path.name for path in Path("one").iterdir()) == [".lock", "metrics.jsonl", "pass-00002"]


def test_a_second_job_is_kept_out_until_the_first_dies(small, small_config):
    flags = as_flags(config=small_config, save_dir="out", config_args=LONG_PASS, log_period=1)
    with started("train", *flags) as process:
        read_until(process, " Batch=1 ")
        with pytest.raises(CheckpointError, match="another job is training in out"):
            small()
    assert small().checkpoint == Path("out/pass-00002")
