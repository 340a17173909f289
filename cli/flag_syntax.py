"""Commands that take flags as v1 did, which is gflags' syntax."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import FLAGS, WORKING, Flag, unknown_flag

_SYNTAX_FLAGS = {"flagfile": Flag(str, None, ""), "undefok": Flag(str, None, "")}
_HELP = ("help", "h")


def options(flags: Mapping[str, Flag]) -> list[click.Parameter]:
    """An option that is not given stays None: the library holds the defaults."""
    return [
        click.Option(
            [f"--{name}"],
            type=str if flag.kind is list else flag.kind,
            multiple=flag.kind is list,
            help=flag.help
            + ("" if flag.default in (None, "", ()) else f" Default: {str(flag.default).lower()}."),
            metavar={bool: "", int: "N", list: "PATHS", str: "TEXT"}[flag.kind],
            hidden=name not in WORKING,
        )
        for name, flag in flags.items()
    ]


class FlagCommand(click.Command):
    """Rewrites each flag as --name=value, for click to parse."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pairs = list(_pairs(args, ()))
        if any(name in _HELP for name, _ in pairs):
            return super().parse_args(ctx, ["--help"])
        excused = {word for name, value in pairs if name == "undefok" for word in value.split(",")}
        for name, _ in pairs:
            if name not in FLAGS and name != "undefok" and not excused & {name, name.removeprefix("no")}:
                raise unknown_flag(name)
        return super().parse_args(ctx, [f"--{name}={value}" for name, value in pairs if name in FLAGS])


def _pairs(arguments: Sequence[str], open_files: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    known, words = FLAGS | _SYNTAX_FLAGS, list(reversed(arguments))
    while words:
        word = words.pop()
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        if not word.startswith("-") or not name:
            raise ConfigError(
                f"stray argument {word!r}{f' in {open_files[-1]}' if open_files else ''}; write each flag as "
                "--name=value, and quote a glob or join several paths with commas"
            )
        negated = known.get(name[2:]) if name.startswith("no") else None
        if not equals:
            if negated and negated.kind is bool:
                name, value = name[2:], "0"
            elif name in known and known[name].kind is bool:
                value = "1"
            elif words and not words[-1].startswith("--") and (name in known or words[-1][:1] != "-"):
                value = words.pop()
            elif name in known:
                raise ConfigError(f"--{name} needs a value: write --{name}=VALUE")
        if name == "flagfile":
            yield from _file_pairs(Path(value), open_files)
        else:
            yield name, value


def _file_pairs(path: Path, open_files: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    if path.resolve() in open_files:
        raise ConfigError(f"--flagfile {path} includes itself")
    try:
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"cannot read --flagfile {path}: {error.strerror}") from error
    if "\0" in text:
        raise ConfigError(f"--flagfile {path} is not UTF-8 text; save it as UTF-8")
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    return _pairs(lines, (*open_files, path.resolve()))
