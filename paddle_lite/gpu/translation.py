"""Hands kernels to cupyx.jit, which knows neither methods nor structs.

A kernel is a method of a frozen dataclass, whose fields become constants of the CUDA code. Its first
parameter is the thread's number. A parameter or variable annotated with a NamedTuple becomes one for each
field. Arrays are flat, but `Record(*array[i])` reads the i-th record, and `array[i] = record` writes it.
"""

import ast
import inspect
import re
import textwrap
import warnings
from dataclasses import is_dataclass
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types
from cupyx.jit._compile import transpile
from cupyx.jit._internal_types import BuiltinFunc, Data

from paddle_lite.gpu import intrinsics
from paddle_lite.gpu.launching import Signature, unbound
from paddle_lite.gpu.portable import execute

_THREAD = _cuda_types.Scalar(np.int64)
_FLOAT_POINTER = _cuda_types.Ptr(_cuda_types.Scalar(np.float32))


class _Span(_cuda_types.CArray):  # type: ignore[misc]
    """A flat array, as `launching.py` declares it."""

    def __init__(self, dtype: str) -> None:
        super().__init__(dtype, 1, True, False)

    def __str__(self) -> str:
        return f"Span<{self.child_type}>"


class _LocalArray(_cuda_types.SharedMem):  # type: ignore[misc]
    def declvar(self, name: str, initial: None) -> str:
        return f"float {name}[{self._size}]"


class _Local(BuiltinFunc):  # type: ignore[misc]
    """Implements `intrinsics.local`. The compiler keeps such an array in registers."""

    def call(self, env: Any, *values: Any) -> Any:
        name = env.get_fresh_variable_name(prefix="_local")
        env.decls[name] = env.locals[name] = Data(name, _LocalArray(_FLOAT_POINTER.child_type, len(values)))
        stores = "".join(f"{name}[{i}] = {Data.init(value, env).code}, " for i, value in enumerate(values))
        return Data(f"({stores}{name})", _FLOAT_POINTER)


_BUILT_INS = {
    intrinsics.bits_of: cupy._core.create_ufunc("bits_of", ("f->I",), "out0 = __float_as_uint(in0)"),
    intrinsics.float_of: cupy._core.create_ufunc("float_of", ("I->f",), "out0 = __uint_as_float(in0)"),
    intrinsics.local: _Local(),
}


class _Flattened(ast.NodeTransformer):
    """Spreads NamedTuples out, and ends each variable with `_`, so that none is a C++ keyword."""

    def __init__(self, definition: ast.FunctionDef, scope: dict[str, Any]) -> None:
        self._scope = scope
        parameters = [parameter for parameter in definition.args.args if parameter.arg != "self"]
        self._fields = {parameter.arg: self._fields_of(parameter.annotation) for parameter in parameters}
        for node in ast.walk(definition):
            if isinstance(node, ast.AnnAssign):
                self._fields[ast.unparse(node.target)] = self._fields_of(node.annotation)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._fields.setdefault(node.id, ())
        definition.args.args = [ast.arg(name) for each in parameters for name in self._names(each.arg)]
        definition.returns = None

    def _fields_of(self, node: ast.expr | None) -> tuple[str, ...]:
        return getattr(self._scope.get(ast.unparse(node).strip("'")), "_fields", ()) if node else ()

    def _names(self, variable: str) -> list[str]:
        return [f"{variable}_{field}_" for field in self._fields[variable]] or [f"{variable}_"]

    def _packed(self, node: ast.expr) -> Any:
        """The flattened node, with a NamedTuple's parts in one tuple."""
        flat = self.visit(node)
        return ast.Tuple(flat) if isinstance(flat, list) else flat

    def visit_Name(self, node: ast.Name) -> ast.AST | list[ast.Name]:
        if node.id not in self._fields:
            return node
        names = [ast.Name(name, node.ctx) for name in self._names(node.id)]
        return names if self._fields[node.id] else names[0]

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and self._fields.get(node.value.id):
            return ast.Name(f"{node.value.id}_{node.attr}_", node.ctx)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST | list[ast.expr]:
        self.generic_visit(node)
        if not (fields := self._fields_of(node.func)):
            return node
        return _items(node.args[0].value, len(fields)) if isinstance(node.args[0], ast.Starred) else node.args

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return ast.Return(node.value and self._packed(node.value))

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        assert node.value
        target = self._packed(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        value = self._packed(node.value)
        if isinstance(target, ast.Subscript) and isinstance(value, ast.Tuple):
            target = ast.Tuple(_items(target, len(value.elts)))
        return ast.Assign([target], value)

    visit_AnnAssign = visit_Assign


def _items(row: ast.expr, count: int) -> list[ast.expr]:
    """The elements of `array[i]`, where the flat array holds rows of that many."""
    assert isinstance(row, ast.Subscript)
    first = ast.BinOp(row.slice, ast.Mult(), ast.Constant(count))
    return [ast.Subscript(row.value, ast.BinOp(first, ast.Add(), ast.Constant(i))) for i in range(count)]


class _Constants:
    """A dataclass, NamedTuple or module as device code sees it."""

    def __init__(self, holder: object) -> None:
        self._holder = holder

    def __getattr__(self, name: str) -> Any:
        return _constant(getattr(self._holder, name))


def _constant(value: Any) -> Any:
    if isinstance(value, np.ufunc):
        return getattr(cupy, value.__name__)
    if inspect.isroutine(value):
        return _BUILT_INS.get(value) or _as_plain_function(*unbound(value))
    return _Constants(value) if is_dataclass(value) or isinstance(value, ModuleType | tuple) else value


@cache
def _as_plain_function(function: Any, owner: object) -> Any:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    scope = function.__globals__ | {"self": owner}
    _Flattened(definition, scope).visit(definition)
    used = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    namespace = {name: _constant(scope[name]) for name in used & scope.keys()}
    source = ast.unparse(ast.fix_missing_locations(definition)) + "\n"
    execute(source, f"<{function.__qualname__} {id(function)}>", namespace)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # CuPy calls cupyx.jit experimental
        return jit.rawkernel(device=True)(namespace[definition.name])


class DeviceFunction(NamedTuple):
    """A kernel in CUDA C++."""

    name: str
    c_types: list[str]  # of the parameters after the thread's number
    code: str  # It includes no header.


@cache
def translated(signature: Signature) -> DeviceFunction:
    """Translates a kernel for arguments of those kinds."""
    types = [_Span(kind[0]) if "*" in kind else _cuda_types.Scalar(kind) for kind in signature.kinds]
    function = _as_plain_function(signature.function, signature.owner)._func
    result = transpile(function, ["__device__"], "cuda", [_THREAD, *types], _cuda_types.void)
    code = re.sub(r"^\s*#include .*", "", result.code, flags=re.MULTILINE)
    return DeviceFunction(result.func_name, list(map(str, types)), code)
