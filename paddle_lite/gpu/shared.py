"""The scalar functions that the CPU's loops inline, loaded as plain Python, with no need of Cython."""

import ast
from pathlib import Path
from types import ModuleType, SimpleNamespace

from paddle_lite import _kernels


class WithoutCython(ast.NodeTransformer):
    """Drops the import, the decorators and the annotations."""

    def visit_Import(self, node: ast.Import) -> None:
        return None

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        for parameter in node.args.args:
            parameter.annotation = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value
        return ast.copy_location(ast.Assign([node.target], node.value), node)


def _load(name: str) -> ModuleType:
    path = Path(_kernels.__file__).with_name(f"{name}.py")
    module = ModuleType(name)
    vars(module)["cython"] = SimpleNamespace(compiled=False)
    exec(compile(WithoutCython().visit(ast.parse(path.read_bytes())), path, "exec"), vars(module))
    return module


rules, half, averages, random_numbers = map(_load, ("rules", "half", "averages", "random_numbers"))
