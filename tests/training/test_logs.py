import json
import os
import pty
import re
import signal
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.command import as_flags, started
from support.saved_runs import metrics
from support.two_tables import job_flags, write_data

import paddle_lite as pl
from paddle_lite.reports.curves import draw_curves
from paddle_lite.reports.figures import save_figure
from paddle_lite.reports.inspection import describe

PREFIX = r"[IW]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \w+\.py:\d+\] "
NUMBER = r"[\d.e+-]+"
EVAL = f"classification_error_evaluator={NUMBER} auc={NUMBER} "


def test_the_log_has_v1s_shapes(small, capsys):
    small(num_passes=1, log_period=5)
    batch = f"AvgCost={NUMBER} CurrentCost={NUMBER} Eval: {EVAL} CurrentEval: {EVAL}"
    expected = [
        r"\.{5}",
        f"{PREFIX} Batch=5 samples=40 {batch}",
        r"\.{5}",
        f"{PREFIX} Batch=10 samples=80 {batch}",
        r"\.{3}",
        f"{PREFIX} Pass=0 Batch=13 samples=100 AvgCost={NUMBER} Eval: {EVAL}",
        f"{PREFIX} Test samples=50 cost={NUMBER} Eval: {EVAL}",
        f"{PREFIX}Saving parameters to out/pass-00000",
    ]
    output, log = capsys.readouterr()
    assert output == ""
    for pattern, line in zip(expected, log.splitlines(), strict=True):
        assert re.fullmatch(pattern, line)


def test_metrics_agree_with_the_result_and_each_other(small):
    result = small(num_passes=1, log_period=5, test_period=10, config_args={"samples": 80})
    records = [json.loads(line) for line in Path("out/metrics.jsonl").read_text().splitlines()]
    assert [record["event"] for record in records] == ["batch", "batch", "test", "pass", "test"]
    first, second, _, whole, test = records
    assert (
        whole["cost"]
        == result.train.cost
        == pytest.approx((first["current_cost"] + second["current_cost"]) / 2)
    )
    assert (test["cost"], test["evaluators"]) == (result.test.cost, result.test.evaluators)
    assert (whole["step"], whole["total_samples"]) == (10, 80)
    assert whole["samples_per_second"] * whole["seconds"] == pytest.approx(80)


def test_testing_and_saving_do_not_disturb_training(small, contents):
    small(save_dir="quiet", config_args={"average": 1})
    small(
        test_period=2, saving_period_by_batches=6, show_parameter_stats_period=3, config_args={"average": 1}
    )
    assert contents("out/pass-00002") == contents("quiet/pass-00002")


def test_parameter_statistics(small, capsys):
    one_step = {"optimizer": "momentum", "samples": 8}
    before = small(num_passes=1, config_args=one_step | {"learning_rate": 0}).checkpoint / "table"
    before = np.fromfile(before, "<f4", offset=16)
    after = small(num_passes=1, config_args=one_step | {"learning_rate": 1}, show_parameter_stats_period=1)
    gradient = (
        before - np.fromfile(after.checkpoint / "table", "<f4", offset=16)
    ) * 1.008**0.5 - 1e-3 * before
    line = re.search(r"\] table +(.*)", capsys.readouterr().err)[1]
    expected = [abs(before).mean(), abs(before).max(), abs(gradient).mean(), abs(gradient).max()]
    assert [float(number) for number in re.findall(f"=({NUMBER})", line)] == pytest.approx(expected, rel=1e-3)


def test_what_has_no_effect_is_named_once(small, capsys):
    small(comment="job1", test_pass=3, config_args={"optimizer": "adam", "momentum": 0.5})
    log = capsys.readouterr().err
    assert log.count("These flags have no effect: --comment, --test_pass\n") == 1
    assert log.count("momentum (adam does not read it)") == 1


def test_a_terminal_gets_a_bar_and_no_dots(small_config):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    shown = b""
    with started("train", *as_flags(config=small_config, save_dir="out"), stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux reports the terminal's end
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert process.wait() == 0
    os.close(ours)
    assert b"Pass 1:   0%" in shown
    assert b" Pass=2 " in shown
    assert b"..." not in shown


def test_train_works_off_the_main_thread_and_restores_signal_handlers(small):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with ThreadPoolExecutor() as pool:
        assert pool.submit(small, save_dir="thread").result().test == small().test
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_an_undefined_metric_is_no_number(small, undefined_auc, capsys):
    result = small(num_passes=1, log_period=5)
    assert result.train.evaluators["auc"] is result.test.evaluators["auc"] is None
    assert set(re.findall(r"auc=(\S+)", capsys.readouterr().err)) == {"undefined"}
    assert {record["evaluators"]["auc"] for record in metrics("out")} == {None}
    pytest.importorskip("matplotlib")
    save_figure(draw_curves([Path("out")]), Path("curves.svg"))


def test_settings_that_depart_from_the_dense_result_are_shown(small_config, capsys):
    pl.train(small_config, save_dir="plain", num_passes=1)
    assert "dense result" not in capsys.readouterr().err
    assert "Departs" not in describe(Path("plain"))
    Path("lazy.py").write_text(small_config.read_text() + "Settings(lazy_mode=True)")
    pl.train("lazy.py", save_dir="out", num_passes=1, config_args={"dtype": "float16", "average": 1})
    settings = "lazy_mode, dtype=float16, average_window=0.2"
    assert f"Departs from the dense result: {settings} in table\n" in capsys.readouterr().err
    assert re.search(f"^table .* {settings}$", describe(Path("out")), re.MULTILINE)
    write_data(32)
    pl.train(**job_flags())
    assert "min_count=2, max_age=40 in keyed\n" in capsys.readouterr().err
