"""Mistakes that a user can mend. The command line prints their message and no traceback."""

import difflib
from collections.abc import Collection, Iterable


class PaddleLiteError(Exception):
    """The message names the place, the cause and, where there is one, the remedy."""


class ConfigError(PaddleLiteError, ValueError):
    """A config, flag or setting is wrong."""


class DataError(PaddleLiteError, ValueError):
    """A data file, a provider's sample or an array is wrong."""


class CheckpointError(PaddleLiteError):
    """A checkpoint cannot be written, found or read."""


class ResourceError(PaddleLiteError):
    """The machine lacks something, such as memory."""


class TrainingError(PaddleLiteError):
    """Training cannot go on."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suggestion to end a message with, or nothing."""
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def suggest_or_list(name: str, known: Collection[str], introduction: str) -> str:
    """Like `did_you_mean`, but with nothing close it lists them all."""
    return did_you_mean(name, known) or f"; {introduction} {', '.join(known)}"
