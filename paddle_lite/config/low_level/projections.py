"""Projections: the inputs of `mixed` and `concat2` layers."""

from typing import Any, ClassVar

from paddle_lite.config.draft import LayerOutput
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks
from paddle_lite.nn.layers.pooling import STRATEGIES

__all__ = [
    "ContextProjection",
    "DotMulProjection",
    "FieldsProjection",
    "FullMatrixProjection",
    "IdentityOffsetProjection",
    "IdentityProjection",
    "ScalingProjection",
    "TableProjection",
    "TransposedFullMatrixProjection",
]

_WIDEST_CONTEXT = 10_000


class Projection(Input):
    """An input that says how it is turned into a part of its layer's output."""

    keeps_size: ClassVar[bool] = False

    def __init__(self, input_layer_name: str | LayerOutput, size: int = 0, **attributes: Any) -> None:
        super().__init__(input_layer_name, **attributes)
        self.size = checks.whole("size", size or 0, least=0)
        if self.keeps_size:
            if self.size not in (0, self.layer.size):
                raise ConfigError(f"size is {size}, but {self.layer.name!r} has size {self.layer.size}")
            self.size = self.layer.size


class FullMatrixProjection(Projection):
    """x·W, with a weight of `[input size, size]`. It is the low-level form of `full_matrix_projection`.

    Like every projection, it is an input of a `mixed` or `concat2` layer, and takes the keywords of `Input`.
    """

    projection = "fc"

    def weight_shape(self, size: int) -> tuple[int, int]:
        return self.layer.size, size


class TableProjection(FullMatrixProjection):
    """The row of a weight of `[input size, size]` that an id names, and zeros for the id -1.

    The rows of a bag of ids or keys are pooled by `strategy`: `"sum"`, `"average"` or `"squarerootn"`. It is
    the low-level form of `table_projection`, and takes the keywords of `Input`.
    """

    projection = "table"

    def __init__(
        self, input_layer_name: str | LayerOutput, size: int = 0, strategy: str = "sum", **attributes: Any
    ) -> None:
        super().__init__(input_layer_name, size, **attributes)
        self.strategy = checks.one_of("strategy", strategy, STRATEGIES)

    def options(self, size: int) -> dict[str, Any]:
        return {} if self.strategy == "sum" else {"strategy": self.strategy}


class FieldsProjection(FullMatrixProjection):
    """The table rows of a keyed layer's F fields, side by side: F·`size` values from one lookup.

    `embedding_layer` makes this for an input with fields. It takes the keywords of `Input`.
    """

    projection = "fields"

    def __init__(self, input_layer_name: str | LayerOutput, size: int, **attributes: Any) -> None:
        super().__init__(input_layer_name, **attributes)
        self.fields: int = self.layer.options.get("fields", 0)
        if not self.fields:
            raise ConfigError(f"{self.layer.name!r} has no fields; use a table projection")
        self.size = self.fields * checks.whole("size", size)

    def weight_shape(self, size: int) -> tuple[int, int]:
        return self.layer.size, size // self.fields

    def options(self, size: int) -> dict[str, Any]:
        columns = self.layer.options.get("columns", {})
        return {"fields": self.fields} | ({"pooled": True} if columns.get("combine") == "fields" else {})


class TransposedFullMatrixProjection(Projection):
    """x·Wᵀ, with a weight of `[size, input size]`. It is the low-level `trans_full_matrix_projection`."""

    projection = "trans_fc"

    def weight_shape(self, size: int) -> tuple[int, int]:
        return size, self.layer.size


class IdentityProjection(Projection):
    """The input itself, with no weight. It is the low-level form of `identity_projection`."""

    projection = "identity"
    keeps_size = True


class IdentityOffsetProjection(Projection):
    """The input's columns from `offset` on, as many as `size` or the layer has. It has no weight."""

    projection = "identity_offset"

    def __init__(self, input_layer_name: str | LayerOutput, offset: int, **attributes: Any) -> None:
        super().__init__(input_layer_name, **attributes)
        self.offset = checks.whole("offset", offset, least=0)

    def options(self, size: int) -> dict[str, Any]:
        if self.offset + size > self.layer.size:
            raise ConfigError(
                f"{size} columns from offset {self.offset} pass the end of {self.layer.name!r}, "
                f"which has size {self.layer.size}"
            )
        return {"offset": self.offset, "size": size}


class ContextProjection(Projection):
    """For each step t of a sequence, the `context_length` rows from t + `context_start` on, side by side.

    Beyond the sequence's ends lie zeros, or with `trainable_padding` learned rows. Their weight has max(0,
    −start) rows for the positions before, then max(0, start + length − 1) for those after. It is the
    low-level form of `context_projection`.
    """

    projection = "context"

    def __init__(
        self,
        input_layer_name: str | LayerOutput,
        context_start: int,
        context_length: int,
        trainable_padding: bool = False,
        **attributes: Any,
    ) -> None:
        super().__init__(input_layer_name, **attributes)
        self.start = checks.whole("context_start", context_start, least=-_WIDEST_CONTEXT)
        self.length = checks.whole("context_length", context_length)
        if self.start + self.length > _WIDEST_CONTEXT:
            raise ConfigError(f"a context can reach at most {_WIDEST_CONTEXT} steps to either side")
        self.trainable_padding = checks.boolean("trainable_padding", trainable_padding)
        self.size = self.length * self.layer.size

    def weight_shape(self, size: int) -> tuple[int, int] | None:
        rows = max(0, -self.start) + max(0, self.start + self.length - 1)
        return (rows, self.layer.size) if rows and self.trainable_padding else None

    def options(self, size: int) -> dict[str, Any]:
        return {"start": self.start, "length": self.length}


class DotMulProjection(Projection):
    """Multiplies each column by a learned number. It is the low-level form of `dotmul_projection`."""

    projection = "dot_mul"
    keeps_size = True

    def weight_shape(self, size: int) -> tuple[int, int]:
        return 1, size


class ScalingProjection(Projection):
    """Multiplies the input by one learned number. It is the low-level form of `scaling_projection`."""

    projection = "scaling"
    keeps_size = True

    def weight_shape(self, size: int) -> tuple[int, int]:
        return 1, 1
