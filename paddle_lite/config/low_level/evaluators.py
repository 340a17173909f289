"""Declaring evaluators."""

import itertools
from typing import Any

from paddle_lite import job
from paddle_lite.compat import unsupported
from paddle_lite.config.draft import blaming, current
from paddle_lite.config.low_level.layer_types.registry import check_input_count
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["Evaluator"]

# Each type's inputs before the optional weight, and the options that it reads.
_TYPES = {
    "classification_error": (2, ("top_k", "threshold")),
    "last-column-auc": (2, ()),
    "group_auc": (3, ()),
    "log_loss": (2, ()),
    "calibration": (2, ()),
    "rmse": (2, ()),
    "precision_recall": (2, ("positive_label", "threshold")),
    "sum": (1, ()),
    "last-column-sum": (1, ()),
}


def Evaluator(
    name: str,
    type: str,
    inputs: Any,
    classification_threshold: float | None = None,
    positive_label: int | None = None,
    top_k: int | None = None,
) -> None:
    """A repeated name gets _1, _2 and so on, so that the log can tell the values apart."""
    draft = current()
    name = checks.text("an evaluator's name", name)
    with blaming(f"evaluator {name!r}"):
        if type in unsupported.EVALUATOR_TYPES:
            raise ConfigError(unsupported.refusal(f"the evaluator type {type!r}"))
        required, readable = _TYPES[checks.one_of("evaluator type", type, _TYPES)]
        layers = [draft.layer(each) for each in checks.as_list(inputs)]
        check_input_count(len(layers), required, required + 1)
        if len(layers) > required and layers[-1].size != 1:
            raise ConfigError(f"its weight {layers[-1].name!r} must have size 1, not {layers[-1].size}")
        options: dict[str, Any] = {}
        if classification_threshold is not None:
            options["threshold"] = checks.number("the threshold", classification_threshold)
        if top_k is not None:
            options["top_k"] = checks.whole("top_k", top_k)
        if positive_label is not None:
            options["positive_label"] = checks.whole("positive_label", positive_label, least=-1)
            if positive_label >= max(layers[0].size, 2):
                raise ConfigError(f"positive_label {positive_label} is not a class of {layers[0].name!r}")
    draft.ignored += [f"{key} of {name}" for key in options if key not in readable]
    names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(1)))
    name = next(each for each in names if each not in draft.evaluators)
    read = {key: value for key, value in options.items() if key in readable}
    draft.evaluators[name] = job.Evaluator(name, type, tuple(layer.name for layer in layers), read)
