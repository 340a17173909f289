"""Commands that take flags as v1 did, which is gflags' syntax."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import WORKING, Flag, unknown_flag

Switches = Mapping[str, bool]  # whether each known flag is one
_SYNTAX_FLAGS = {"flagfile": False, "undefok": False}
_HELP = ("help", "h")


def options(flags: Mapping[str, Flag], shown: Collection[str] = WORKING) -> list[click.Parameter]:
    """An option that is not given stays None: the library holds the defaults."""
    return [
        click.Option(
            [f"--{name}"],
            type=str if flag.kind is list else flag.kind,
            multiple=flag.kind is list,
            help=flag.help
            + ("" if flag.default in (None, "", ()) else f" Default: {str(flag.default).lower()}."),
            metavar={bool: "", int: "N", float: "X", list: "PATHS", str: "TEXT"}[flag.kind],
            hidden=name not in shown,
        )
        for name, flag in flags.items()
    ]


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


class FlagCommand(click.Command):
    """Rewrites each flag as --name=value, for click to parse."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {str(option.name): option.type is click.BOOL for option in self.params}
        pairs = list(_pairs(args, known | _SYNTAX_FLAGS, ()))
        if any(name in _HELP for name, _ in pairs):
            return super().parse_args(ctx, ["--help"])
        excused = {word for name, value in pairs if name == "undefok" for word in value.split(",")}
        for name, _ in pairs:
            if name not in known and name != "undefok" and not excused & {name, name.removeprefix("no")}:
                raise unknown_flag(name, known)
        return super().parse_args(ctx, [f"--{name}={value}" for name, value in pairs if name in known])


def _pairs(
    arguments: Sequence[str], known: Switches, open_files: tuple[Path, ...]
) -> Iterator[tuple[str, str]]:
    words = list(reversed(arguments))
    while words:
        word = words.pop()
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        if not word.startswith("-") or not name:
            raise ConfigError(
                f"stray argument {word!r}{f' in {open_files[-1]}' if open_files else ''}; write each flag as "
                "--name=value, and quote a glob or join several paths with commas"
            )
        if not equals:
            if name.startswith("no") and known.get(name[2:]):
                name, value = name[2:], "0"
            elif known.get(name):
                value = "1"
            elif words and not words[-1].startswith("--") and (name in known or words[-1][:1] != "-"):
                value = words.pop()
            elif name in known:
                raise ConfigError(f"--{name} needs a value: write --{name}=VALUE")
        if name == "flagfile":
            yield from _file_pairs(Path(value), known, open_files)
        else:
            yield name, value


def _file_pairs(path: Path, known: Switches, open_files: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    if path.resolve() in open_files:
        raise ConfigError(f"--flagfile {path} includes itself")
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"cannot read --flagfile {path}: {error.strerror}") from error
    if "\0" in text:
        raise ConfigError(f"--flagfile {path} is not UTF-8 text; save it as UTF-8")
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    return _pairs(lines, known, (*open_files, path.resolve()))
