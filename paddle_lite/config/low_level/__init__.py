"""v1's low-level dialect, whose names are predefined in every config."""

# Importing from a module of this package also binds the module's own name here.
# ruff: noqa: F403, F405
# mypy: disable-error-code=name-defined
from paddle_lite.config.low_level.data_sources import *
from paddle_lite.config.low_level.evaluators import *
from paddle_lite.config.low_level.layers import *
from paddle_lite.config.low_level.parameters import *
from paddle_lite.config.low_level.program import *
from paddle_lite.config.low_level.projections import *
from paddle_lite.config.low_level.settings import *
from paddle_lite.nn import geometry
from paddle_lite.nn.geometry import *

__all__: list[str] = []
__all__ += data_sources.__all__
__all__ += evaluators.__all__
__all__ += geometry.__all__
__all__ += layers.__all__
__all__ += parameters.__all__
__all__ += program.__all__
__all__ += projections.__all__
__all__ += settings.__all__
