"""What is fuzzed. Given any bytes, a target either passes its checks or raises one of our own errors."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from fuzz import binary_files, checkpoints, messages, tables_of_text, text_files
from paddle_lite.errors import PaddleLiteError


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]  # valid inputs


TARGETS = {
    check.__name__: Target(check, seeds)
    for module in (text_files, tables_of_text, binary_files, checkpoints, messages)
    for check, seeds in module.SEEDS.items()
}


def try_input(name, data):
    with suppress(PaddleLiteError):
        TARGETS[name].check(data)
