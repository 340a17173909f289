"""The cores, memory and open files that this process may use, containers' limits included."""

import math
import os
import resource
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from paddle_lite._kernels.processor import thread_limit
from paddle_lite.errors import ResourceError

MAX_THREADS = 1024
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = "/proc/self/cgroup"
_MOST_OPEN_FILES = 1 << 16
_SPARE_FILES = 128  # for data, checkpoints and libraries
_most_threads = thread_limit()
_busy_threads: set[int] = set()
_idle_cores = array("q", [0])


def _cgroup_values(name: str, controller: str = "") -> Iterator[list[str]]:
    """The words of a control file, in this process's cgroup and in each one above it.

    In version 1, each controller has a hierarchy of its own. Version 2 has one, which names no controller.
    """
    membership = Path(_MEMBERSHIP)
    lines = membership.read_text(errors="surrogateescape").splitlines() if membership.exists() else []
    entries = (line.split(":", 2) for line in lines)
    group = Path(next((path[1:] for _, names, path in entries if controller in names.split(",")), ""))
    for folder in (group, *group.parents):
        file = _CGROUPS / controller / folder / name
        if os.access(file, os.R_OK):
            yield file.read_text().split()


@cache
def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = list(_cgroup_values("cpu.max"))
    version_1 = zip(
        _cgroup_values("cpu.cfs_quota_us", "cpu"), _cgroup_values("cpu.cfs_period_us", "cpu"), strict=False
    )
    quotas += [quota + period for quota, period in version_1]
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(1, min([cores, *limits]))


def default_threads() -> int:
    """The usable cores, or OMP_NUM_THREADS where that is lower."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(usable_cores(), int(requested)) if requested.isdigit() and int(requested) else usable_cores()


def _forget_threads() -> None:
    global _most_threads
    _most_threads = 1


os.register_at_fork(after_in_child=_forget_threads)


def safe_threads(threads: int) -> int:
    """`threads`, or 1 where OpenMP is absent or would hang, as it does in a forked child."""
    return min(threads, _most_threads)


@contextmanager
def occupying_a_core() -> Iterator[None]:
    """Marks long work in a background thread."""
    _busy_threads.add(threading.get_ident())
    try:
        idle_cores()
        yield
    finally:
        _busy_threads.discard(threading.get_ident())
        idle_cores()


def idle_cores() -> "array[int]":
    """Those that no such work occupies, as one number that is kept up to date, for a kernel to watch."""
    _idle_cores[0] = usable_cores() - len(_busy_threads)
    return _idle_cores


def idle_threads(threads: int) -> int:
    """`safe_threads`, less those that background work would stall. For loops whose result is the same."""
    if _busy_threads:
        return max(1, min(threads, _most_threads, usable_cores() - len(_busy_threads)))
    return threads if threads < _most_threads else _most_threads  # A small step would notice a call of `min`.


@cache
def memory_limit() -> int:
    """Bytes of physical memory, or the container's limit where that is lower."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [*_cgroup_values("memory.max"), *_cgroup_values("memory.limit_in_bytes", "memory")]
    return min([physical, *(int(limit) for (limit,) in limits if limit.isdigit())])


def allow_open_files(count: int, purpose: str) -> None:
    """Raises the soft limit, which is often 1,024, towards the hard one. That must leave room for `count`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if count + _SPARE_FILES > allowed:
        raise ResourceError(
            f"{purpose} need {count + _SPARE_FILES} open files, but the system allows {allowed}; "
            "raise the limit that `ulimit -Hn` shows"
        )
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def format_bytes(count: float) -> str:
    """A size for people to read, such as `1.5 GiB`."""
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(int(math.log(max(count, 1), 1024)), len(units) - 1)
    return f"{count / 1024**power:.4g} {units[power]}"
