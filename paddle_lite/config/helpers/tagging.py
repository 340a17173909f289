"""Tagging each step of a sequence: a conditional random field, and the F1 of the chunks that it finds."""

from collections.abc import Sequence

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.attributes import ExtraAttr, ParamAttr, helper_layer, weight_attributes
from paddle_lite.config.helpers.evaluators import without_absent_weight
from paddle_lite.config.low_level.evaluators import Evaluator
from paddle_lite.config.low_level.parameters import Input

__all__ = ["chunk_evaluator", "crf_decoding_layer", "crf_layer"]


def crf_layer(
    input: LayerOutput,
    label: LayerOutput,
    size: int | None = None,
    weight: LayerOutput | None = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
    *,
    coeff: float = 1.0,
) -> LayerOutput:
    """The cost of a linear-chain conditional random field (CRF): −ln P(`label`) for each sequence.

    `input` holds a score x for each of `size` tags at each step, and `label` the true tags. The probability
    of the tags s₁ … sₙ is proportional to the exponential of

        a[s₁] + Σ xₜ[sₜ] + Σ W[sₜ₋₁, sₜ] + b[sₙ]

    The parameter is `[size + 2, size]`, with the rows a, b and then W. Name it with `param_attr`, to share it
    with `crf_decoding_layer`. `weight` is a layer of size 1 that scales each sequence's cost, and `coeff`
    scales the gradient alone. An empty sequence costs 0, and a nested one counts as one chain.

    The chain is computed on the CPU even with `--use_gpu`. The low-level type is `crf`.
    """
    sources = without_absent_weight([Input(input, **weight_attributes(param_attr)), label, weight])
    return helper_layer(name, "crf_layer", "crf", sources, size=size, coeff=coeff, layer_attr=layer_attr)


def crf_decoding_layer(
    input: LayerOutput,
    size: int | None = None,
    label: LayerOutput | None = None,
    param_attr: ParamAttr | None = None,
    name: str | None = None,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """The likeliest tags of each sequence under a CRF, as ids. It has no gradient.

    Give `param_attr` the name of `crf_layer`'s parameter. With a `label`, the output is 1 at each step whose
    tag is wrong and 0 at the others, so `sum_evaluator` logs the error rate. `chunk_evaluator` reads the tags
    in both cases. The low-level type is `crf_decoding`.
    """
    sources = [Input(input, **weight_attributes(param_attr)), *([] if label is None else [label])]
    return helper_layer(name, "crf_decoding_layer", "crf_decoding", sources, size=size, layer_attr=layer_attr)


def chunk_evaluator(
    input: LayerOutput,
    label: LayerOutput,
    chunk_scheme: str,
    num_chunk_types: int,
    name: str | None = None,
    excluded_chunk_types: Sequence[int] | None = None,
) -> None:
    """Logs the F1 of the chunks that `input`'s tags mark. A chunk is right if its start, end and type are.

    `input` is a `crf_decoding_layer` or a `maxid_layer`. Each type of chunk has a run of consecutive tags:

    | `chunk_scheme` | The tags of type t |
    |---|---|
    | `"plain"` | t |
    | `"IOB"` | 2t begins a chunk, and 2t + 1 lies inside one |
    | `"IOE"` | 2t lies inside a chunk, and 2t + 1 ends one |
    | `"IOBES"` | 4t begins, 4t + 1 lies inside, 4t + 2 ends, and 4t + 3 is a chunk by itself |

    The tag after those of the last type is outside every chunk, as is any higher one that is predicted. The
    types in `excluded_chunk_types` are not counted. It also logs `true_chunks`, `result_chunks` and
    `correct_chunks`. The low-level type is `chunk`.
    """
    Evaluator(
        current().name_or_next(name, "chunk_evaluator"),
        "chunk",
        [input, label],
        chunk_scheme=chunk_scheme,
        num_chunk_types=num_chunk_types,
        excluded_chunk_types=excluded_chunk_types,
    )
