"""A config as a program: running its files, and the arguments that it reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from paddle_lite.compat.python2 import project
from paddle_lite.config.draft import current
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["Import", "get_config_arg"]

_BOOLEANS = {"True": True, "true": True, "1": True, "False": False, "false": False, "0": False}


def run_file(path: Path) -> None:
    """Executes a config file in the current draft's namespace."""
    draft = current()
    if any(path.resolve() == running.resolve() for running in draft.running):
        raise ConfigError(f"{path} imports itself")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if b"\0" in source:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8")
    if path not in draft.files:
        draft.files.append(path)
    draft.running.append(path)
    try:
        project.execute(source, str(path), draft.namespace)
    finally:
        draft.running.pop()


def Import(config_file: str) -> None:
    """Runs another config file, whose path is relative to the main config's folder.

    The two files share their names, as if the other's text stood here.
    """
    run_file(current().files[0].parent / checks.text("the file to import", config_file))


def get_config_arg(name: str, type: Callable[[Any], Any], default: Any = None) -> Any:
    """Reads one value of `--config_args=name=value,...`, so that a config can take arguments.

        hidden = get_config_arg("hidden", int, 128)

    `type` converts the text, and `bool` takes 1, 0, true or false. If the argument is not given, the result
    is `default`. An argument that the config never reads is named in the log, and a shipped config refuses
    it.
    """
    draft = current()
    draft.arguments_read.add(name)
    value = draft.arguments.get(name)
    if type is bool:
        if value and value not in _BOOLEANS:
            raise ConfigError(f"config_args: {name} must be 1, 0, true or false, not {value!r}")
        return _BOOLEANS[value] if value else default
    if value is None:
        return None if default is None else type(default)
    try:
        return type(project.as_text(value))
    except ValueError:
        wanted = getattr(type, "__name__", "value")
        raise ConfigError(f"config_args: {name}={value} is not a valid {wanted}") from None
