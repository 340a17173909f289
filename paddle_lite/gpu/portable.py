"""Loads the Cython files of `_kernels/portable/` as one Python module, with no need of Cython.

Those files keep to a small part of Cython, which becomes Python when its C types are dropped. A struct
becomes a NamedTuple. A function whose first parameter is `Rule rule` becomes a method of `Rule`, so that the
rule's fields are constants of the CUDA code.
"""

import linecache
import re
from importlib.resources import files
from types import ModuleType
from typing import Any

from paddle_lite.gpu import intrinsics

_REWRITES: dict[str, Any] = {
    r"^from \S+ cimport (\([^)]*\)|.*)": "",
    r"^cdef struct (\w+):\n((?: .*\n)+)": lambda m: f"{m[1]} = namedtuple('{m[1]}', {_names(m[2])})\n",
    r"^cp?def enum.*:\n((?: .*\n)+)": lambda m: f"{', '.join(_names(m[1]))} = range({len(_names(m[1]))})\n",
    r"\b(\w+)\(rule(?:, |(?=\)))": r"rule.\1(",
    r"\brule\.": "self.",
    r"^cdef [^\n]*?(\w+)\(([^()]*)\) noexcept nogil:": lambda m: f"def {m[1]}({_parameters(m[2])}):",
    r"^ +cdef [^=\n]*$": "",
    r"cdef (\w+) (\w+) =": r"\2: '\1' =",
}


def _names(declarations: str) -> list[str]:
    """The names that the body of a struct or an enum declares."""
    return re.findall(r"(\w+) *(?=,|$)", re.sub("#.*", "", declarations), re.MULTILINE)


def _parameters(declarations: str) -> str:
    pairs = (each.split()[-2:] for each in declarations.split(","))
    return ", ".join("self" if kind == "Rule" else f"{name}: {kind!r}" for kind, name in pairs)


def _load() -> ModuleType:
    paths = sorted((files("paddle_lite._kernels") / "portable").iterdir(), key=str)
    source = "\n".join(path.read_text("utf-8") for path in paths if path.name.endswith((".pxd", ".pxi")))
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    module = ModuleType("portable")
    vars(module).update({name: each for name, each in vars(intrinsics).items() if name[0] != "_"})
    execute("from collections import namedtuple\n" + source, "<_kernels/portable>", vars(module))
    for name in re.findall(r"^def (\w+)\(self", source, re.MULTILINE):
        setattr(module.Rule, name, getattr(module, name))
    return module


def execute(source: str, name: str, namespace: dict[str, Any]) -> None:
    """Runs generated text under a name by which `inspect`, and so cupyx.jit, can find it again."""
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)


portable = _load()
