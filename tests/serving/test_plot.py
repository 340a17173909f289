import sys

import pytest
from support.command import run_command

import paddle_lite as pl
from paddle_lite.reports.curves import draw_curves, read_curves


def test_the_curves_hold_the_run_s_numbers(shop, tmp_path):
    pytest.importorskip("matplotlib")
    trained = shop.model()
    panels = {axes.get_title(): axes for axes in draw_curves([trained.checkpoint.parent]).axes}
    last = {line.get_label(): line.get_xydata()[-1].tolist() for line in panels["cost"].lines}
    assert last["test"] == [1200, trained.test.cost]
    assert last["training, whole pass"] == [1200, trained.train.cost]
    assert panels["auc"].lines[-1].get_ydata()[-1] == trained.test.evaluators["auc"]

    run_command("plot", trained.checkpoint.parent, shop.model(target="spent", classes=0).checkpoint.parent)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "did you mean 'auc'"
        in run_command("plot", trained.checkpoint.parent, "--metric=auk", status=1).stderr
    )


def test_only_an_unfinished_last_line_is_passed_over(shop, tmp_path):
    run = shop.model().checkpoint.parent
    whole, copy = (run / "metrics.jsonl").read_text(), tmp_path / "metrics.jsonl"
    copy.write_text(whole + '{"event": "ba')
    assert read_curves(copy) == read_curves(run)
    copy.write_text("[]\n" + whole)
    with pytest.raises(pl.PaddleLiteError, match=r"metrics\.jsonl, line 1:"):
        read_curves(copy)


def test_without_matplotlib(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(pl.PaddleLiteError, match="pip install matplotlib"):
        draw_curves([shop.model().checkpoint.parent])
