"""Tells a file's format from its first bytes, so that one which we do not read is named as such."""

import codecs
import re

from paddle_lite.errors import DataError

JSON_LINES, FASTTEXT, VOWPAL_WABBIT = "JSON Lines", "fastText", "Vowpal Wabbit"

_AS_TABLE = "a config that declares columns reads it, as click_model does"
_CONVERT = "save it as CSV, Parquet or JSON Lines"
_LOAD = "load it in Python, and pass the data to pl.train or Model.predict"
# Each format's name, how its files begin, and what to do with one.
_FORMATS = (
    (JSON_LINES, rb'\s*\{[ \t]*["}]', _AS_TABLE),
    (FASTTEXT, rb"\s*__label__[^\s,;|]+ ", "text_classifier reads it"),
    ("JSON", rb'\s*(\[\s*)?\{\s*"', 'write one object a line, as to_json(orient="records", lines=True) does'),
    (
        VOWPAL_WABBIT,
        # A label, perhaps a weight and a tag, then a namespace, or a bar that is not one of a table's.
        rb"[-+]?[0-9.]+( [0-9.]+){0,2} ('?[^\s|]+ ?)?\|([^\s|,]+ | (?![^\n]* \| ))[^\s|]"
        rb"|\|\w* [^\n]*[^\s|]\s*\n\|",  # or lines with no labels
        "convert it to libsvm or CSV. If it is a table with bars between its columns, set separator='|'",
    ),
    ("ARFF", rb"(?i)(\s*%[^\n]*\n)*\s*@relation\s", _CONVERT),
    ("Parquet", rb"(?s)PAR1.*\0", f"{_AS_TABLE}, but not from a pipe or compressed again"),
    ("Avro", rb"Obj\x01", _CONVERT),
    ("ORC", rb"ORC[\x00-\x08\x0e-\x1f]|ORC\n[\x00-\x1f]", _CONVERT),
    ("Feather (Arrow IPC)", rb"ARROW1\0", _LOAD),
    ("NumPy", rb"\x93NUMPY", _LOAD),
    ("pickle", rb"\x80[\x02-\x05]", _LOAD),
    ("HDF5", rb"\x89HDF", _LOAD),
    ("SQLite", rb"SQLite format 3\0", _LOAD),
    ("Excel", rb"\xd0\xcf\x11\xe0", _CONVERT),
)
TELLING_BYTES = 1 << 12


def format_of(top: bytes) -> str | None:
    """None for delimited text, libsvm, and all that has no mark."""
    top = top[:TELLING_BYTES].removeprefix(codecs.BOM_UTF8)
    return next((name for name, start, _ in _FORMATS if re.match(start, top)), None)


def refusal(source: str, format: str) -> DataError:
    """The error for a file in that format."""
    advice = next(advice for name, _, advice in _FORMATS if name == format)
    reader = "this model" if format in (JSON_LINES, FASTTEXT, "Parquet") else "paddle-lite"
    return DataError(f"{source} is in the {format} format, which {reader} does not read; {advice}")
