"""What a config has declared so far. The functions of both dialects write to the current draft."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import DataSource, Evaluator, Init, Job, Layer
from paddle_lite.nn.geometry import ImageShape
from paddle_lite.records import mutable_record, record


@dataclass(eq=False)
class LayerOutput:
    """What each layer function returns, to pass to other layers. A layer's name does as well.

    It has the layer's `name` and `size`. `keyed` says that it holds any 64-bit keys, and then its size is 0.
    `fields` is the number of keys in each row, if that is fixed. While the config runs, it also has v1's
    `layer_type` and `num_filters`.

    `+`, `-` and `*` combine a layer with a number, or element by element with a layer of its size or of
    size 1. The low-level types are `plus`, `minus` and `times`.
    """

    name: str
    size: int
    keyed: bool = False  # it holds any 64-bit keys, and has size 0
    fields: int = 0  # it holds exactly this many keys a row, each with a meaning of its own

    __array_ufunc__ = None  # makes a NumPy number before an operator call the layer's method

    @property
    def layer_type(self) -> str:
        """The layer's low-level type."""
        return current().layer(self).type

    @property
    def num_filters(self) -> int | None:
        """The number of channels, if the layer is an image."""
        image = current().images.get(self.name)
        return None if image is None else image[0]

    def __add__(self, other: object) -> "LayerOutput":
        return _arithmetic("plus", self, other)

    def __sub__(self, other: object) -> "LayerOutput":
        return _arithmetic("minus", self, other)

    def __rsub__(self, other: object) -> "LayerOutput":
        return _arithmetic("minus", other, self)

    def __mul__(self, other: object) -> "LayerOutput":
        return _arithmetic("times", self, other)

    def __neg__(self) -> "LayerOutput":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__


def _arithmetic(type: str, left: object, right: object) -> LayerOutput:
    from paddle_lite.config.helpers.interactions import arithmetic  # It imports this module.

    return arithmetic(type, left, right)


@record
class LearningMethod:
    """An optimizer object: a rule's name and its own keys of `Settings`."""

    settings: dict[str, Any]
    momentum: float | None = None


@record
class DeclaredParameter:
    """Its optimizer waits for the end of the config, because settings may come after layers."""

    rows: int
    width: int
    init: Init
    attributes: dict[str, Any]
    place: str


# Given the config's settings so far, returns the findings of the model that the job goes on with.
Recall: TypeAlias = Callable[[Mapping[str, Any]], Mapping[str, Any]]


@mutable_record
class Draft:
    """All that the running config has declared, from which `build_job` makes the Job."""

    arguments: Mapping[str, str]
    given_data: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by "train" and "test", from flags
    recall: Recall = lambda settings: {}
    findings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for the log
    arguments_read: set[str] = field(default_factory=set)
    files: list[Path] = field(default_factory=list)
    running: list[Path] = field(default_factory=list)  # the config, then the Imports in progress
    namespace: dict[str, Any] = field(default_factory=dict)

    settings: dict[str, Any] = field(default_factory=dict)
    # From default_*(), for the parameters declared next.
    defaults: dict[str, Any] = field(default_factory=dict)
    unused_defaults: set[str] = field(default_factory=set)
    # From settings(), for every parameter that has no other value.
    model_defaults: dict[str, Any] = field(default_factory=dict)

    layers: dict[str, Layer] = field(default_factory=dict)
    images: dict[str, ImageShape] = field(default_factory=dict)  # by layer, where it is known
    parameters: dict[str, DeclaredParameter] = field(default_factory=dict)
    evaluators: dict[str, Evaluator] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    slot_order_roots: list[str] = field(default_factory=list)  # what outputs() was given
    sources: dict[str, DataSource] = field(default_factory=dict)  # by "train" and "test"

    places: dict[str, str] = field(default_factory=dict)  # `file:line` of a setting or a call, by its name
    unnamed: Counter[str] = field(default_factory=Counter)
    ignored: list[str] = field(default_factory=list)
    finishers: list[Callable[[Job], Job]] = field(default_factory=list)  # add what needs the whole Job

    def layer(self, reference: object) -> Layer:
        name = reference.name if isinstance(reference, LayerOutput) else reference
        if not isinstance(name, str):
            raise ConfigError(f"expected a layer or a layer's name, not {reference!r}")
        if name not in self.layers:
            advice = did_you_mean(name, self.layers) or "; declare a layer before it is used"
            raise ConfigError(f"there is no layer {name!r}{advice}")
        return self.layers[name]

    def answer(self, question: list[Any], find: Callable[[], Any]) -> Any:
        """What the data told the saved model, or else what `find` gives now. Both are JSON values."""
        if (key := json.dumps(question, ensure_ascii=False)) not in self.findings:
            saved = self.recall(self.settings)
            self.findings[key] = saved[key] if key in saved else json.loads(json.dumps(find()))
        return self.findings[key]

    def name_or_next(self, name: str | None, prefix: str) -> str:
        if name is not None:
            return name
        self.unnamed[prefix] += 1
        return f"__{prefix}_{self.unnamed[prefix] - 1}__"


_CURRENT: ContextVar[Draft] = ContextVar("draft")


def current() -> Draft:
    """The draft of the config that is running. Outside a config, this is an error."""
    try:
        return _CURRENT.get()
    except LookupError:
        raise ConfigError("this function belongs in a config; run the file with --config") from None


@contextmanager
def drafting(draft: Draft) -> Iterator[None]:
    """Makes this the current draft while a config runs."""
    token = _CURRENT.set(draft)
    try:
        yield
    finally:
        _CURRENT.reset(token)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Starts the message of any ConfigError with its place or subject."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}").with_traceback(error.__traceback__) from None
