"""Projections: the inputs of `mixed` and `concat2` layers."""

from typing import Any, ClassVar

from paddle_lite.config.draft import LayerOutput
from paddle_lite.config.low_level.parameters import Input
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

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

STRATEGIES = ("average", "sum", "squarerootn")
_WIDEST_CONTEXT = 10_000


class Projection(Input):
    kind: ClassVar[str]
    keeps_size: ClassVar[bool] = False

    def __init__(self, input_layer_name: str | LayerOutput, size: int = 0, **attributes: Any) -> None:
        super().__init__(input_layer_name, **attributes)
        self.size = checks.whole("size", size or 0, least=0)  # of its output; 0 leaves that to the layer
        if self.keeps_size:
            if self.size not in (0, self.layer.size):
                raise ConfigError(f"size is {size}, but {self.layer.name!r} has size {self.layer.size}")
            self.size = self.layer.size

    def weight_shape(self, size: int) -> tuple[int, int] | None:
        return None

    def options(self, size: int) -> dict[str, Any]:
        return {}


class FullMatrixProjection(Projection):
    kind = "fc"

    def weight_shape(self, size: int) -> tuple[int, int]:
        return self.layer.size, size


class TableProjection(FullMatrixProjection):
    """The row of an id. The rows of a bag of ids are summed, or pooled by another `strategy`."""

    kind = "table"

    def __init__(
        self, input_layer_name: str | LayerOutput, size: int = 0, strategy: str = "sum", **attributes: Any
    ) -> None:
        super().__init__(input_layer_name, size, **attributes)
        self.strategy = checks.one_of("strategy", strategy, STRATEGIES)

    def options(self, size: int) -> dict[str, Any]:
        return {} if self.strategy == "sum" else {"strategy": self.strategy}


class FieldsProjection(FullMatrixProjection):
    """The rows of all the fields, side by side. `size` is that of one row."""

    kind = "fields"

    def __init__(self, input_layer_name: str | LayerOutput, size: int, **attributes: Any) -> None:
        super().__init__(input_layer_name, **attributes)
        self.fields: int = self.layer.options.get("fields", 0)
        if not self.fields:
            raise ConfigError(f"{self.layer.name!r} has no fields; use a table projection")
        self.size = self.fields * checks.whole("size", size)

    def weight_shape(self, size: int) -> tuple[int, int]:
        return self.layer.size, size // self.fields

    def options(self, size: int) -> dict[str, Any]:
        return {"fields": self.fields}


class TransposedFullMatrixProjection(Projection):
    kind = "trans_fc"

    def weight_shape(self, size: int) -> tuple[int, int]:
        return size, self.layer.size


class IdentityProjection(Projection):
    kind = "identity"
    keeps_size = True


class IdentityOffsetProjection(Projection):
    """The columns from `offset` on."""

    kind = "identity_offset"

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
    """The `context_length` steps that start `context_start` steps from each one, side by side."""

    kind = "context"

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
    kind = "dot_mul"
    keeps_size = True

    def weight_shape(self, size: int) -> tuple[int, int]:
        return 1, size


class ScalingProjection(Projection):
    kind = "scaling"
    keeps_size = True

    def weight_shape(self, size: int) -> tuple[int, int]:
        return 1, 1
