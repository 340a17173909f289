"""Runs the named benchmarks, or all that need no GPU, and rewrites their tables in docs/performance.md.

The chart and the README's headlines are then drawn from that page. Goals are printed, but stay out of it.
"""

import os
import platform
import re
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import chart
import click
from page import parts, printed_tables, ratios, rewritten

from paddle_lite.machine import default_threads

HERE = Path(__file__).resolve().parent
PAGE, CHART = "docs/performance.md", "docs/speed.svg"
PROGRAMS = (
    *("table_step", "table_shapes", "table_size", "whole_step", "step_overhead", "interfaces"),
    *("file_to_model", "scaling", "saved_models", "cluster_step"),
)
CHARTED = ("table_step", "whole_step", "interfaces", "file_to_model_default", "cluster_step")
PEERS = {
    "PyTorch": "torch",
    "FBGEMM": "fbgemm-gpu-cpu",
    "TensorFlow": "tensorflow-cpu",
    "Vowpal Wabbit": "vowpalwabbit",
}

# A table, how its row begins, and the README's words for the work and the peer.
HEADLINES = (
    (
        "table_step",
        "Adam against",
        "A table step, Adam with the dense result",
        "PyTorch's SparseAdam, which is lazy",
    ),
    ("table_step", "Adagrad against", "A table step, Adagrad", "FBGEMM or PyTorch, whichever is faster"),
    ("whole_step", "2,000,000 features", "Training a sparse network with Adam, at batch 789", "PyTorch"),
    ("whole_step", "DeepFM", "DeepFM on raw click logs, at batch 256", "PyTorch"),
    ("whole_step", "26 tables of width 16 → 64", "26 embeddings and a small MLP, at batch 1,024", "PyTorch"),
    ("whole_step", "MLP", "A dense MLP, at batch 128", "PyTorch"),
    ("whole_step", "Embedding 128 → LSTM", "An LSTM, at batch 128", "PyTorch"),
    (
        "file_to_model_default",
        "Raw lines: one pass",
        "From a million raw click-log lines to a saved model, at the default batch size",
        "Vowpal Wabbit",
    ),
)


def describe_machine():
    details = Path("/proc/cpuinfo").read_text()
    named = re.search(r"model name\s*: (.*)", details)
    vectors = " (AVX-512)" if "avx512f" in details else " (AVX2)" if "avx2" in details else ""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    peers = ", ".join(f"{name} {version(package)}" for name, package in PEERS.items())
    hardware = f"{default_threads()} threads of {named[1] if named else platform.machine()}{vectors}"
    return f"Measured on {hardware}, with {memory:.0f} GiB of memory. The peers are {peers}."


def tables_of(program):
    """Runs it, and shows what it prints as it goes."""
    began, output = time.monotonic(), ""
    with subprocess.Popen(
        [sys.executable, HERE / f"{program}.py"], stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            output += line
    if process.returncode:
        sys.exit(f"{program}.py failed, so its tables stay as they were")
    print(f"\n{program}.py took {(time.monotonic() - began) / 60:.1f} minutes")
    return printed_tables(output)


def headlines(found):
    """A table that has not been measured gives no row."""
    lines = ["| Work | Peer | Times as fast |", "|---|---|---|"]
    for table, beginning, work, peer in HEADLINES:
        rows = [ratio for ratio in found if ratio.table == table]
        ratio = next((ratio for ratio in rows if ratio.work.startswith(beginning)), None)
        if ratio:
            lines.append(f"| {work} | {peer} | {ratio.value:g}× |")
        elif rows:
            sys.exit(f"no row of {table} begins with {beginning!r}; mend HEADLINES in report.py")
    return "\n".join(lines)


def rewrite_file(path, new_parts):
    text = rewritten(path.read_text("utf-8"), new_parts)
    path.write_text(text, "utf-8")
    return text


def publish(root, new_parts):
    found = list(ratios(rewrite_file(root / PAGE, new_parts)))
    rewrite_file(root / "README.md", {"headlines": headlines(found)})
    chart.draw([ratio for ratio in found if ratio.table in CHARTED], root / CHART)


def regenerate(root, programs, machine, measure=tables_of):
    """The page never holds the figures of two machines."""
    old = parts((root / PAGE).read_text("utf-8"))
    cleared = {}
    if old["machine"] != machine:
        if set(programs) != set(PROGRAMS):
            sys.exit(f"The page says: {old['machine']}\nThis run would say: {machine}\nRun all the programs.")
        cleared = dict.fromkeys(old, "") | {"machine": machine}
    for program in programs:
        publish(root, cleared | measure(program))
        cleared = {}


@click.command(help=__doc__)
@click.argument("programs", nargs=-1, type=click.Choice(PROGRAMS))
@click.option("--redraw", is_flag=True, help="Run nothing: only redraw the chart and the headlines.")
def main(programs, redraw):
    if redraw and programs:
        raise click.UsageError("--redraw takes no programs")
    if redraw:
        publish(HERE.parent, {})
    else:
        regenerate(HERE.parent, programs or PROGRAMS, describe_machine())


if __name__ == "__main__":
    main()
