"""A shipped config, trained by Adam."""

from paddle_lite.config import *
from paddle_lite.config.load import shipped_configs

Import(str(shipped_configs()[get_config_arg("shipped", str)]))
Settings(learning_method="adam", lazy_mode=get_config_arg("lazy_mode", bool))
