"""Parses a job.conf into blocks that know their lines, and remember which of their fields were read."""

import re
from collections import Counter
from collections.abc import Iterator, MutableSequence
from contextlib import AbstractContextManager
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format

from paddle_lite.config.draft import blaming
from paddle_lite.config.singa.schema import MESSAGES
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import checks
from paddle_lite.records import mutable_record

_LARGEST_FILE, _DEEPEST = 1 << 20, 16
_TOKEN = re.compile(r"""#.*|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[\w.+-]+|[{}<>\n]""")
_UNKNOWN_FIELD = re.compile(r'Message type "(\w+)" has no field named "(.*)"')
_UNKNOWN_VALUE = re.compile(r'Enum type "[\w.]+" has no value named (\w+)')
_VERSIONS = (
    "paddle-lite reads the jobs of SINGA from 27 August 2015 to release 0.1.0, and none older or newer"
)
_OBSOLETE = ("model", "pcd_k", "rbmvis_conf")


class _Word(NamedTuple):
    line: int
    next: str  # a field's first value, as written


@mutable_record
class _File:
    path: Path
    words: dict[str, _Word]  # by route, such as ".neuralnet[0].layer[2].name"
    read: set[str] = field(default_factory=set)


class Block:
    """A message. A field that is absent has its default."""

    def __init__(self, file: _File, message: Any, route: str = "") -> None:
        self._file, self._message, self._route = file, message, route

    def has(self, name: str) -> bool:
        return any(each.name == name for each, _ in self._message.ListFields())

    def __getitem__(self, name: str) -> Any:
        """Enums come as their names, and repeated fields as lists."""
        route, kind = f"{self._route}.{name}", self._message.DESCRIPTOR.fields_by_name[name]
        self._file.read.add(route)
        values = self._values(kind, route)
        return values if isinstance(getattr(self._message, name), MutableSequence) else values[0]

    def _values(self, kind: Any, route: str) -> list[Any]:
        value = getattr(self._message, kind.name)
        values = list(value) if isinstance(value, MutableSequence) else [value]
        if kind.message_type:
            return [Block(self._file, each, f"{route}[{index}]") for index, each in enumerate(values)]
        return [kind.enum_type.values_by_number[each].name for each in values] if kind.enum_type else values

    def whole(self, name: str, least: int = 1) -> int:
        with self.blaming(name):
            return checks.whole(name, self[name], least)

    def number(self, name: str) -> float:
        with self.blaming(name):
            return checks.number(name, self[name])

    def non_negative(self, name: str) -> float:
        with self.blaming(name):
            return checks.non_negative(name, self[name])

    def place(self, name: str = "") -> str:
        return _place(self._file, f"{self._route}.{name}")

    def blaming(self, name: str = "") -> AbstractContextManager[None]:
        return blaming(self.place(name))

    def error(self, message: str, name: str = "") -> ConfigError:
        return ConfigError(f"{self.place(name)}: {message}")

    def unread(self) -> Iterator[str]:
        """The fields in the file that had no effect."""
        if self._message.DESCRIPTOR.name == "Layer" and f"{self._route}.name" not in self._file.read:
            yield f"layer {self._message.name} (it is in no net that runs)"
            return
        for kind, _ in self._message.ListFields():
            if (route := f"{self._route}.{kind.name}") not in self._file.read:
                yield f"{kind.name} (line {self.place(kind.name).rpartition(':')[2]})"
            elif kind.message_type:
                for block in self._values(kind, route):
                    yield from block.unread()


def parse(path: Path) -> Block:
    """Reads a job.conf, and refuses with its line any field that is unknown, obsolete or missing."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ConfigError(f"{path} is larger than a job's limit of {_LARGEST_FILE >> 20} MiB")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    file, message = _File(path, _index(path, text)), MESSAGES["Job"]()
    _refuse_other_dialects(file)
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        cause = str(error).split(" : ", 1)[-1]
        if unknown := _UNKNOWN_FIELD.search(cause):
            known = MESSAGES[unknown[1]].DESCRIPTOR.fields_by_name
            cause = f"unknown field {unknown[2]!r}{did_you_mean(unknown[2], known)} ({_VERSIONS})"
        elif unknown := _UNKNOWN_VALUE.search(cause):
            cause = f"unknown value {unknown[1]} ({_VERSIONS})"
        elif "does not have extensions" in cause:
            cause = f"a field in brackets needs code compiled into SINGA ({_VERSIONS})"
        raise ConfigError(f"{path}:{error.GetLine() or len(text.splitlines())}: {cause[-300:]}") from None
    if missing := next(iter(message.FindInitializationErrors()), None):
        route = re.sub(r"(?<!\])\.", "[0].", missing)
        raise ConfigError(f"{_place(file, f'.{route}')}: the required field {missing} is missing")
    return Block(file, message)


def _index(path: Path, text: str) -> dict[str, _Word]:
    """Where each block and each word within it first stands. protobuf's parser keeps no lines."""
    words: dict[str, _Word] = {}
    opened: Counter[str] = Counter()
    routes, line, last = [""], 1, ""
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in "{<":
            routes.append(f"{last}[{opened[last]}]")
            opened[last] += 1
            words[routes[-1]] = _Word(line, "")
            if len(routes) > _DEEPEST:
                raise ConfigError(f"{path}:{line}: blocks are nested too deeply; is a }} missing?")
        elif token in "}>":
            last = routes.pop().rpartition("[")[0] if len(routes) > 1 else last
        elif token[0] != "#":
            if last in words and not words[last].next:
                words[last] = words[last]._replace(next=token)
            if token.isidentifier():
                last = f"{routes[-1]}.{token}"
                words.setdefault(last, _Word(line, ""))
    return words


def _place(file: _File, route: str) -> str:
    """Of that field, or else of the nearest block around it."""
    while route and route not in file.words:
        route = route.rpartition(".")[0]
    return f"{file.path}:{file.words[route].line if route else 1}"


def _refuse_other_dialects(file: _File) -> None:
    for route, word in file.words.items():
        block, _, name = route.rpartition(".")
        if name in _OBSOLETE:
            raise ConfigError(
                f"{file.path}:{word.line}: {name!r} belongs to an obsolete dialect that SINGA 0.1.0 does not "
                "read either; rewrite the job with neuralnet, train_one_batch and updater at the top level "
                f"({_VERSIONS})"
            )
        if name in ("user_type", "user_alg"):
            owner = file.words.get(f"{block}.name")
            what = re.sub(r".*\.|\[\d+\]", "", block) + (f" {owner.next}" if owner else "")
            raise ConfigError(
                f"{file.path}:{word.line}: {what} has the {name} {word.next}, which needs user-defined code "
                "compiled into SINGA; use a built-in type"
            )
