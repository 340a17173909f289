"""Every optimizer at sparse cost, with the dense result.

Names load on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paddle_lite.errors import PaddleLiteError as PaddleLiteError
    from paddle_lite.job import Keyed as Keyed
    from paddle_lite.optim import AdaDelta as AdaDelta
    from paddle_lite.optim import Adagrad as Adagrad
    from paddle_lite.optim import Adam as Adam
    from paddle_lite.optim import Adamax as Adamax
    from paddle_lite.optim import DecayedAdagrad as DecayedAdagrad
    from paddle_lite.optim import Ftrl as Ftrl
    from paddle_lite.optim import ModelAverage as ModelAverage
    from paddle_lite.optim import Momentum as Momentum
    from paddle_lite.optim import RMSProp as RMSProp
    from paddle_lite.optim import RowWiseAdagrad as RowWiseAdagrad
    from paddle_lite.optim import Schedule as Schedule
    from paddle_lite.run import train as train
    from paddle_lite.serving.model import Model as Model
    from paddle_lite.serving.model import load as load
    from paddle_lite.tables.selected_rows import SelectedRows as SelectedRows
    from paddle_lite.tables.selected_rows import merge_rows as merge_rows
    from paddle_lite.tables.sparse_table import SparseTable as SparseTable

_EXPORTS = {
    "errors": "PaddleLiteError",
    "job": "Keyed",
    "optim": "AdaDelta Adagrad Adam Adamax DecayedAdagrad Ftrl Momentum RMSProp RowWiseAdagrad "
    "ModelAverage Schedule",
    "serving.model": "Model load",
    "tables.selected_rows": "SelectedRows merge_rows",
    "tables.sparse_table": "SparseTable",
    "run": "train",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
