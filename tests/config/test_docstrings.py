"""The manual's reference is made from the docstrings of the names that a config can use."""

import ast
import inspect
import textwrap

import paddle_lite.config as dialect


def written_docstring(value):
    """Reads the source, because Python lets a class inherit a docstring, and makes one up for a dataclass."""
    return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(value))).body[0])


def test_each_public_name_has_a_docstring():
    assert len(dialect.__all__) > 100
    assert [name for name in dialect.__all__ if not written_docstring(getattr(dialect, name))] == []
