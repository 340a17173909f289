"""Python 2's `str`, which held bytes, and the files that gave it.

Here it is a `str` in which each byte above 127 is a lone surrogate, as `surrogateescape` makes them. So its
length counts bytes, no such byte is a letter or a space, the system takes it as a path, and it equals a
`unicode` only if both are ASCII. Python 2's `unicode` is an ordinary `str`.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from operator import methodcaller
from typing import Any, Self

as_str: Callable[[bytes], str] = methodcaller("decode", "ascii", "surrogateescape")
as_bytes: Callable[[str], bytes] = methodcaller("encode", "utf-8", "surrogateescape")
ESCAPE = 0xDC00  # what is added to a byte above 127

_CHARACTER = re.compile("[^\x00-\x7f\udc80-\udcff]")
# These take some characters for spaces or line ends in Python 3, and no byte above 127 in Python 2.
SPACE_METHODS = ("split", "rsplit", "strip", "lstrip", "rstrip", "splitlines")


def is_unicode(text: str) -> bool:
    """Whether it holds a character that no `str` of Python 2 could."""
    return not text.isascii() and _CHARACTER.search(text) is not None


def has_new_spaces(text: str) -> bool:
    """Whether it holds an ASCII control at which only Python 3 splits words or lines."""
    return (
        "\x1c" in text or "\x1d" in text or "\x1e" in text or "\x1f" in text or "\v" in text or "\f" in text
    )


def on_bytes(text: str, method: str, *arguments: Any) -> Any:
    """What that method of Python 2's `str` gave."""
    return old_value(getattr(as_bytes(text), method)(*map(new_value, arguments)))


def encoded(value: Any) -> Any:
    """Any text as Python 2's `str`, in UTF-8. So too each item of a list."""
    if isinstance(value, list):
        return list(map(encoded, value))
    return as_str(as_bytes(value)) if isinstance(value, str) and not value.isascii() else value


def readable(text: str) -> str:
    """For a terminal, which takes characters."""
    return as_bytes(text).decode(errors="replace")


def decode(text: str, encoding: str = "utf-8", errors: str = "strict") -> str:
    """Python 2's `str.decode`."""
    return text if is_unicode(text) else as_bytes(text).decode(encoding, errors)


def encode(text: str, encoding: str = "utf-8", errors: str = "strict") -> str:
    """Python 2's `unicode.encode`."""
    return as_str(decode(text).encode(encoding, errors))


def new_value(value: Any) -> Any:
    """What a Python 3 function that takes bytes needs in its place."""
    return as_bytes(value) if isinstance(value, str) else value


def old_value(value: Any) -> Any:
    """What Python 2 code expects in place of bytes, a list or tuple of them, or a binary file."""
    if isinstance(value, bytes):
        return as_str(value)
    if type(value) in (list, tuple):
        return type(value)(map(old_value, value))
    return File(value) if isinstance(value, io.BufferedIOBase) else value


def taking_bytes(function: Callable[..., Any], first: int = 0, end: int | None = None) -> Callable[..., Any]:
    """Lets Python 2 code call a function whose arguments from `first` to `end`, and result, may be bytes."""

    @wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = list(arguments)
        given[first:end] = map(new_value, given[first:end])
        return old_value(function(*given, **keywords))

    return call


class File:
    """A binary file whose lines are Python 2's `str`.

    Its `read` gives bytes, as libraries need. The project's own calls of that are rewritten to convert them.
    """

    def __init__(self, binary: Any) -> None:
        self._binary = binary

    def __getattr__(self, name: str) -> Any:
        return getattr(self._binary, name)

    def __iter__(self) -> Iterator[str]:
        return map(as_str, self._binary)

    def __next__(self) -> str:
        return as_str(next(self._binary))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    xreadlines = __iter__

    def write(self, text: Any) -> Any:
        return self._binary.write(new_value(text))

    def writelines(self, lines: Iterable[Any]) -> None:
        self._binary.writelines(map(new_value, lines))


def open_file(name: Any, mode: str = "r", buffering: int = -1) -> File:
    """Python 2's `open`, which changes no line end unless the mode has a U."""
    if "U" in mode:
        with open(name, encoding="latin-1") as file:
            return File(io.BytesIO(file.read().encode("latin-1")))
    return File(
        open(name, re.sub("[bt]", "", mode) + "b", 0 if buffering in (0, 1) and "r" not in mode else -1)
    )


def string_file(text: Any = "") -> File:
    """Python 2's `StringIO`."""
    return File(io.BytesIO(new_value(text)))
