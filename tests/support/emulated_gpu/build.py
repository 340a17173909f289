"""Compiles the emulator, and the CUDA C++ that CuPy generates, with g++. All processes share the results."""

import fcntl
import hashlib
import os
import re
import subprocess
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
_COMMON = ["g++", "-std=c++17", "-fPIC", "-pipe", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
# Most kernels run for less time than optimising them would take. NVRTC allows what -fpermissive does.
_KERNEL = [*_COMMON, "-O0", "-w", "-fpermissive", "-fno-exceptions", "-fno-rtti", "-fvisibility=hidden"]
_KERNEL_NAME = re.compile(r'extern "C"\s+__global__\s+void\s+(\w+)')


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


@cache
def _folder():
    sources = [path.read_text() for path in sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp"), Path(__file__)])]
    compiler = subprocess.check_output(["g++", "--version"], text=True)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "paddle-lite-emulated-gpu" / _digest(*sources, compiler, version("cupy-cuda13x"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _built(name, command, source=None):
    """Runs the command unless its result exists. A process that needs the same file meanwhile waits."""
    target = _folder() / name
    if not target.exists():
        with open(f"{target}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                done = subprocess.run(
                    [*command, "-o", f"{target}.new"],
                    input=source,
                    capture_output=True,
                    text=True,
                    env=os.environ | {"CCACHE_DISABLE": "1"},
                )
                assert done.returncode == 0, f"{done.stderr[:4000]}\n{source or ''}"
                os.replace(f"{target}.new", target)
    return target


def runtime_library():
    return _built("runtime.so", [*_COMMON, "-O2", "-shared", HERE / "runtime.cpp", HERE / "threads.cpp"])


@cache
def _precompiled_header():
    """The name to include. g++ finds the compiled form beside it."""
    headers = Path(find_spec("cupy").origin).parent / "_core" / "include"
    command = [*_KERNEL, f"-I{headers}", "-x", "c++-header", HERE / "kernel.h"]
    return _built("kernel.h.gch", command).with_suffix("")


def kernel_library(source):
    """A shared library that has an `Entry` for each kernel of the source."""
    has_barriers = int("__sync" in source or "__shfl" in source)
    entries = [
        f'extern "C" __attribute__((visibility("default"))) const Entry {name}_entry'
        f" = {{Exported<{name}>::run, Exported<{name}>::sizes, {has_barriers}}};"
        for name in _KERNEL_NAME.findall(source)
    ]
    source = re.sub(r"^\s*#include .*", "", _KERNEL_NAME.sub(r"static void \1", source), flags=re.MULTILINE)
    command = [*_KERNEL, "-shared", "-nostdlib", "-include", _precompiled_header(), "-x", "c++", "-"]
    return _built(f"{_digest(source)}.so", command, "\n".join([source, *entries]))
