"""Reads the manual's code blocks, and runs them as a reader would."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.command import COMMAND, TIMEOUT

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# Blocks that no test may run, by their page and a piece of their text.
NOT_RUN = {
    ("README", "make demo"): "builds the project; .ci/run does that",
    ("install", "pip install ."): "builds the project; .ci/run does that",
    ("install", "make wheel"): "builds the project; .ci/run does that",
    ("install", "cibuildwheel"): "needs a container engine",
    ("models", "benchmarks/accuracy.py"): "needs the public data sets",
    ("cluster", "--engine=ray"): "needs KubeRay",
    ("cluster", "paddle-lite pserver"): "needs several hosts",
    ("cluster", "mpirun"): "needs several hosts, and Slurm",
    ("cluster", "scp"): "needs several hosts",
    ("gpu", "--use_gpu=1"): "needs a card",
    ("gpu", "import cupy"): "needs a card",
    ("gpu", "class Scale"): "needs a card",
}


@dataclass(frozen=True)
class Block:
    language: str
    text: str


def blocks_of(page):
    """A fence that names no language shows output."""
    return [Block(*found) for found in FENCE.findall(PAGES[page].read_text()) if found[0]]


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


class Reader:
    """Follows one page in the working directory. Python blocks share their variables."""

    def __init__(self, page):
        self.page, self.unread, self.variables = page, runnable_blocks(page), {}

    def take(self, piece):
        block = block_with(self.page, piece)
        self.unread.remove(block)
        return block.text

    def save(self, piece, name):
        Path(name).write_text(self.take(piece))

    def python(self, piece):
        exec(compile(self.take(piece), PAGES[self.page].name, "exec"), self.variables)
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
        result = subprocess.run(
            ["sh", "-exc", self.take(piece)],
            env=os.environ | {"PATH": f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"},
            capture_output=True,
            text=True,
            timeout=4 * TIMEOUT,
        )
        assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
        assert "no effect" not in result.stderr, result.stderr
        return result.stdout
