"""Declaring evaluators."""

import itertools
from typing import Any

from paddle_lite import job
from paddle_lite.compat import unsupported
from paddle_lite.config.draft import blaming, current
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.chunks import SCHEMES
from paddle_lite.nn.metrics import EVALUATOR_TYPES

__all__ = ["Evaluator"]


def Evaluator(
    name: str,
    type: str,
    inputs: Any,
    classification_threshold: float | None = None,
    positive_label: int | None = None,
    top_k: int | None = None,
    chunk_scheme: str | None = None,
    num_chunk_types: int | None = None,
    excluded_chunk_types: Any = None,
) -> None:
    """Declares a figure to log beside the cost. It is the low-level form of the `*_evaluator` helpers.

    | `type` | Helper | `inputs` |
    |---|---|---|
    | `classification_error` | `classification_error_evaluator` | prediction, label |
    | `last-column-auc` | `auc_evaluator` | prediction, label |
    | `group_auc`, `ndcg` | `group_auc_evaluator`, `ndcg_evaluator` | prediction, label, group |
    | `log_loss`, `calibration`, `rmse`, `f1` | `log_loss_evaluator` and so on | prediction, label |
    | `precision_recall` | `precision_recall_evaluator` | prediction, label |
    | `chunk` | `chunk_evaluator` | tags, label |
    | `sum`, `last-column-sum` | `sum_evaluator`, `column_sum_evaluator` | any layer |

    One more input, of size 1, weights the rows. `classification_error` reads `top_k`, `precision_recall`
    reads `positive_label`, and they and `f1` read `classification_threshold`. `ndcg` reads `top_k` too, and
    `chunk` the last three keywords.

    A repeated name gets the suffix `_1`, `_2` and so on. If two evaluators would log the same key, each is
    logged as `<name>.<key>`. A figure whose denominator is 0 is logged as `nan`.
    """
    draft = current()
    name = checks.text("an evaluator's name", name)
    with blaming(f"evaluator {name!r}"):
        known = [key for key, metric in EVALUATOR_TYPES.items() if metric.in_configs]
        if type in unsupported.EVALUATOR_TYPES and type not in known:
            raise ConfigError(unsupported.refusal(f"the evaluator type {type!r}"))
        metric = EVALUATOR_TYPES[checks.one_of("evaluator type", type, known)]
        required, readable = 1 + metric.references, metric.options
        layers = [draft.layer(each) for each in checks.as_list(inputs)]
        checks.input_count(len(layers), required, required + 1)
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
        if chunk_scheme is not None:
            options["chunk_scheme"] = checks.one_of("chunk_scheme", chunk_scheme, SCHEMES)
        if num_chunk_types is not None:
            options["num_chunk_types"] = checks.whole("num_chunk_types", num_chunk_types)
        if excluded_chunk_types is not None:
            excluded = checks.as_list(excluded_chunk_types)
            options["excluded_chunk_types"] = [
                checks.whole("a chunk type", each, least=0) for each in excluded
            ]
    draft.ignored += [f"{key} of {name}" for key in options if key not in readable]
    names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(1)))
    name = next(each for each in names if each not in draft.evaluators)
    read = {key: value for key, value in options.items() if key in readable}
    draft.evaluators[name] = job.Evaluator(name, type, tuple(layer.name for layer in layers), read)
