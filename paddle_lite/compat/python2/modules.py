"""What Python 2 code gets when it imports a module that was renamed or has changed."""

import builtins
import importlib
import io
import itertools
import math
import os
import string
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from paddle_lite.compat.python2 import pickles
from paddle_lite.compat.python2.strings import File, encoded, new_value, string_file, taking_bytes

Names = dict[str, Any]


class OldModule(ModuleType):
    """A module with some names added or replaced. It imports the real one when that is first needed."""

    def __init__(self, name: str, names: Callable[[Any], Names]) -> None:
        super().__init__(name)
        vars(self)["_old_names"] = cache(lambda: names(importlib.import_module(name)))

    def __getattr__(self, name: str) -> Any:
        if name in (old := self._old_names()):
            return old[name]
        real = sys.modules[self.__name__]
        if name == "__all__":
            return [*getattr(real, name, (each for each in vars(real) if each[0] != "_")), *old]
        return getattr(real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(importlib.import_module(self.__name__), name, value)


def _with_bytes(names: str, first: int = 0, end: int | None = None) -> Callable[[Any], Names]:
    return lambda module: {name: taking_bytes(getattr(module, name), first, end) for name in names.split()}


def _listing(name: str) -> Callable[[Any], Names]:
    return lambda module: {name: lambda *arguments: encoded(getattr(module, name)(*arguments))}


def _popen(command: str, mode: str = "r") -> File:
    pipe: Any = os.popen(command, mode)
    file = File(pipe.buffer)
    vars(file)["close"] = pipe.close  # It waits for the command, and returns its status.
    return file


def _numpy(np: Any) -> Names:
    def fromstring(text: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return np.fromstring(text, dtype, count, sep=sep)
        return np.frombuffer(new_value(text), dtype, count).copy()

    def load(file: Any, mmap_mode: str | None = None, allow_pickle: bool = True) -> Any:
        return np.load(file, mmap_mode, allow_pickle, encoding="latin1")

    aliases = {"int": int, "float": float, "object": object, "str": str, "float_": np.float64}
    renamed = {"Inf": np.inf, "NaN": np.nan, "product": np.prod}
    return aliases | renamed | _with_bytes("frombuffer", 0, 1)(np) | {"fromstring": fromstring, "load": load}


def _string(module: Any) -> Names:
    methods = "split join strip lstrip rstrip lower upper replace find count".split()  # noqa: SIM905
    return (
        {name: getattr(str, name) for name in methods}
        | {name: getattr(string, f"ascii_{name}") for name in ("letters", "lowercase", "uppercase")}
        | {"atoi": int, "atol": int, "atof": float, "maketrans": str.maketrans}
        | {"join": lambda words, sep=" ": sep.join(words)}
    )


def _crc32(zlib: Any) -> Names:
    """It was signed, so its remainders differ."""
    return {"crc32": lambda text, value=0: (zlib.crc32(new_value(text), value) + 2**31) % 2**32 - 2**31}


_CHANGED: dict[str, Callable[[Any], Names]] = {
    "sys": lambda _: {"maxint": sys.maxsize, "setdefaultencoding": lambda encoding: None},
    "os": lambda module: _listing("listdir")(module) | {"popen": _popen},
    "subprocess": _with_bytes("check_output", 0, 0),
    "glob": _listing("glob"),
    "math": lambda _: {"floor": lambda x: float(math.floor(x)), "ceil": lambda x: float(math.ceil(x))},
    "string": _string,
    "itertools": lambda _: {
        "imap": map,
        "ifilter": filter,
        "izip": zip,
        "ifilterfalse": itertools.filterfalse,
        "izip_longest": itertools.zip_longest,
    },
    "collections": lambda _: {
        name: value
        for name, value in vars(importlib.import_module("collections.abc")).items()
        if name[0] != "_"
    },
    "pickle": lambda _: {name: getattr(pickles, name) for name in ("load", "loads", "dumps", "Unpickler")},
    "io": lambda _: {"open": taking_bytes(io.open, 0, 0), "BytesIO": string_file},
    "gzip": _with_bytes("open GzipFile", 0, 0),
    "bz2": _with_bytes("BZ2File", 0, 0),
    "json": _with_bytes("loads"),
    "struct": _with_bytes("pack unpack unpack_from", 1),
    "hashlib": _with_bytes("md5 sha1 sha224 sha256 sha384 sha512"),
    "base64": _with_bytes("b64encode b64decode urlsafe_b64encode urlsafe_b64decode"),
    "binascii": lambda module: _with_bytes("hexlify unhexlify")(module) | _crc32(module),
    "zlib": lambda module: _with_bytes("compress decompress")(module) | _crc32(module),
    "numpy": _numpy,
    "PIL.Image": lambda module: {"ANTIALIAS": module.Resampling.LANCZOS},
    "PIL": lambda _: {"Image": OLD_MODULES["PIL.Image"]},
    # v1's module passed its own imports on.
    "paddle.trainer.PyDataProvider2": lambda _: {
        name: OLD_MODULES[name] for name in ("cPickle", "collections", "itertools")
    },
}
OLD_MODULES: dict[str, ModuleType] = {name: OldModule(name, names) for name, names in _CHANGED.items()}
OLD_MODULES |= dict.fromkeys(["cPickle", "six.moves.cPickle"], OLD_MODULES["pickle"])
OLD_MODULES |= dict.fromkeys(["StringIO", "cStringIO"], OldModule("io", lambda _: {"StringIO": string_file}))
OLD_MODULES["ConfigParser"] = OldModule(
    "configparser", lambda module: {"SafeConfigParser": module.ConfigParser}
)
OLD_MODULES["six.moves"] = OldModule("six.moves", lambda _: {"cPickle": OLD_MODULES["pickle"]})
OLD_MODULES["six"] = OldModule("six", lambda _: {"moves": OLD_MODULES["six.moves"]})


def import_module(
    name: str,
    globals: Names | None = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """Python 2's `__import__`, which looks in the importer's own package first."""
    from fissix.fixes.fix_imports import MAPPING as RENAMED

    importer, top = globals or {}, name.partition(".")[0]
    if not level and importer.get("__package__") and "absolute_import" not in importer:
        sibling = PathFinder.find_spec(top, [os.path.dirname(importer["__file__"])])
        level = int(sibling is not None and sibling.origin is not None)
    if level:
        return builtins.__import__(name, globals, locals, fromlist or (), level)
    if name in RENAMED and name not in OLD_MODULES:
        return importlib.import_module(RENAMED[name])
    real = OLD_MODULES[name].__name__ if name in RENAMED else name
    module = builtins.__import__(real, globals, locals, fromlist or ())
    return OLD_MODULES.get(name if fromlist else top, module)
