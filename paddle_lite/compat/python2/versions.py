"""Tells from a file's syntax which versions of Python it can be, and finds the files that it uses."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from paddle_lite.compat.user_code import is_library, is_ours
from paddle_lite.records import record

_NEW_NODES = (
    *(ast.JoinedStr, ast.NamedExpr, ast.AnnAssign, ast.Nonlocal, ast.YieldFrom, ast.MatMult, ast.Match),
    *(ast.AsyncFunctionDef, ast.TryStar),
)
_NEW_FIELDS = ("annotation", "returns", "kwonlyargs", "posonlyargs", "cause")
_NEW_KEYWORDS = (("open", "encoding"), ("zip", "strict"))
_DECLARES_ENCODING = re.compile(rb"\xef\xbb\xbf|(?:.*\n)?[ \t\f]*#.*coding[:=]")
# The place and the keyword of the argument that names a provider's module.
_PROVIDER_ARGUMENTS = {"define_py_data_sources2": (2, "module"), "PyData": (1, "load_data_module")}


@record
class Syntax:
    """What one file's syntax shows."""

    python2_line: int = 0  # the first that only Python 2 accepts
    is_python3: bool = False  # Python 2 rejects it
    modules: tuple[
        str, ...
    ] = ()  # those that it imports or names as providers; relative ones keep their dots
    configs: tuple[str, ...] = ()  # the files that it passes to `Import`

    def imports(self, package: str) -> bool:
        return any(name.partition(".")[0] == package for name in self.modules)


def syntax_of(source: bytes, file: str) -> Syntax:
    """A file that neither version accepts counts as the one that gets further in it."""
    needs_python3 = not source.isascii() and not _DECLARES_ENCODING.match(source)
    try:
        with warnings.catch_warnings(action="ignore"):  # They come when the file is compiled.
            nodes = list(ast.walk(ast.parse(source, file)))
    except (SyntaxError, ValueError) as error:
        return (
            Syntax(is_python3=True)
            if needs_python3
            else _as_python2(source, file, getattr(error, "lineno", 0))
        )
    prints_to_file = (node.lineno for node in nodes if isinstance(node, ast.BinOp) and _is_print(node.left))
    has_function = any(isinstance(node, ast.alias) and node.name == "print_function" for node in nodes)
    is_python3 = needs_python3 or any(_is_new(node, has_function) for node in nodes)
    return Syntax(min(prints_to_file, default=0), is_python3, *_used_by(nodes))


def _as_python2(source: bytes, file: str, line: int | None) -> Syntax:
    from paddle_lite.compat.python2.syntax import parse  # Python 3 jobs never load the translator.

    try:
        nodes = list(ast.walk(parse(source, file)))
    except SyntaxError as error:
        return Syntax(line if line and (error.lineno or 0) > line else 0)
    return Syntax(line or 1, any(_is_new(node, True) for node in nodes), *_used_by(nodes))


def _is_print(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "print"


def _is_new(node: ast.AST, has_print_function: bool) -> bool:
    if isinstance(node, ast.Call):
        if _is_print(node.func):
            return bool(node.keywords) and not has_print_function
        return any((getattr(node.func, "id", None), each.arg) in _NEW_KEYWORDS for each in node.keywords)
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return any(isinstance(each, ast.Starred) for each in node.elts)
    if isinstance(node, ast.Dict):
        return None in node.keys
    return isinstance(node, _NEW_NODES) or any(getattr(node, field, None) for field in _NEW_FIELDS)


def _used_by(nodes: Sequence[ast.AST]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    modules, configs = [], []
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (f"{node.module}." if node.module else "")
            modules += [package + alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id == "Import":
                configs += _texts(node, 0, "config_file")
            elif node.func.id in _PROVIDER_ARGUMENTS:
                modules += _texts(node, *_PROVIDER_ARGUMENTS[node.func.id])
    return tuple(modules), tuple(configs)


def _texts(call: ast.Call, place: int, keyword: str) -> list[str]:
    given = [*call.args[place : place + 1], *(each.value for each in call.keywords if each.arg == keyword)]
    constants = (node.value for each in given for node in ast.walk(each) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def files_of_module(name: str, importer: Path) -> Iterator[Path]:
    """The user's own files that importing it would run. Nothing is imported."""
    plain = name.lstrip(".")
    if is_ours(name):
        return
    if level := len(name) - len(plain):
        folders = [str(folder) for folder in importer.resolve().parents[level - 1 : level]]
    else:  # Python 2 looked beside the importer first.
        folders = [str(importer.parent), *(folder for folder in sys.path if not is_library(folder))]
    for part in plain.split("."):
        if (spec := PathFinder.find_spec(part, folders) if part else None) is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())
