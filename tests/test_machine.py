"""Limits from cgroups, laid out in a scratch folder as each system lays them out."""

import os

import pytest

from paddle_lite import machine

SLURM = (
    "7:cpuacct,cpu:/slurm/job_7/step_0\n5:memory:/slurm/job_7/step_0\n3:cpuset:/other\n1:name=systemd:/x\n"
)
UNLIMITED = {
    "memory/memory.limit_in_bytes": 9223372036854771712,
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100_000,
}


def version_1(group, memory=1 << 20, quota=150_000):
    return {
        f"memory/{group}/memory.limit_in_bytes": memory,
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 50_000,
    }


@pytest.fixture
def limits(tmp_path, monkeypatch):
    def read(membership, files):
        for name, value in (files | {"membership": membership.strip()}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")
        return machine.memory_limit.__wrapped__(), machine.usable_cores.__wrapped__()

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    return read


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (SLURM, UNLIMITED | version_1("slurm/job_7/step_0")),
        (SLURM, UNLIMITED | version_1("slurm/job_7") | version_1("slurm/job_7/step_0", 1 << 40, -1)),
        (SLURM + "0::/user.slice", UNLIMITED | version_1("slurm/job_7")),
        ("5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f", version_1(".")),
        ("0::/pod:1/task", {"pod:1/memory.max": 1 << 20, "pod:1/task/memory.max": "max", "cpu.max": "25 10"}),
    ],
    ids=["v1", "v1, a parent's", "hybrid", "v1 in a container", "v2"],
)
def test_the_lowest_limit_of_the_groups_above_this_process_counts(limits, membership, files):
    assert limits(membership, files) == (1 << 20, 3)


def test_another_groups_limits_do_not_count(limits):
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert limits(SLURM, UNLIMITED | version_1("slurm/job_8") | version_1("other")) == (physical, 64)
