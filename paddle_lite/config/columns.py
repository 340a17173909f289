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
    "char_ngrams",
    "crossed",
    "group_column",
    "key_columns",
    "label_column",
    "multi_valued",
    "ngrams",
    "numeric_columns",
    "sequence_column",
    "weight_column",
]


def label_column(
    column: str, classes: Any = 2, name: str = "label", separator: str | None = None
) -> LayerOutput:
    """The label of each row: a class, or with `classes=0` a real value in a layer of size 1.

    | `classes` | Labels in the training data | Meaning |
    |---|---|---|
    | 2 | 0 and 1, -1 and +1, or false and true | 1 is the positive class. Files may use different pairs |
    | a count | other numbers, or names | One scan finds them. There must be two or more |
    | a list, such as `["ham", "spam"]` | those | The list is the order, and there is no scan |
    | 0 | any numbers | The label is a real-valued target |

    Labels that a scan finds are sorted, as numbers or else ignoring letter case, and saved with the model. Of
    two classes, the second is the positive one. A pipe cannot be scanned: list the classes, or use 0 to
    `classes` - 1.

    Labels keep their text, so `007`, `1.1` and `1.10` are three classes. Spellings of one number, or names
    that differ only in letter case or a final full stop, merge only if the classes would otherwise be too
    many. A label that matches no class exactly belongs to the one class that it is another spelling of, so
    `>50K.` is the class `>50K`. Any other label, or a missing one, is a bad line.

    With `--init_model_path`, the saved classes keep their places, and new labels follow them while the model
    has room. So give `classes` some to spare if you expect more. `--resume` adds none.

    With a `separator`, a row has any number of classes, as in `joy,love`, or none. The layer is then a sparse
    vector, for `multi_binary_label_cross_entropy`. `found_labels` can find the count and the separator.

    A model may have several labels, such as click and purchase, each with a `name`. Only the first can have
    classes other than 0 and 1. Scoring does not read labels, so its files may lack them.
    """
    names: tuple[str, ...] = ()
    if isinstance(classes, list | tuple):
        names = tuple(str(each).strip() for each in classes)
        if len(set(names)) < max(len(names), 2) or not all(names):
            raise ConfigError(f"classes must list two or more different labels, not {classes!r}")
    count = len(names) or checks.whole("classes", classes, least=0)
    if count == 1:
        raise ConfigError("classes must be 2 or more, or 0 for a real-valued label")
    if separator is not None and not count:
        raise ConfigError("a separator needs classes, but classes=0 is a real-valued label")
    between = "" if separator is None else checks.text("separator", separator)
    columns = Columns("label", _names(column), class_count=count, class_names=names, separator=between)
    return _declare(name, columns, size=count or 1)


def weight_column(column: str, name: str = "weight") -> LayerOutput:
    """Each row's weight, to pass as the `weight` of a cost or an evaluator.

    A weight is 0 or more, and a missing one is 1. Scoring does not read the column, unless the prediction is
    computed from it.
    """
    return _declare(name, Columns("weight", _names(column), fill=1.0), size=1)


def group_column(column: str, name: str = "group") -> LayerOutput:
    """One key for each row, such as its user or query, to pass to `group_auc_evaluator`.

    The rows with a missing value form one group. Scoring does not read the column, unless the prediction is
    computed from it.
    """
    return _declare(name, Columns("group", _names(column)), keyed=True, fields=1)


def numeric_columns(columns: Any, log: bool = False, fill: float = 0.0, name: str = "numbers") -> LayerOutput:
    """A dense vector with one value from each of `columns`, which is a name or a list of names.

    - `log` replaces x by sign(x)·ln(1 + |x|), which suits counts and prices.
    - `fill` is what a missing value is read as.
    """
    names = _names(*checks.as_list(columns))
    declared = Columns("numeric", names, log=checks.boolean("log", log), fill=checks.number("fill", fill))
    return _declare(name, declared, size=len(names))


