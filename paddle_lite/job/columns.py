"""How the columns of a table become a data layer's values. docs/formats.md defines the keys.

Each declaration is kept, as JSON, in the options of the data layer that it fills, so a saved Job reads raw
files with no config.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal

from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.records import record

MISSING = ("?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "\\N")  # besides the empty value
LONGEST_NGRAM, MOST_PER_DOUBLING = 8, 1000


@record
class Feature:
    """One source of keys."""

    kind: Literal["categorical", "bucketed", "multi_valued", "ngrams", "crossed", "char_ngrams"]
    column: str = ""  # a cross has none
    boundaries: tuple[float, ...] = ()  # bucketed; with none, the buckets are logarithmic
    per_doubling: int = 0  # bucketed
    separator: str = ""  # multi_valued
    longest: int = 0  # ngrams and char_ngrams
    parts: tuple["Feature", ...] = ()  # crossed
    space: str = ""  # the key space that it hashes into, if the config names one
    shortest: int = 0  # char_ngrams

    def __post_init__(self) -> None:
        """The kernel sizes its arrays by these, and a checkpoint may hold any."""
        settings = [self.boundaries, self.per_doubling, self.separator, self.longest, self.parts]
        has_its_own = {
            "categorical": True,
            "bucketed": self.boundaries or 0 < self.per_doubling <= MOST_PER_DOUBLING,
            "multi_valued": self.separator,
            "ngrams": 0 < self.longest <= LONGEST_NGRAM,
            "char_ngrams": 0 < self.shortest <= self.longest <= LONGEST_NGRAM,
            "crossed": self.parts and all(part.gives_one_key and not part.parts for part in self.parts),
        }[self.kind]
        if not has_its_own or sum(map(bool, settings)) != (self.kind != "categorical"):
            raise ConfigError(f"{self!r:.200} is not a valid feature")

    @property
    def gives_one_key(self) -> bool:
        return self.kind != "multi_valued" and not self.reads_words

    @property
    def reads_words(self) -> bool:
        return self.kind in ("ngrams", "char_ngrams")

    @property
    def key_space(self) -> str:
        """The name that seeds its hash. Equal values have equal keys only within one key space."""
        return self.space or self.column

    @property
    def title(self) -> str:
        return " x ".join(part.column for part in self.parts) or self.column


@record
class Columns:
    """What one data layer reads."""

    role: Literal["label", "weight", "group", "numeric", "keys"]
    names: tuple[str, ...] = ()  # the columns, for every role but "keys"
    class_count: int = 0  # label; 0 for a real value
    class_names: tuple[str, ...] = ()  # label; with none, the data decides
    log: bool = False  # numeric
    fill: float = 0.0  # numeric: what a missing value becomes
    features: tuple[Feature, ...] = ()  # keys
    # keys: each of a sample's n has the weight 1, 1/n or 1/√n. With "fields", each of a feature's n has 1/n.
    combine: Literal["sum", "mean", "sqrt", "fields"] = "sum"
    steps: int = 0  # keys: they form a sequence, of which this many at the end are kept
    separator: str = ""  # label: a row has any number of classes, with this between them

    def __post_init__(self) -> None:
        columns, others = (self.features, self.names) if self.role == "keys" else (self.names, self.features)
        has_classes = self.class_count or self.class_names
        if (
            not columns
            or others
            or min(self.class_count, self.steps) < 0
            or (has_classes and self.role != "label")
        ):
            raise ConfigError(f"{self!r:.200} is not a valid declaration of columns")

    @property
    def only_for_training(self) -> bool:
        return self.role in ("label", "weight", "group")

    @property
    def may_be_binary(self) -> bool:
        return self.class_count == 2 and not (self.class_names or self.separator)

    def labels_in(self, cell: str) -> list[str]:
        """The labels that a cell of this column holds."""
        return list(filter(None, map(str.strip, cell.split(self.separator)))) if self.separator else [cell]

    @property
    def simple_features(self) -> list[Feature]:
        """The features, with each cross replaced by its parts."""
        return [part for feature in self.features for part in feature.parts or (feature,)]

    @property
    def column_names(self) -> list[str]:
        return [*self.names, *(feature.column for feature in self.simple_features)]

    def to_json(self) -> dict[str, Any]:
        encoded: dict[str, Any] = _with_lists(asdict(self))
        return encoded


def columns_of(job: Job) -> dict[str, Columns]:
    """By data layer, for the job's inputs that read columns."""
    declared = {layer.name: layer.options.get("columns") for layer in job.layers}
    return {name: from_json(encoded) for name in job.inputs if (encoded := declared[name])}


def class_label(declared: Mapping[str, Columns]) -> str | None:
    """The label whose classes the model remembers. Any other that has classes holds 0 and 1."""
    labels = [name for name, columns in declared.items() if columns.class_count]
    return min(labels, key=lambda name: declared[name].may_be_binary, default=None)


def word_feature(job: Job, table: str) -> Feature:
    """A feature that gives the table its words. All such must hash them into one key space."""
    declared, sources = columns_of(job), (each for layer in job.layers for each in layer.inputs)
    fed = (declared[each.layer] for each in sources if each.parameter == table and each.layer in declared)
    features = [
        x for columns in fed for x in columns.features if x.kind in ("ngrams", "categorical", "multi_valued")
    ]
    if len({(each.key_space, each.reads_words) for each in features}) != 1:
        raise ConfigError(
            f"word vectors need a table whose words come from one column or key space, but {table!r} has "
            f"{', '.join(repr(each.column) for each in features) or 'no such column'}"
        )
    return features[0]


def from_json(encoded: dict[str, Any]) -> Columns:
    """The reverse of `Columns.to_json`."""
    return Columns(**_with_tuples(encoded))


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items() if item}
    return [_with_lists(item) for item in value] if isinstance(value, tuple) else value


def _with_tuples(encoded: dict[str, Any]) -> dict[str, Any]:
    def item(value: Any) -> Any:
        return Feature(**_with_tuples(value)) if isinstance(value, dict) else value

    return {key: tuple(map(item, each)) if isinstance(each, list) else each for key, each in encoded.items()}
