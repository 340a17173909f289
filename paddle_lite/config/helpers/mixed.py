"""`mixed_layer` and its projections."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.activations import BaseActivation
from paddle_lite.config.helpers.attributes import (
    BiasAttr,
    ExtraAttr,
    ParamAttr,
    helper_layer,
    weight_attributes,
)
from paddle_lite.config.low_level import projections
from paddle_lite.config.low_level.projections import Projection
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = [
    "context_projection",
    "dotmul_projection",
    "full_matrix_projection",
    "identity_projection",
    "mixed_layer",
    "scaling_projection",
    "table_projection",
    "trans_full_matrix_projection",
]


class _OpenMixedLayer(LayerOutput):
    """Collects projections with `+=`, and declares the layer at the end of its `with` block."""

    def __init__(self, name: str, size: int, declare: Callable[[Any], LayerOutput]) -> None:
        super().__init__(name, size)
        self._declare = declare
        self._projections: list[Projection] = []

    def __iadd__(self, projection: Projection) -> Self:  # type: ignore[misc, override]
        if self.name in current().layers:
            raise ConfigError(f"layer {self.name!r} is finished; add projections inside its `with` block")
        self._projections.append(projection)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is None:
            self.size = self._declare(self._projections).size


def mixed_layer(
    size: int = 0,
    input: Any = None,
    name: str | None = None,
    act: BaseActivation | None = None,
    bias_attr: BiasAttr = False,
    layer_attr: ExtraAttr | None = None,
) -> LayerOutput:
    """Adds up projections of other layers. It has no bias or activation by default.

    Give the projections as `input`, or add them in a `with` block:

        with mixed_layer(size=64) as total:
            total += full_matrix_projection(features)
            total += identity_projection(hidden)

    `size` may be left out if a projection has one. The low-level type is `mixed`.
    """
    name = current().name_or_next(name, "mixed")
    declare = partial(
        helper_layer, name, "mixed", "mixed", size=size, act=act, bias_attr=bias_attr, layer_attr=layer_attr
    )
    return _OpenMixedLayer(name, size, declare) if input is None else declare(input)


def full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """x·W, with a weight of `[input size, size]`. A `size` of 0 takes that of the `mixed_layer`."""
    return projections.FullMatrixProjection(input, size, **weight_attributes(param_attr))


def trans_full_matrix_projection(
    input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None
) -> Projection:
    """x·Wᵀ, with a weight of `[size, input size]`. It lets a decoder share an encoder's weight.

    The input must be dense. A `size` of 0 takes that of the `mixed_layer`.
    """
    return projections.TransposedFullMatrixProjection(input, size, **weight_attributes(param_attr))


def table_projection(input: LayerOutput, size: int = 0, param_attr: ParamAttr | None = None) -> Projection:
    """The row of a weight of `[input size, size]` that an id names, and zeros for the id -1.

    A bag of ids or keys gives the sum of its rows. A `size` of 0 takes that of the `mixed_layer`.
    """
    return projections.TableProjection(input, size, **weight_attributes(param_attr))


def identity_projection(input: LayerOutput, offset: int | None = None, size: int | None = None) -> Projection:
    """The input itself, with no weight. With `offset`, it is the `size` columns from that one on."""
    if offset is None:
        return projections.IdentityProjection(input, **checks.given(size=size))
    return projections.IdentityOffsetProjection(input, offset, size=size)


def context_projection(
    input: LayerOutput, context_len: int, context_start: int | None = None, padding_attr: BiasAttr = None
) -> Projection:
    """Sets each step's neighbours in a sequence side by side, as the input of a convolution over text.

    Step t gets the `context_len` rows from t + `context_start` on, which is −⌊`context_len`/2⌋ by default.
    Beyond the sequence's ends lies padding. It is learned, starting from 0 unless `padding_attr` says
    otherwise; with `padding_attr=False` it stays zeros.

    The padding's weight has a row for each position before the sequence, then for each after it. A context
    reaches at most 10,000 steps to either side.
    """
    start = -(checks.whole("context_len", context_len) // 2) if context_start is None else context_start
    if padding_attr is None or padding_attr is True:
        padding_attr = ParamAttr(initial_std=0)
    attributes = weight_attributes(padding_attr) if padding_attr else {}
    return projections.ContextProjection(input, start, context_len, bool(padding_attr), **attributes)


def dotmul_projection(input: LayerOutput, param_attr: ParamAttr | None = None) -> Projection:
    """Multiplies each column by a learned number of its own. The weight is `[1, input size]`."""
    return projections.DotMulProjection(input, **weight_attributes(param_attr))


def scaling_projection(input: LayerOutput, param_attr: ParamAttr | None = None) -> Projection:
    """Multiplies the whole input by one learned number."""
    return projections.ScalingProjection(input, **weight_attributes(param_attr))
