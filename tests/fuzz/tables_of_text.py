"""Targets: delimited text, its encoders, and the declarations of columns that a checkpoint brings."""

import math
import re
from bisect import bisect_right
from dataclasses import replace

import numpy as np
from support.keys import cross, signed
from xxhash import xxh64_intdigest

from fuzz import references
from fuzz.inputs import Choices, saved
from fuzz.text_files import read_rows
from paddle_lite._kernels.columns import Cells
from paddle_lite._kernels.delimited import split
from paddle_lite.data.tabular.encoding import recipe_for
from paddle_lite.job import DataSource, Job, Layer
from paddle_lite.job.columns import MISSING, Columns, Feature
from paddle_lite.job.json import job_from_json, job_to_json

_WORD, _BUCKET = Feature("categorical", "s"), Feature("bucketed", "n", boundaries=(-1.0, 0.0, 30.0))
_FEATURES = (
    _WORD,
    _BUCKET,
    Feature("multi_valued", "s", separator="||"),
    Feature("ngrams", "s", longest=3),
    Feature("crossed", parts=(_WORD, _BUCKET)),
    Feature("bucketed", "n", per_doubling=2),
)
_LAYERS = {
    "label": Columns("label", ("y",), class_count=2),
    "weight": Columns("weight", ("w",)),
    "group": Columns("group", ("s",)),
    "numbers": Columns("numeric", ("n",), log=True),
    "keys": Columns("keys", features=_FEATURES, combine="mean"),
}
_OPTIONS = {"file_labels": None, "ids": ["s"], "missing": list(MISSING), "skip_rows": 0, "header": None}
_TABLE = b'y,w,n,s\n1,2,-3.5,"It\'s ""OK""\r\n!"\n0,,NA,a|| 7.0\n'


def _split_plainly(text, separator, quoting):
    """Each row's cells, or None if its quotes are wrong."""
    end = rb"(?=%s|[\r\n]|\Z)" % re.escape(separator)
    plain, opening = re.compile(rb"[^\r\n]*?" + end), re.compile(rb'(?:(?!%s)[ \t])*"' % re.escape(separator))
    quoted, line = re.compile(rb'((?:[^"]|"")*+)" *?' + end), re.compile(rb"([^\r\n]*)(\r\n|[\r\n]|\Z)")
    rows, at = [], 0
    while at < len(text):
        start, row = at, []
        while True:
            quote = opening.match(text, at) if quoting else None
            if not (cell := quoted.match(text, quote.end()) if quote else plain.match(text, at)):
                row, at = None, start
                break
            row.append(cell[1].replace(b'""', b'"') if quote else cell[0])
            if not text.startswith(separator, at := cell.end()):
                break
            at += len(separator)
        if row is None or len(row) > 1 or text[start:at].strip(b" \t"):
            rows.append(row)
        at = line.match(text, at).end()
    return rows


def cells(data):
    choices, text = Choices(data), data[2:]
    separator, quoting = choices.one_of([b",", b"\t", b"::", b" ", b", "]), choices.one_of([True, False])
    unquoted, bounds, firsts, counts, *_ = split(text, separator, quoting, True)
    rows = [
        [unquoted[begin:end] for begin, end in bounds[first : first + count]] if count > 0 else None
        for first, count in zip(firsts, counts, strict=True)
    ]
    assert rows == _split_plainly(text, separator, quoting)
    assert split(text, separator, quoting, False)[5] <= len(text)


def _key(column, text):
    return signed(xxh64_intdigest(text, xxh64_intdigest(column)))


def _keys_plainly(text, number):
    """Of all _FEATURES but the last. `number` is None for a missing value, and NaN for a fault."""

    def value_key(text):
        return _key(b"s", re.sub(rb"\A(-?\d+)\.0+\Z", rb"\1", text))

    bucket = _key(b"n", b"" if number is None else b"%d" % bisect_right(_BUCKET.boundaries, number))
    bucket = 0 if number is not None and math.isnan(number) else bucket
    parts = [value_key(part) for each in text.split(b"||") if (part := each.strip(b" \t"))]
    words = re.findall(rb"[a-z0-9\x80-\xff]+|[^\0- ]", text.lower())
    runs = [words[end - size : end] for end in range(len(words) + 1) for size in (1, 2, 3) if size <= end]
    ngrams = [_key(b"s", b" ".join(run)) for run in runs]
    return [value_key(text), bucket, *parts, *ngrams, cross(value_key(text), bucket)]


def columns(data):
    text, bounds, firsts, *_ = split(data, b",", False, True)
    found, places = Cells(text, bounds, firsts, MISSING), {"s": 0, "n": 0}
    numbers = found.numbers(np.array([0]), False, math.inf)[:, 0]
    keys, offsets = found.keys(recipe_for(_FEATURES[:-1], places))
    found.keys(recipe_for(_FEATURES[-1:], places))
    for row, (begin, end) in enumerate(bounds[firsts]):
        value = text[begin:end].strip(b" \t")
        value = b"" if value.decode("latin-1") in MISSING else value
        try:
            number = references.decimal(value) if value else None
            expected = math.inf if number is None else number
            assert math.isclose(numbers[row], expected, rel_tol=2**-23, abs_tol=2**-149)
        except ValueError:
            number = math.nan
        assert (found.faults[row] == 0) == (number is not None and math.isnan(number))
        assert keys[offsets[row] : offsets[row + 1]].tolist() == _keys_plainly(value, number)


def table_job(text, **options):
    layers = tuple(
        Layer(name, "data", each.class_count or 1, options={"columns": each.to_json()})
        for name, each in _LAYERS.items()
    )
    source = DataSource("table", (str(saved(text)),), options=_OPTIONS | options)
    return Job(layers, (), tuple(_LAYERS), (), 4, train_data=source)


def delimited(data):
    choices = Choices(data)
    job = table_job(
        data[5:],
        names=choices.one_of([["y", "w", "n", "s"], [], ["s", "other", "n", "w", "y"]]),
        separator=choices.one_of([None, ",", "::"]),
        header=choices.one_of([None, True, False]),
        quoting=choices.one_of([True, False]),
    )
    read_rows(job.train_data, job, scoring=choices.one_of([False, True]))


def declared_columns(data):
    choices, job = Choices(data[:12]), table_job(_TABLE, names=[], separator=None, quoting=True)
    encoded = job_to_json(job)
    while choices:
        choices.edit_json([layer["options"]["columns"] for layer in encoded["layers"]])
    read_rows(job.train_data, replace(job_from_json(encoded), train_data=None), scoring=True)


SEEDS = {
    cells: [b"\0\0" + _TABLE, b'\2\0a::"b::c" ::\n\n "d"\r'],
    columns: [b"It's a||b || 7.00\n-3.5e1\n NA \n2047\n\xc3\xa9t\xc3\xa9\n"],
    delimited: [
        bytes(5) + _TABLE,
        bytes(5) + b"Title\n\nclick;weight;price;site\nham;1;2;a\nspam;1;3;b\n",
        b"\0\0\0\0\1" + b"2\ta\n3\tb\n",
    ],
    declared_columns: [b""],
}
