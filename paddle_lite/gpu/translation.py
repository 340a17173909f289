"""Hands kernels to cupyx.jit, which knows neither methods nor structs.

A kernel is a method of a frozen dataclass, whose fields become constants of the CUDA code. Its first
parameter is the thread's number. A parameter or variable annotated with a NamedTuple becomes one for each
field. `Record(*row)` reads such a variable from a row of an array, and `array[i] = record` writes one.
"""

import ast
import inspect
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import ModuleType
from typing import Any

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data

from paddle_lite.gpu import intrinsics
from paddle_lite.gpu.portable import execute

_FLOAT_POINTER = _cuda_types.Ptr(_cuda_types.Scalar(np.float32))
_PROLOGUE = """
without_fusing()
thread_ = i64(jit.blockIdx.x) * i64(jit.blockDim.x) + i64(jit.threadIdx.x)
if thread_ >= thread_count:
    return
"""


class _WithoutFusing(BuiltinFunc):  # type: ignore[misc]
    """Rounds each product before it is added, as the CPU's loops do.

    `jit.rawkernel` takes no compiler options, but a built-in function can add one while it is translated.
    """

    def call_const(self, env: Any) -> Any:
        env.generated.options += ("--fmad=false",)
        return Constant(None)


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
    return [ast.Subscript(row, ast.Constant(index)) for index in range(count)]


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
        return _BUILT_INS.get(value) or _translate(*_unbind(value), is_kernel=False)
    return _Constants(value) if is_dataclass(value) or isinstance(value, ModuleType | tuple) else value


def _unbind(function: Any) -> tuple[Any, object]:
    """Equal dataclasses share a translation, though their bound methods differ."""
    return (function.__func__, function.__self__) if inspect.ismethod(function) else (function, None)


@cache
def _translate(function: Any, owner: object, is_kernel: bool) -> Any:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    scope = function.__globals__ | {"self": owner}
    _Flattened(definition, scope).visit(definition)
    used = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    namespace = {name: _constant(scope[name]) for name in used & scope.keys()}
    if is_kernel:
        definition.args.args[0] = ast.arg("thread_count")
        definition.body[:0] = ast.parse(_PROLOGUE).body
        namespace |= {"jit": jit, "i64": np.int64, "without_fusing": _WithoutFusing()}

    source = ast.unparse(ast.fix_missing_locations(definition)) + "\n"
    name = f"<{function.__qualname__} as {'kernel' if is_kernel else 'function'} {id(function)}>"
    execute(source, name, namespace)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # CuPy calls cupyx.jit experimental
        return jit.rawkernel(device=not is_kernel)(namespace[definition.name])


def cuda_kernel(kernel: Callable[..., None]) -> Any:
    """Translates a kernel. The result's first argument is the number of threads that have work."""
    return _translate(*_unbind(kernel), is_kernel=True)
