"""Rewrites a syntax tree so that it calls a module of helpers where Python 2 and 3 differ."""

import ast
from collections.abc import Iterator
from typing import Any

from paddle_lite.compat.python2.strings import SPACE_METHODS

HELPERS = "__python2__"  # the name of that module in the code's namespace
_RENAMED_METHODS = {"next": "__next__", "__nonzero__": "__bool__", "__div__": "__truediv__"}


def helper_call(name: str, *arguments: ast.expr | str) -> ast.Call:
    """The call of a helper. Its place is filled in later, from the node that holds it."""
    values = [ast.Constant(each) if isinstance(each, str) else each for each in arguments]
    return ast.Call(ast.Attribute(ast.Name(HELPERS, ast.Load()), name, ast.Load()), values, [])


def splits_at_spaces(call: ast.Call) -> bool:
    """Whether it calls a method such as `split` without naming the characters."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in SPACE_METHODS or call.keywords:
        return False
    return not call.args or (isinstance(call.args[0], ast.Constant) and call.args[0].value in (None, True))


class Rewriter(ast.NodeTransformer):
    """Turns `/` into the helpers `divide` and `divide_in_place`, unless the file imports `division`."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        imports = (
            node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        )
        self.futures = {alias.name for node in imports for alias in node.names}

    def rewritten(self) -> ast.Module:
        self.visit(self._tree)
        return ast.fix_missing_locations(self._tree)

    def _may_be_whole(self, operator: ast.operator, *operands: ast.expr) -> bool:
        has_float = any(isinstance(each, ast.Constant) and isinstance(each.value, float) for each in operands)
        return isinstance(operator, ast.Div) and "division" not in self.futures and not has_float

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not self._may_be_whole(node.op, node.left, node.right):
            return node
        return ast.copy_location(helper_call("divide", node.left, node.right), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not self._may_be_whole(node.op, node.value):
            return [node]
        statements: list[ast.stmt] = []
        kind: Any = type(node.target)
        fields: dict[str, Any] = dict(ast.iter_fields(node.target))
        for field in ("value", "slice"):  # The target is read and then written, but its parts run only once.
            if field in fields:
                statements.append(ast.Assign([ast.Name(f"__{field}__", ast.Store())], fields[field]))
                fields[field] = ast.Name(f"__{field}__", ast.Load())
        old, new = (kind(**fields | {"ctx": use}) for use in (ast.Load(), ast.Store()))
        statements.append(ast.Assign([new], helper_call("divide_in_place", old, node.value)))
        return [ast.copy_location(each, node) for each in statements]


class Translator(Rewriter):
    """Gives the code Python 2's meaning, with the helpers of `meaning`."""

    def __init__(self, tree: ast.Module, attributes: frozenset[str]) -> None:
        super().__init__(tree)
        self._attributes = attributes

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr not in self._attributes or not isinstance(node.ctx, ast.Load):
            return node
        return ast.copy_location(helper_call("attribute", node.value, node.attr), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (
            isinstance(node.func, ast.Attribute)
            and node.func.attr in SPACE_METHODS
            and not splits_at_spaces(node)
        ):
            method = node.func  # It is the same in both versions, and providers call it for every line.
            node.func = method.value
            self.generic_visit(node)
            method.value, node.func = node.func, method
            return node
        self.generic_visit(node)
        is_str = isinstance(node.func, ast.Name) and node.func.id == "str"
        return ast.copy_location(helper_call("encoded", node), node) if is_str else node

    def visit_Set(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(helper_call("Set", node), node)

    visit_SetComp = visit_Set

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        self.generic_visit(node)
        for old in [each.name for each in node.body if isinstance(each, ast.FunctionDef)]:
            if new := _RENAMED_METHODS.get(old):
                node.body.append(ast.Assign([ast.Name(new, ast.Store())], ast.Name(old, ast.Load())))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """A StopIteration within a generator ended it."""
        self.generic_visit(node)
        if any(isinstance(each, ast.Yield) for each in _own_nodes(node)):
            handler = ast.ExceptHandler(ast.Name("StopIteration", ast.Load()), None, [ast.Pass()])
            node.body = [ast.Try(node.body, [handler], [], [])]
        return node


def _own_nodes(function: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(function):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from _own_nodes(child)


class Checker(Rewriter):
    """Keeps Python 3's meaning, but lets the helpers of `differences` stop where Python 2's is another."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        super().__init__(tree)
        self._file, nodes = file, list(ast.walk(tree))
        self._imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
        # A file that decodes its text has characters in both versions.
        self._reads_bytes = "codecs" not in self._imported and not any(
            getattr(node, "attr", None) == "decode" or getattr(node, "arg", None) == "encoding"
            for node in nodes
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        function = node.func
        name = function.id if isinstance(function, ast.Name) and function.id not in self._imported else None
        changes_case = isinstance(function, ast.Attribute) and function.attr in ("lower", "upper")
        if name in ("map", "filter", "zip"):
            checked = helper_call("used_once", node, f"the result of {name}() at {self._file}:{node.lineno}")
        elif name in ("round", "hash") or (name == "len" and self._reads_bytes):
            checked = helper_call(f"same_{name}", function, *node.args)
            checked.keywords = node.keywords
        elif self._reads_bytes and (splits_at_spaces(node) or (changes_case and not node.keywords)):
            assert isinstance(function, ast.Attribute)
            checked = helper_call("same_text", function.value, function.attr, *node.args)
        else:
            return node
        return ast.copy_location(checked, node)

    def visit_Expr(self, node: ast.Expr) -> ast.Expr:
        is_map = isinstance(node.value, ast.Call) and getattr(node.value.func, "id", None) == "map"
        self.generic_visit(node)
        if is_map:
            node.value = helper_call("discarded", node.value)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.ExceptHandler:
        """Providers often skip a line that raises anything at all, which must not hide a stop."""
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(helper_call("keep_stopping")))
        return node
