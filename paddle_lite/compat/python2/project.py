"""The project of the last config: which Python it is, and the running of its files in that meaning."""

import ast
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import field
from functools import lru_cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from paddle_lite.compat.python2.versions import Syntax, files_of_module, syntax_of
from paddle_lite.compat.user_code import is_library, is_ours
from paddle_lite.records import mutable_record

_PROVIDER_IMPORTER = "paddle_lite.data.providers.setup"


@mutable_record
class Project:
    """A config, its providers, and the user's own modules that these import."""

    config: Path | None = None
    version: int | None = None  # None: nothing settles it, so the files that could be either are checked
    reason: str = ""  # for version 2
    files: dict[Path, Syntax] = field(default_factory=dict)  # those seen so far
    modules: dict[str, str | None] = field(default_factory=dict)  # the treatment of each that has run

    def syntax(self, path: Path) -> Syntax:
        if (key := path.resolve()) not in self.files:
            self.files[key] = syntax_of(path.read_bytes(), str(path))
        return self.files[key]

    @property
    def has_python3_syntax(self) -> bool:
        return any(each.is_python3 for each in self.files.values())

    @property
    def is_from_v1(self) -> bool:
        """Whether it could have run under v1 as it is, as far as its imports show."""
        has_file = self.config is not None and self.config.resolve() in self.files
        return has_file and not any(each.imports("paddle_lite") for each in self.files.values())

    def settle(self, providers: Iterable[str] = ()) -> bool:
        """Follows the imports of the files seen so far. Returns True if they newly show it to be Python 2."""
        if self.config is None:
            return False
        if self.version:
            with suppress(OSError):
                self.syntax(self.config)  # `is_from_v1` needs it.
            return False
        waiting = [*self.files, self.config]
        waiting += [file for name in providers for file in files_of_module(name, self.config)]
        visited = set()
        while waiting and not self.has_python3_syntax:
            if (path := waiting.pop().resolve()) not in visited:
                visited.add(path)
                with suppress(OSError):  # Running it will report that.
                    syntax = self.syntax(path)
                    waiting += [file for name in syntax.modules for file in files_of_module(name, path)]
                    waiting += [self.config.parent / name for name in syntax.configs]
        old = [f"{path}:{each.python2_line}" for path, each in self.files.items() if each.python2_line]
        if self.has_python3_syntax or not old:
            return False
        self.version, self.reason = 2, f"only Python 2 has the syntax of {old[0]}"
        self.forget(list(self.modules))
        return True

    def treatment(self, path: Path) -> str | None:
        """Whether the file is "translated" or "checked". With None, it runs as it is."""
        if self.config is None or self.version == 3:
            return None
        syntax = self.syntax(path)
        if self.version == 2:
            # A Python 3 library may be installed from a folder of its own.
            is_near = any(
                path.resolve().is_relative_to(each) for each in (Path.cwd(), self.config.resolve().parent)
            )
            return "translated" if is_near or not syntax.is_python3 else None
        if syntax.is_python3:
            return None
        return (
            "checked"
            if syntax.imports("paddle") or (self.is_from_v1 and not self.has_python3_syntax)
            else None
        )

    def forget(self, modules: Iterable[str]) -> None:
        """Lets them be imported afresh, perhaps in another meaning."""
        for name in modules:
            del self.modules[name]
            sys.modules.pop(name, None)


_current = Project()


def current() -> Project:
    """The project of the config that was loaded last. Its providers are imported after that."""
    return _current


def begin(config: Path | None, version: int | None) -> None:
    """Makes the config's project the current one. With no config, all code runs as it is."""
    global _current
    _current.forget([name for name, treatment in _current.modules.items() if treatment])
    _current = Project(config, version, "--python=2 says so")
    if config is not None and _FINDER not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _FINDER)
    _current.settle()


def as_text(text: str) -> str:
    """Text from outside, such as a path, in the form that the project's own text has."""
    if _current.version != 2:
        return text
    from paddle_lite.compat.python2.strings import encoded

    return str(encoded(text))


@lru_cache(maxsize=16)
def _compiled(source: bytes, file: str) -> CodeType:
    """An estimator runs the same config for every fit."""
    return compile(source, file, "exec", dont_inherit=True)


def execute(source: bytes, file: str, namespace: dict[str, Any], locals: Any = None) -> None:
    """Runs one of the project's files."""
    treatment = _current.treatment(Path(file))
    if treatment is None:
        code = _compiled(source, file)
    elif treatment == "checked":
        from paddle_lite.compat.python2 import differences, rewriting

        namespace[rewriting.HELPERS] = differences
        tree = rewriting.Checker(ast.parse(source, file), file).rewritten()
        code = compile(tree, file, "exec", dont_inherit=True)
    else:
        from paddle_lite.compat.python2 import meaning, rewriting, syntax

        namespace |= {rewriting.HELPERS: meaning, "__builtins__": meaning.BUILTINS}
        tree = rewriting.Translator(syntax.parse(source, file), frozenset(meaning.ATTRIBUTES)).rewritten()
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            code = compile(tree, file, "exec", dont_inherit=True)
    exec(code, namespace, locals)


class _Loader(SourceFileLoader):
    """Neither reads nor writes a .pyc file, which would hold only one of the meanings."""

    def exec_module(self, module: ModuleType) -> None:
        execute(self.get_data(self.path), self.path, vars(module))


class _Finder(MetaPathFinder):
    """Takes over the user's own modules, but only where the project imports them.

    The program that calls paddle-lite may have modules in the same folders.
    """

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _current.config is None or is_ours(fullname) or not _is_imported_by_project(sys._getframe(1)):
            return None
        spec = PathFinder.find_spec(fullname, path)
        if not (spec and spec.origin and isinstance(spec.loader, SourceFileLoader)) or is_library(
            spec.origin
        ):
            return None
        if treatment := _current.treatment(Path(spec.origin)):
            spec.loader = _Loader(fullname, spec.origin)
        if treatment or _current.version is None:  # A file of Python 3 may import one that could be either.
            _current.modules[fullname] = treatment
        return spec


def _is_imported_by_project(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__", "").startswith(
        ("importlib", "_frozen_importlib", __package__)
    ):
        frame = frame.f_back
    if frame is None:
        return False
    if is_ours(name := frame.f_globals.get("__name__", "")):
        return bool(name == _PROVIDER_IMPORTER)
    return name == "__config__" or name in _current.modules


_FINDER = _Finder()
