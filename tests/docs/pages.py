"""Reads the manual's code blocks, and runs them as a reader would."""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
from support.command import COMMAND, TIMEOUT

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = {"README": ROOT / "README.md"} | {
    str(path.relative_to(DOCS).with_suffix("")): path for path in sorted(DOCS.rglob("*.md"))
}
# The recipes on these pages are followed by tests beside the code that they extend.
TESTED_ELSEWHERE = {f"contributing/{name}" for name in ("optimizers", "kernels", "gpu", "layers")}
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"\d+\.\d+")
# A log line's time and source, and amounts of memory, differ from run to run.
VARYING = re.compile(r"^I\d{4} \S+ +\d+ \S+\]|[\d.]+ [KMG]iB")

# Blocks that no test may run, by their page and a piece of their text.
NOT_RUN = {
    ("README", "make demo"): "builds the project; .ci/run does that",
    ("install", "pip install ."): "builds the project; .ci/run does that",
    ("install", "make wheel"): "builds the project; .ci/run does that",
    ("install", "cibuildwheel"): "needs a container engine",
    ("accuracy", "benchmarks/accuracy.py"): "needs the public data sets",
    ("cluster", "--engine=ray"): "needs KubeRay",
    ("cluster", "paddle-lite pserver"): "needs several hosts",
    ("cluster", "mpirun"): "needs several hosts, and Slurm",
    ("cluster", "scp"): "needs several hosts",
}


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    output: str | None  # what the page shows it printing


def blocks_of(page):
    """A fence that names no language shows the output of the block before it."""
    fences = [*FENCE.findall(PAGES[page].read_text()), ("end", "")]
    return [
        Block(language, text, None if next_language else next_text)
        for (language, text), (next_language, next_text) in pairwise(fences)
        if language
    ]


def block_with(page, piece):
    found = [block for block in blocks_of(page) if piece in block.text]
    assert len(found) == 1, f"{len(found)} blocks of {PAGES[page].name} hold {piece!r}"
    return found[0]


def runnable_blocks(page):
    excused = [block_with(page, piece) for name, piece in NOT_RUN if name == page]
    return [block for block in blocks_of(page) if block not in excused]


def commands_in(script):
    """The words of each line."""
    lines = script.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def assert_shows(printed, shown):
    """Fractions may differ by rounding. One line of `shown` may be `...`, which stands for any lines."""
    printed, shown = (
        [" ".join(VARYING.sub("", line).split()) for line in text.splitlines()] for text in (printed, shown)
    )
    if "..." in shown:
        gap = shown.index("...")
        printed[gap : len(printed) - len(shown[gap + 1 :])] = ["..."]
    assert [NUMBER.sub("#", line) for line in printed] == [NUMBER.sub("#", line) for line in shown]
    numbers, expected = (list(map(float, NUMBER.findall(" ".join(lines)))) for lines in (printed, shown))
    assert numbers == pytest.approx(expected, abs=1e-4)


class Reader:
    """Follows one page in the working directory. Python blocks share variables. Shown output must match."""

    def __init__(self, page):
        self.page, self.unread, self.variables = page, runnable_blocks(page), {}

    def take(self, piece):
        block = block_with(self.page, piece)
        self.unread.remove(block)
        return block

    def save(self, piece, name):
        Path(name).write_text(self.take(piece).text)

    def python(self, piece):
        block = self.take(piece)
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(block.text, PAGES[self.page].name, "exec"), self.variables)
        if block.output is not None:
            assert_shows(printed.getvalue(), block.output)
        return self.variables

    def shell(self, piece, shortened_by=""):
        """Returns standard output. `shortened_by` holds flags that are added to each training command."""
        wrapper = Path("bin/paddle-lite").absolute()
        wrapper.parent.mkdir(exist_ok=True)
        wrapper.write_text(
            f'#!/bin/sh\ncase $1 in train|launch) set -- "$@" {shortened_by};; esac\n'
            f'exec {shlex.quote(COMMAND)} "$@"\n'
        )
        wrapper.chmod(0o755)
        block = self.take(piece)
        folders = [str(wrapper.parent), os.path.dirname(sys.executable), os.environ["PATH"]]
        result = subprocess.run(
            ["sh", "-ec", block.text],
            env=os.environ | {"PATH": os.pathsep.join(folders)},
            capture_output=True,
            text=True,
            timeout=4 * TIMEOUT,
        )
        assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
        assert "no effect" not in result.stderr, result.stderr
        if block.output is not None:
            assert_shows(result.stderr + result.stdout, block.output)
        return result.stdout