def key_columns(features: Any, fields: bool = False, combine: str = "sum", name: str = "keys") -> LayerOutput:
    """Turns columns into 64-bit keys, with no vocabulary step. The weights that they feed are keyed tables.

        keys = key_columns(["site", bucketed("price"), ngrams("query", 2), crossed("site", "device")])

    - `features` lists `categorical`, `bucketed`, `multi_valued`, `ngrams`, `char_ngrams` and `crossed`
      features. A plain string is a categorical one.
    - A row's keys form a bag, whose table rows `fc_layer` sums. `combine="mean"` divides that sum by the
      number of keys, and `combine="sqrt"` by its root.
    - With `fields=True`, `embedding_layer` lays a vector for each feature side by side. One with several
      keys gives their mean, and one with none has the key of the empty text. Fields take no `combine`.

    Put all the features that share a table in one call: one large lookup is faster than many small ones.
    """
    listed = tuple(map(_feature, checks.as_list(features)))
    if not listed:
        raise ConfigError("key_columns needs at least one feature")
    how: Any = checks.one_of("combine", combine, ("sum", "mean", "sqrt"))
    if checks.boolean("fields", fields):
        if combine != "sum":
            raise ConfigError("fields are not combined; leave out either fields or combine")
        how = "sum" if all(each.gives_one_key for each in listed) else "fields"
    declared = Columns("keys", features=listed, combine=how)
    return _declare(name, declared, keyed=True, fields=len(listed) if fields else 0)


def sequence_column(
    column: str, separator: str = "|", longest: int = 50, space: str | None = None, name: str = "sequence"
) -> LayerOutput:
    """Reads a list such as `i3|i7|i2` as a sequence of keys, oldest first. Only the last `longest` are kept.

    Pass it to `attention_layer`. Or `embedding_layer` gives a sequence of vectors, for pooling or a recurrent
    layer. The keys, and `space`, are those of `multi_valued`.
    """
    features, steps = (multi_valued(column, separator, space),), checks.whole("longest", longest)
    return _declare(name, Columns("keys", features=features, steps=steps), keyed=True)


def categorical(column: str, space: str | None = None) -> Feature:
    """A feature for `key_columns` with one key for each distinct value of the column.

    The key is a hash of the value's text and the column's name, so equal values in two columns have different
    keys. Letter case counts, and `7` and `07` differ, but `7.0` is `7`. A missing value has the key of the
    empty text.

    `space` names a key space to hash into in place of the column's own. Columns of one key space have equal
    keys for equal values, so `categorical("skipped", space="item")` finds the rows of the column `item`.
    """
    return Feature("categorical", _names(column)[0], space=_space(space))


def bucketed(
    column: str, boundaries: Any = None, per_doubling: int | None = None, space: str | None = None
) -> Feature:
    """A feature for `key_columns` with one key for the range that a number lies in.

    - With ascending `boundaries`, such as `[18, 30, 65]`, the bucket is how many of them are at most x.
    - Otherwise the bucket is sign(x)·⌊`per_doubling`·log2(1 + |x|)⌋. `per_doubling` is 2 by default, and at
      most 1,000.

    The text that is hashed is the bucket in decimal, such as `-3`. A missing value has the key of the empty
    text. `space` is as for `categorical`.
    """
    (name,) = _names(column)
    if boundaries is None:
        steps = checks.whole("per_doubling", 2 if per_doubling is None else per_doubling)
        if steps > MOST_PER_DOUBLING:
            raise ConfigError(f"per_doubling must be at most {MOST_PER_DOUBLING}, not {steps}")
        return Feature("bucketed", name, per_doubling=steps, space=_space(space))
    if per_doubling is not None:
        raise ConfigError("bucketed takes boundaries or per_doubling, not both")
    edges = [checks.number("a boundary", each) for each in boundaries]
    if not edges or edges != sorted(set(edges)):
        raise ConfigError(f"boundaries must be ascending numbers, not {boundaries!r}")
    return Feature("bucketed", name, boundaries=tuple(edges), space=_space(space))


