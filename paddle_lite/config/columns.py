"""Declares the columns of a table. Each `*_column(s)` function gives a data layer.

    TrainData(CsvData(names=["click", "price", "site", "query"]))
    label = label_column("click")
    prices = numeric_columns(["price"], log=True)
    keys = key_columns(["site", bucketed("price"), ngrams("query", 2), crossed("site", bucketed("price"))])

The file's format is declared by `CsvData` or `ParquetData`.
"""

from dataclasses import replace
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.low_level.layers import Layer
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.job.columns import LONGEST_NGRAM, MOST_PER_DOUBLING, Columns, Feature

__all__ = [
    "bucketed",
    "categorical",
    "crossed",
    "group_column",
    "key_columns",
    "label_column",
    "multi_valued",
    "ngrams",
    "numeric_columns",
    "weight_column",
]


def label_column(column: str, classes: Any = 2, name: str = "label") -> LayerOutput:
    """A class, or with `classes=0` a real value in a layer of size 1.

    `classes` is a count, or the labels in class order. Given a count, 0/1 and -1/+1 are read as they come,
    and other labels are found by one scan, sorted, and saved with the model.
    """
    names: tuple[str, ...] = ()
    if isinstance(classes, list | tuple):
        names = tuple(str(each).strip() for each in classes)
        if len(set(names)) < max(len(names), 2) or not all(names):
            raise ConfigError(f"classes must list two or more different labels, not {classes!r}")
    count = len(names) or checks.whole("classes", classes, least=0)
    if count == 1:
        raise ConfigError("classes must be 2 or more, or 0 for a real-valued label")
    columns = Columns("label", _names(column), class_count=count, class_names=names)
    return _declare(name, columns, size=count or 1)


def weight_column(column: str, name: str = "weight") -> LayerOutput:
    """Each sample's weight, for the `weight` of a cost or an evaluator: 0 or more, and 1 where missing."""
    return _declare(name, Columns("weight", _names(column), fill=1.0), size=1)


def group_column(column: str, name: str = "group") -> LayerOutput:
    """One key for each sample, such as its user or query, for evaluators that work by group."""
    return _declare(name, Columns("group", _names(column)), keyed=True, fields=1)


def numeric_columns(columns: Any, log: bool = False, fill: float = 0.0, name: str = "numbers") -> LayerOutput:
    """A dense vector. `log` gives sign(x)·ln(1 + |x|). A missing value is read as `fill`."""
    names = _names(*checks.as_list(columns))
    declared = Columns("numeric", names, log=checks.boolean("log", log), fill=checks.number("fill", fill))
    return _declare(name, declared, size=len(names))


def key_columns(features: Any, fields: bool = False, combine: str = "sum", name: str = "keys") -> LayerOutput:
    """The keys of many features in one layer, whose weights are keyed tables. A string is a categorical.

    The keys are a bag, which `fc_layer` sums; `combine` "mean" and "sqrt" divide by their count or its root.
    With `fields=True` each feature gives exactly one key, in order, as `embedding_layer` needs.
    """
    listed = tuple(map(_feature, checks.as_list(features)))
    if not listed:
        raise ConfigError("key_columns needs at least one feature")
    if checks.boolean("fields", fields):
        _require_one_key(listed, "a field")
        if combine != "sum":
            raise ConfigError("fields are not combined; leave out either fields or combine")
    how: Any = checks.one_of("combine", combine, ("sum", "mean", "sqrt"))
    declared = Columns("keys", features=listed, combine=how)
    return _declare(name, declared, keyed=True, fields=len(listed) if fields else 0)


def categorical(column: str) -> Feature:
    """One key for the value's text. A missing value has a key of its own."""
    return Feature("categorical", _names(column)[0])


def bucketed(column: str, boundaries: Any = None, per_doubling: int | None = None) -> Feature:
    """One key for the number's bucket. A missing value has a key of its own.

    The bucket is the count of `boundaries` that are at most x, or without them
    sign(x)·floor(`per_doubling`·log2(1 + |x|)). `per_doubling` is 2 by default.
    """
    (name,) = _names(column)
    if boundaries is None:
        steps = checks.whole("per_doubling", 2 if per_doubling is None else per_doubling)
        if steps > MOST_PER_DOUBLING:
            raise ConfigError(f"per_doubling must be at most {MOST_PER_DOUBLING}, not {steps}")
        return Feature("bucketed", name, per_doubling=steps)
    if per_doubling is not None:
        raise ConfigError("bucketed takes boundaries or per_doubling, not both")
    edges = [checks.number("a boundary", each) for each in boundaries]
    if not edges or edges != sorted(set(edges)):
        raise ConfigError(f"boundaries must be ascending numbers, not {boundaries!r}")
    return Feature("bucketed", name, boundaries=tuple(edges))


def multi_valued(column: str, separator: str = "|") -> Feature:
    """A key for each part of a value such as `Crime|Drama`."""
    (name,) = _names(column)
    return Feature("multi_valued", name, separator=checks.text("separator", separator))


def ngrams(column: str, longest: int = 1) -> Feature:
    """A key for each run of 1 to `longest` words of a text."""
    (name,) = _names(column)
    if checks.whole("longest", longest) > LONGEST_NGRAM:
        raise ConfigError(f"longest must be at most {LONGEST_NGRAM}, not {longest}")
    return Feature("ngrams", name, longest=int(longest))


def crossed(*features: str | Feature) -> Feature:
    """One key for the combination of categorical or bucketed features. A string is a categorical."""
    parts = tuple(part for each in map(_feature, features) for part in each.parts or (each,))
    if len(parts) < 2:
        raise ConfigError("crossed needs two or more features, as in crossed('site', 'hour')")
    _require_one_key(parts, "part of a cross")
    return Feature("crossed", parts=parts)


def _names(*columns: Any) -> tuple[str, ...]:
    return tuple(checks.text("a column's name", column) for column in columns)


def _feature(value: Any) -> Feature:
    if isinstance(value, str):
        return categorical(value)
    return checks.instance("a feature", value, Feature, "categorical('site')")


def _require_one_key(features: tuple[Feature, ...], use: str) -> None:
    for feature in features:
        if not feature.gives_one_key:
            raise ConfigError(
                f"{feature.kind}({feature.column!r}) gives any number of keys, so it cannot be {use}; "
                "put it in a key_columns of its own"
            )


def _declare(name: str, columns: Columns, **shape: Any) -> LayerOutput:
    output = Layer(name, "data", **shape)
    layers = current().layers
    layers[name] = replace(layers[name], options=layers[name].options | {"columns": columns.to_json()})
    return output
