"""Tells a user's code from ours and from libraries, so that a message can point into it."""

import inspect
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType

_LOADER = "paddle_lite.config.load"
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def is_ours(module_name: str) -> bool:
    """Whether the module is a part of paddle-lite."""
    return module_name.partition(".")[0] == "paddle_lite"


def _is_standard(module_name: str) -> bool:
    return module_name.partition(".")[0] in sys.stdlib_module_names


@cache
def is_library(file: str) -> bool:
    """Whether the file lies in the standard library or among the installed packages."""
    path = Path(file)  # A .pth file or PYTHONPATH may add another environment's packages.
    return "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARY_FOLDERS))


def place_in(frames: Iterable[tuple[FrameType, int]]) -> str:
    """`file:line` of the innermost frame that is the user's, or "". Frames come innermost first."""
    foreign = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if not is_ours(module := frame.f_globals.get("__name__", ""))
        and not (_is_standard(module) and is_library(frame.f_code.co_filename))
        and not frame.f_code.co_filename.startswith("<")
    ]
    # A shipped config is installed as a library, and a provider may be.
    places = [place for place in foreign if not is_library(place[0])] or foreign
    return "{}:{}".format(*places[0]) if places else ""


def current_place() -> str:
    """Where the running config is. The program that loads the config is no part of it."""
    stack = traceback.walk_stack(inspect.currentframe())
    return place_in(takewhile(lambda entry: entry[0].f_globals.get("__name__") != _LOADER, stack))