def multi_valued(column: str, separator: str = "|", space: str | None = None) -> Feature:
    """A feature for `key_columns` with a key for each part of a value such as `Crime|Drama`.

    Spaces around a part are dropped. Empty parts and missing values give no key. Since the number of keys
    varies, this cannot be part of a cross.

    `space` is as for `categorical`, so `multi_valued("history", space="item")` gives the keys of items.
    """
    (name,) = _names(column)
    return Feature("multi_valued", name, separator=checks.text("separator", separator), space=_space(space))


def ngrams(column: str, longest: int = 1, space: str | None = None) -> Feature:
    """A feature for `key_columns` with a key for each run of 1 to `longest` words. `longest` is at most 8.

    Text is put in Unicode's form NFKC, and its case is folded. A word is then a run of letters, marks and
    digits, or one punctuation mark or symbol. In scripts written without spaces, such as Chinese, Japanese
    and Thai, each character is a word. Any kind of space separates words, and invisible characters such as
    the soft hyphen are dropped.

    So `It's OK, 很好!` has the words `it`, `'`, `s`, `ok`, `,`, `很`, `好` and `!`.

    The text that is hashed is the run's words, joined by single spaces. A missing value gives no key. Since
    the number of keys varies, this cannot be part of a cross. `space` is as for `categorical`.
    """
    (name,) = _names(column)
    if checks.whole("longest", longest) > LONGEST_NGRAM:
        raise ConfigError(f"longest must be at most {LONGEST_NGRAM}, not {longest}")
    return Feature("ngrams", name, longest=int(longest), space=_space(space))


def char_ngrams(column: str, shortest: int = 3, longest: int = 5, space: str | None = None) -> Feature:
    """A feature for `key_columns` with a key for each run of `shortest` to `longest` characters in a word.

    They let a model recognise other forms and misspellings of the words that it knows. The words are those of
    `ngrams`, each between `<` and `>`, so the runs of 3 in `Cats` are `<ca`, `cat`, `ats` and `ts>`. Their
    keys differ from those of words. `longest` is at most 8, and `space` is as for `categorical`.
    """
    if not checks.whole("shortest", shortest) <= checks.whole("longest", longest) <= LONGEST_NGRAM:
        raise ConfigError(f"longest must be from shortest to {LONGEST_NGRAM}, not {longest}")
    (name,) = _names(column)
    return Feature("char_ngrams", name, shortest=int(shortest), longest=int(longest), space=_space(space))


def crossed(*features: str | Feature) -> Feature:
    """A feature for `key_columns` with one key for each combination of two or more features.

    It lets a linear model learn, say, how one site does on one device. The parts are `categorical` or
    `bucketed` features, and a plain string is a categorical one. The key is a hash of the parts' keys, in
    order.
    """
    parts = tuple(part for each in map(_feature, features) for part in each.parts or (each,))
    if len(parts) < 2:
        raise ConfigError("crossed needs two or more features, as in crossed('site', 'hour')")
    if many := next((part for part in parts if not part.gives_one_key), None):
        raise ConfigError(
            f"{many.kind}({many.column!r}) gives any number of keys, so it cannot be part of a cross"
        )
    return Feature("crossed", parts=parts)


def _names(*columns: Any) -> tuple[str, ...]:
    return tuple(checks.text("a column's name", column) for column in columns)


def _space(space: Any) -> str:
    return "" if space is None else checks.text("space", space)


def _feature(value: Any) -> Feature:
    if isinstance(value, str):
        return categorical(value)
    return checks.instance("a feature", value, Feature, "categorical('site')")


def _declare(name: str, columns: Columns, **shape: Any) -> LayerOutput:
    output = Layer(name, "data", **shape)
    layers = current().layers
    layers[name] = replace(layers[name], options=layers[name].options | {"columns": columns.to_json()})
    return output
