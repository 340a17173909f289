"""v1's `trainer_config_helpers` dialect, as a thin layer over the low-level one."""

# Importing from a module of this package also binds the module's own name here.
# ruff: noqa: F403, F405
# mypy: disable-error-code=name-defined
from paddle_lite.config.helpers.activations import *
from paddle_lite.config.helpers.attributes import *
from paddle_lite.config.helpers.costs import *
from paddle_lite.config.helpers.data_sources import *
from paddle_lite.config.helpers.evaluators import *
from paddle_lite.config.helpers.images import *
from paddle_lite.config.helpers.interactions import *
from paddle_lite.config.helpers.layers import *
from paddle_lite.config.helpers.matching import *
from paddle_lite.config.helpers.mixed import *
from paddle_lite.config.helpers.networks import *
from paddle_lite.config.helpers.optimizers import *
from paddle_lite.config.helpers.pooling import *
from paddle_lite.config.helpers.pretraining import *
from paddle_lite.config.helpers.recurrent import *
from paddle_lite.config.helpers.scaling import *
from paddle_lite.config.helpers.tagging import *

__all__: list[str] = []
__all__ += activations.__all__
__all__ += attributes.__all__
__all__ += costs.__all__
__all__ += data_sources.__all__
__all__ += evaluators.__all__
__all__ += images.__all__
__all__ += interactions.__all__
__all__ += layers.__all__
__all__ += matching.__all__
__all__ += mixed.__all__
__all__ += networks.__all__
__all__ += optimizers.__all__
__all__ += pooling.__all__
__all__ += pretraining.__all__
__all__ += recurrent.__all__
__all__ += scaling.__all__
__all__ += tagging.__all__
