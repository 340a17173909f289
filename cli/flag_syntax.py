"""Commands that take flags as v1 did, which is gflags' syntax."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import GROUPS, WORKING, Flag, unknown_flag

Switches = Mapping[str, bool]  # whether each known flag is a switch, which needs no value
_SYNTAX_FLAGS = {"flagfile": False, "undefok": False}
_HELP = ("help", "h")
_METAVARS = {bool: "", int: "N", float: "X", list: "PATHS", str: "TEXT"}


class FlagOption(click.Option):
    """The option for a declared flag. If it is not given it stays None, as the library holds the defaults."""

    def __init__(self, name: str, flag: Flag, *, hidden: bool) -> None:
        default = "" if flag.default in (None, "", ()) else f" Default: {str(flag.default).lower()}."
        super().__init__(
            [f"--{name}"],
            type=str if flag.kind is list else flag.kind,
            multiple=flag.kind is list,
            help=flag.help + default,
            metavar="|".join(flag.choices) or _METAVARS[flag.kind],
            hidden=hidden,
        )
        self.group = flag.group


def options(flags: Mapping[str, Flag], shown: Collection[str] = WORKING) -> list[click.Parameter]:
    """A command's options. It accepts all these flags, and its help lists those that are `shown`."""
    return [FlagOption(name, flag, hidden=name not in shown) for name, flag in flags.items()]


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The parsed flags without those that the command line left out."""
    return {name: value for name, value in flags.items() if value not in (None, ())}


class FlagCommand(click.Command):
    """Rewrites each flag as --name=value for click to parse, and lists the flags by group in its help."""

    def option_groups(self) -> dict[str, list[FlagOption]]:
        """The options that help shows, under their headings."""
        shown = [option for option in self.params if isinstance(option, FlagOption) and not option.hidden]
        groups = {group: [option for option in shown if option.group == group] for group in GROUPS}
        return {group: members for group, members in groups.items() if members}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for group, members in self.option_groups().items():
            with formatter.section(group):
                formatter.write_dl([row for option in members if (row := option.get_help_record(ctx))])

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
