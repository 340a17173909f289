"""What a launched process announces reaches its engine apart from its log."""

from paddle_lite.cluster.job_key import new_secret
from paddle_lite.cluster.launch.processes import LocalEngine


def test_a_log_line_that_looks_like_an_error_is_not_taken_for_one(tmp_path):
    config = tmp_path / "model.py"
    config.write_text(
        "import sys\nprint('paddle-lite: error: mimic', file=sys.stderr)\nraise ValueError('real')\n"
    )
    engine, events = LocalEngine(new_secret(), str(tmp_path)), []
    engine.start("trainer 0", ["train", f"--config={config}"])
    try:
        while not events or events[-1].kind != "exit":
            arrived = engine.events(120)
            assert arrived
            events += arrived
    finally:
        engine.clear()
    assert "paddle-lite: error: mimic" in [event.text for event in events if event.kind == "log"]
    (failure,) = [event.text for event in events if event.kind == "failed"]
    assert failure.endswith("ValueError: real")
    assert events[-1].status == 1
