"""Runs targets under atheris, one after another: engine.py SECONDS [TARGET...]. `run` calls this."""

import gc
import io
import logging
import os
import re
import sys
import warnings
from contextlib import nullcontext, redirect_stderr
from functools import partial
from pathlib import Path

import atheris

with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["paddle_lite"]):  # it lists them
    import paddle_lite.data.images.singa_shard  # noqa: F401 (it is imported late, and would not be instrumented)
    from fuzz.targets import TARGETS, try_input
    from paddle_lite.data.tabular import delimited
    from paddle_lite.data.text import byte_stream
    from paddle_lite.data.text import lines as text_blocks


def fuzz(name, seconds):
    """Does not return. Inputs that failed before are tried again first."""
    (corpus := Path("corpus", name)).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=30", "-malloc_limit_mb=600", "-max_len=4096"]
    atheris.Setup([name, str(corpus), f"-artifact_prefix={corpus}/", *limits], partial(try_input, name))
    atheris.Fuzz()


def passes(name, seconds):
    log = Path(f"{name}.log").resolve()
    if not (child := os.fork()):  # libFuzzer runs once in a process, and instrumenting is slow
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        os.dup2(1, 2)
        fuzz(name, seconds)
    _, status, usage = os.wait4(child, 0)
    done = None if status else re.search(r"Done \d+ runs", log.read_text(errors="replace"))
    outcome = f"{done[0]} in {usage.ru_utime + usage.ru_stime:.0f} s of CPU" if done else f"FAILED; see {log}"
    print(f"{name}: {outcome}", flush=True)
    return bool(done)


# Short inputs then span blocks, and threads are slow to start under the sanitizer.
text_blocks.BLOCK_BYTES = byte_stream._BLOCK_BYTES = 100
text_blocks.prefetched = delimited.prefetched = lambda items, ahead: nullcontext(items)
logging.disable()
warnings.simplefilter("error", RuntimeWarning)
gc.freeze()
outcomes = [passes(name, sys.argv[1]) for name in sys.argv[2:] or TARGETS]
sys.exit(not all(outcomes))
