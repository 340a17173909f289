import json
import logging
from logging.handlers import BufferingHandler
from pathlib import Path

import pytest
from support.visits import clicks

import paddle_lite as pl


@pytest.fixture
def logger():
    logger = logging.getLogger("paddle_lite")
    yield logger
    logger.setLevel(logging.NOTSET)
    logger.handlers.clear()


def test_the_callback_gets_each_record_of_the_metrics(visits):
    records = []
    pl.train(
        clicks, train_data=visits, test_data=visits, save_dir="out", log_period=25, callback=records.append
    )
    assert records == list(map(json.loads, Path("out/metrics.jsonl").read_text().splitlines()))
    assert [each["event"] for each in records] == ["batch", "batch", "pass", "test"] * 2


def test_a_run_that_is_not_verbose_leaves_its_log_to_logging(visits, capfd, caplog):
    pl.train(clicks, train_data=visits, verbose=False)
    assert not caplog.records
    with caplog.at_level(logging.INFO):
        pl.train(clicks, train_data=visits, verbose=False)
    assert [each.filename for each in caplog.records if "Pass=" in each.message] == ["loop.py"] * 2
    assert capfd.readouterr() == ("", "")


def test_a_verbose_run_shows_each_line_once_and_heeds_the_logger(visits, capfd, caplog, logger):
    logger.addHandler(handler := BufferingHandler(100))
    with caplog.at_level(logging.INFO):
        pl.train(clicks, train_data=visits)
    assert capfd.readouterr().err.count("Pass=") == 2 and not caplog.records
    assert sum("Pass=" in each.getMessage() for each in handler.buffer) == 2
    logger.setLevel(logging.WARNING)
    pl.train(clicks, train_data=visits)
    assert capfd.readouterr() == ("", "")


def test_a_notebook_gets_a_progress_bar_in_place_of_dots(visits):
    for module in ("ipykernel", "ipywidgets"):
        pytest.importorskip(module)
    from jupyter_client.manager import run_kernel

    visits.to_csv("visits.csv", index=False)
    cell = f"""
import sys; sys.path.append({str(Path(__file__).parents[1])!r})
import paddle_lite as pl
from support.visits import clicks
pl.train(clicks, train_data="visits.csv")
"""
    messages = []
    with run_kernel() as kernel:  # It listens on loopback.
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok", reply["content"]
    shown = [each["content"]["data"] for each in messages if each["msg_type"] == "display_data"]
    assert [each["text/plain"][:6] for each in shown] == ["Pass 0", "Pass 1"]
    assert all("application/vnd.jupyter.widget-view+json" in each for each in shown)
    log = "".join(each["content"]["text"] for each in messages if each["msg_type"] == "stream")
    assert log.count("Pass=") == 2 and ".." not in log
