"""Front ends that produce a Job. `from paddle_lite.config import *` gives a config the whole dialect."""

# ruff: noqa: F403
from paddle_lite.config import columns, helpers, holdout, low_level, negatives, survey
from paddle_lite.config.columns import *
from paddle_lite.config.helpers import *
from paddle_lite.config.holdout import *
from paddle_lite.config.low_level import *
from paddle_lite.config.negatives import *
from paddle_lite.config.survey import *

__all__: list[str] = []
__all__ += columns.__all__
__all__ += helpers.__all__
__all__ += holdout.__all__
__all__ += low_level.__all__
__all__ += negatives.__all__
__all__ += survey.__all__
