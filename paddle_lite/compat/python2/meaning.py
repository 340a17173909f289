"""Python 2's built-in names, and the operations that its rewritten code calls."""

import builtins
import functools
import io
import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import zip_longest
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from paddle_lite.compat.python2 import strings
from paddle_lite.compat.python2.modules import import_module
from paddle_lite.compat.python2.numbers import divide, divide_in_place, old_hash, old_round
from paddle_lite.compat.python2.strings import ESCAPE, File, encoded, is_unicode, taking_bytes

__all__ = ["Set", "attribute", "divide", "divide_in_place", "encoded"]  # what rewritten code calls


class Set(set[Any]):
    """Its order is the same in every run, so ids that are numbered in that order are too."""

    def __iter__(self) -> Iterator[Any]:
        items = list(super().__iter__())
        return iter(
            items if all(isinstance(each, numbers.Number) for each in items) else sorted(items, key=repr)
        )


def _keeping_order(name: str) -> Callable[..., Any]:
    def method(*arguments: Any) -> Any:
        result = getattr(set, name)(*arguments)
        return result if result is NotImplemented else Set(result)

    return method


for _name in "__or__ __and__ __sub__ __xor__ union intersection difference symmetric_difference copy".split():  # noqa: SIM905
    setattr(Set, _name, _keeping_order(_name))


def _map(function: Any, *sequences: Iterable[Any]) -> list[Any]:
    if len(sequences) == 1:
        return list(sequences[0] if function is None else map(function, sequences[0]))
    return [row if function is None else function(*row) for row in zip_longest(*sequences)]


def _filter(function: Any, sequence: Iterable[Any]) -> Any:
    kept = filter(function, sequence)
    return (
        "".join(kept) if isinstance(sequence, str) else tuple(kept) if type(sequence) is tuple else list(kept)
    )


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    if cmp is not None:
        ordered, inner = functools.cmp_to_key(cmp), key or (lambda item: item)
        key = lambda item: ordered(inner(item))  # noqa: E731
    list.sort(items, key=key, reverse=reverse)


def _sorted(iterable: Iterable[Any], *arguments: Any, **keywords: Any) -> list[Any]:
    items = list(iterable)
    _sort(items, *arguments, **keywords)
    return items


class _UnicodeType(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, str) and (value.isascii() or is_unicode(value))

    def __call__(cls, value: object = "", *arguments: Any, **keywords: Any) -> str:
        return strings.decode(str(value), *arguments, **keywords)


def _print(*values: object, file: Any = None, **keywords: Any) -> None:
    texts = map(str, values)
    print(*(texts if isinstance(file, File) else map(strings.readable, texts)), file=file, **keywords)


def _execfile(file: str, globals: dict[str, Any] | None = None, locals: Any = None) -> None:
    from paddle_lite.compat.python2.project import execute  # It imports this module.

    execute(Path(file).read_bytes(), file, sys._getframe(1).f_globals if globals is None else globals, locals)


def _reload(module: ModuleType) -> ModuleType:
    """Projects reload `sys` alone, to get its `setdefaultencoding` back."""
    return module


BUILTINS = vars(builtins) | {
    "__import__": import_module,
    "apply": lambda function, arguments=(), keywords=None: function(*arguments, **keywords or {}),
    "basestring": str,
    "bytes": str,
    "chr": lambda code: strings.as_str(bytes([code])),
    "cmp": lambda a, b: int(a > b) - int(a < b),
    "execfile": _execfile,
    "file": strings.open_file,
    "filter": _filter,
    "hash": old_hash,
    "intern": sys.intern,
    "long": int,
    "map": _map,
    "open": strings.open_file,
    "ord": lambda character: (
        code - ESCAPE if ESCAPE + 128 <= (code := ord(character)) < ESCAPE + 256 else code
    ),
    "print": _print,
    "range": lambda *bounds: list(range(*bounds)),
    "raw_input": input,
    "reduce": functools.reduce,
    "reload": _reload,
    "round": old_round,
    "set": Set,
    "sorted": _sorted,
    "StandardError": Exception,
    "unichr": chr,
    "unicode": _UnicodeType("unicode", (), {}),
    "zip": lambda *sequences: list(zip(*sequences, strict=False)),
}

_Getter = Callable[[Any, str], Any]


def _added(kinds: Any, method: Callable[..., Any]) -> _Getter:
    """A method that those types no longer have."""
    return lambda owner, name: (
        partial(method, owner)
        if isinstance(owner, kinds) and not hasattr(owner, name)
        else getattr(owner, name)
    )


def _listed(owner: Any, name: str) -> Any:
    method = getattr(owner, name)
    return (lambda: list(method())) if isinstance(owner, Mapping) and callable(method) else method


def _at_ascii_spaces(owner: Any, name: str) -> Any:
    if type(owner) is str and strings.has_new_spaces(owner) and not is_unicode(owner):
        return partial(strings.on_bytes, owner, name)
    return getattr(owner, name)


def _giving_str(owner: Any, name: str) -> Any:
    method = getattr(owner, name)
    if not callable(method):
        return method
    return lambda *arguments, **keywords: strings.old_value(method(*arguments, **keywords))


def _write(owner: Any, name: str) -> Any:
    if isinstance(owner, io.TextIOWrapper):
        return lambda text: owner.write(strings.readable(text))
    return taking_bytes(owner.write) if isinstance(owner, io.BufferedIOBase) else owner.write


def _update(owner: Any, name: str) -> Any:
    return taking_bytes(owner.update) if hasattr(owner, "hexdigest") else owner.update


def _viewed(name: str, through: Callable[[Any], Any]) -> _Getter:
    return _added(Mapping, lambda mapping: through(getattr(mapping, name)()))


# Each gets an object and one of these names, and returns the attribute that Python 2 would have.
ATTRIBUTES: dict[str, _Getter] = {
    **dict.fromkeys(("keys", "values", "items"), _listed),
    **{f"iter{name}": _viewed(name, iter) for name in ("keys", "values", "items")},
    **{f"view{name}": _viewed(name, lambda view: view) for name in ("keys", "values", "items")},
    "has_key": _added(Mapping, operator.contains),
    "next": _added(Iterator, next),
    "sort": lambda owner, name: partial(_sort, owner) if type(owner) is list else owner.sort,
    "decode": _added(str, strings.decode),
    "encode": lambda owner, name: partial(strings.encode, owner) if isinstance(owner, str) else owner.encode,
    **dict.fromkeys(strings.SPACE_METHODS, _at_ascii_spaces),
    **dict.fromkeys(
        (
            "read",
            "readline",
            "readlines",
            "getvalue",
            "extractfile",
            "open",
            "communicate",
            "digest",
            "tobytes",
        ),
        _giving_str,
    ),
    "tostring": _added(np.ndarray, lambda array: strings.as_str(array.tobytes())),
    "stdout": lambda owner, name: strings.old_value(owner.stdout),
    "write": _write,
    "update": _update,
}


def attribute(owner: Any, name: str) -> Any:
    """owner.name, for a name in ATTRIBUTES."""
    return ATTRIBUTES[name](owner, name)
