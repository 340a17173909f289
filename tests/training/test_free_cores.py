"""A replay leaves out the cores that other programs keep busy."""

import os
from types import SimpleNamespace

import pytest

from paddle_lite.training import free_cores


class Host:
    """Has 16 cores, of which the job may run on the first 8."""

    def __init__(self, monkeypatch, file, usable):
        self.file, self.now, self.own = file, 0.0, 0.0
        self.seconds = {kind: [0.0] * 16 for kind in ("user", "nice", "system")}
        clock = SimpleNamespace(monotonic=lambda: self.now, process_time=lambda: self.own)
        monkeypatch.setattr(free_cores, "time", clock)
        monkeypatch.setattr(free_cores, "_TIMES", file)
        monkeypatch.setattr(free_cores, "usable_cores", lambda: usable)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
        self.run_for_a_second()

    def run_for_a_second(self, own=0, share=1.0, **busy):
        self.now, self.own = self.now + 1, self.own + own
        for kind, cores in busy.items():
            for core in cores:
                self.seconds[kind][core] += share
        rate = os.sysconf("SC_CLK_TCK")
        ticks = [[round(x * rate) for x in core] for core in zip(*self.seconds.values(), strict=True)]
        lines = [("cpu ", map(sum, zip(*ticks, strict=True))), *((f"cpu{n}", x) for n, x in enumerate(ticks))]
        text = "".join(f"{name} {' '.join(map(str, times))} 7 0 0 0 0 0 0\n" for name, times in lines)
        self.file.write_text(text + "intr 1 2 3\nctxt 5\n")


@pytest.mark.parametrize(
    ("load", "usable", "expected"),
    [
        ({"user": [0]}, 8, 7),
        ({"user": [0], "system": [1, 2]}, 8, 5),
        ({"user": range(8), "own": 8}, 8, 8),
        ({"user": range(8), "own": 6}, 8, 6),
        ({"user": range(8)}, 8, 4),
        ({"user": range(8, 16)}, 8, 8),
        ({"nice": range(8)}, 8, 8),
        ({"user": [0], "share": 0.2}, 8, 8),
        ({"user": range(4)}, 3, 3),
    ],
)
def test_busy_cores_are_left_out_until_they_are_free(monkeypatch, tmp_path, load, usable, expected):
    host = Host(monkeypatch, tmp_path / "stat", usable)
    cores = free_cores.FreeCores()
    assert cores.count() == usable
    host.run_for_a_second(**load)
    assert cores.count() == expected
    host.run_for_a_second()
    assert cores.count() == usable


def test_all_cores_are_free_where_the_system_does_not_say(monkeypatch, tmp_path):
    host = Host(monkeypatch, tmp_path / "stat", 8)
    host.file.unlink()
    cores = free_cores.FreeCores()
    host.now += 1
    assert cores.count() == 8
