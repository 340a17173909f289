"""v1's low-level dialect, whose names are predefined in every config."""

# ruff: noqa: F403
from paddle_lite.config.low_level import (
    data_sources,
    evaluators,
    images,
    layers,
    parameters,
    program,
    projections,
    settings,
)
from paddle_lite.config.low_level.data_sources import *
from paddle_lite.config.low_level.evaluators import *
from paddle_lite.config.low_level.images import *
from paddle_lite.config.low_level.layers import *
from paddle_lite.config.low_level.parameters import *
from paddle_lite.config.low_level.program import *
from paddle_lite.config.low_level.projections import *
from paddle_lite.config.low_level.settings import *

__all__: list[str] = []
__all__ += data_sources.__all__
__all__ += evaluators.__all__
__all__ += images.__all__
__all__ += layers.__all__
__all__ += parameters.__all__
__all__ += program.__all__
__all__ += projections.__all__
__all__ += settings.__all__
