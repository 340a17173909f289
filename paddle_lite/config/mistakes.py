"""Turns an exception from a running config into advice about the dialect."""

import inspect
import re
from collections.abc import Iterable

import paddle_lite.config as dialect
from paddle_lite.compat import unsupported
from paddle_lite.compat.python2 import hints
from paddle_lite.compat.v1_compat import error_cause
from paddle_lite.config.low_level.settings import SETTINGS
from paddle_lite.errors import did_you_mean

_MISSING_NAME = re.compile(
    r"name '(\w+)' is not defined|(?:import name|'paddle\S*' has no attribute) '(\w+)'"
)
_WRONG_KEYWORD = re.compile(r"(\w+)(?:\.__init__)?\(\) got an unexpected keyword argument '(\w+)'")


def explain(error: BaseException, defined: Iterable[str]) -> str:
    """`defined` holds the config's own names."""
    cause = error_cause(error)
    if hints.fix_for(error):
        return cause
    if missing := _MISSING_NAME.search(str(error)):
        name = missing[1] or missing[2]
        if name in unsupported.NAMES:
            return unsupported.refusal(name)
        if name in dialect.__all__ and isinstance(error, NameError):
            return f"{cause}; start the file with `from paddle_lite.config import *`"
        if name in SETTINGS:
            return f"{cause}; to set it, write Settings({name}=...)"
        return cause + did_you_mean(name, [*dialect.__all__, *defined])
    if (wrong := _WRONG_KEYWORD.search(str(error))) and wrong[1] in dialect.__all__:
        keywords = inspect.signature(getattr(dialect, wrong[1])).parameters
        advice = did_you_mean(wrong[2], keywords) or f"; it takes {', '.join(keywords) or 'none'}"
        return f"{wrong[1]}() has no keyword {wrong[2]!r}{advice}"
    return cause
