"""Parses Python 2 source into a Python 3 syntax tree that has the source's line numbers."""

import ast
import codecs
import io
import re
import tokenize
import warnings
from functools import cache, lru_cache
from typing import Any

from fissix.pgen2 import token
from fissix.pgen2.parse import ParseError
from fissix.pgen2.tokenize import TokenError
from fissix.refactor import RefactoringTool

from paddle_lite.compat.python2.strings import as_bytes, as_str

# Only those that mend syntax. The others guess at types, which are known for certain when the code runs.
_FIXERS = ("except", "exec", "ne", "numliterals", "paren", "print", "raise", "repr", "tuple_params")
_NEW_KEYWORDS = ("async", "await")
_STRING = re.compile(r"(\w*)('''|\"\"\"|'|\")(.*)\2", re.DOTALL)


@cache
def _tool() -> Any:
    return RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS])


@lru_cache(maxsize=64)
def _translated(source: bytes, file: str) -> tuple[str, list[int]]:
    """Python 3 text, and the source's line for each of its lines."""
    text = as_str(source.removeprefix(codecs.BOM_UTF8)).replace("\r\n", "\n") + "\n"
    try:
        tree = _tool().refactor_string(text, file)
    except ParseError as error:
        raise SyntaxError("invalid syntax for Python 2", (file, error.context[1][0], 0, None)) from None
    except TokenError as error:
        raise SyntaxError(
            error.args[0], (file, min(error.args[1][0], text.rstrip().count("\n") + 1), 0, None)
        ) from None
    except IndentationError as error:
        raise IndentationError(error.msg, (file, error.lineno, 0, None)) from None
    lines, parts = [1], []
    for leaf in tree.leaves():
        value = leaf.value
        if leaf.type == token.STRING:
            try:
                value = _literal(value, source, "unicode_literals" in tree.future_features)
            except (ValueError, SyntaxError) as error:
                raise SyntaxError(f"invalid string: {error}", (file, leaf.lineno, 0, None)) from None
        elif leaf.type == token.NAME and value in _NEW_KEYWORDS:
            value += "_"
        # A tab reaches the next multiple of eight, and may stand beside spaces.
        parts += [leaf.prefix.expandtabs(), value.expandtabs()]
        lines += lines[-1:] * leaf.prefix.count("\n")
        if leaf.lineno and value.strip():  # A fixer's own tokens have no line.
            lines[-1] = leaf.lineno
        lines += lines[-1:] * value.count("\n")
    return "".join(parts).encode("ascii", "replace").decode(), lines  # Only comments are not ASCII by now.


def _literal(text: str, source: bytes, unicode_literals: bool) -> str:
    """A Python 3 literal in ASCII, for the value that Python 2 gave this one."""
    found = _STRING.fullmatch(text)
    assert found is not None
    prefix, quote, body = found[1].lower(), found[2], as_bytes(found[3])
    if "b" in prefix or not (unicode_literals or set(prefix) & set("uf")):
        return ascii(as_str(body if "r" in prefix else codecs.escape_decode(body)[0]))
    if "f" in prefix:
        raise ValueError("Python 2 has no f-strings")
    characters = body.decode(_encoding(source))
    if "r" in prefix:
        return ascii(characters.encode("raw_unicode_escape").decode("raw_unicode_escape"))
    return ascii(ast.literal_eval(quote + characters + quote))


def _encoding(source: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(source).readline)[0]


def parse(source: bytes, file: str) -> ast.Module:
    """Raises a SyntaxError if the source is not Python 2."""
    with warnings.catch_warnings(action="ignore"):  # Python 2 kept the backslash of an unknown escape.
        text, lines = _translated(source, file)
    try:
        tree = ast.parse(text, file)
    except SyntaxError as error:
        raise SyntaxError(error.msg, (file, lines[min(error.lineno or 1, len(lines)) - 1], 0, None)) from None
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            line = lines[node.lineno - 1]
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return tree
