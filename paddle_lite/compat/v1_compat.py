"""Lets configs and providers written for PaddlePaddle v1 run unedited, and explains it when they fail."""

import builtins
import importlib
import pickle
import sys
import traceback
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from paddle_lite.compat import unsupported
from paddle_lite.compat.python2 import hints
from paddle_lite.compat.user_code import place_in
from paddle_lite.errors import PaddleLiteError

_PACKAGES = ("paddle", "paddle.trainer", "paddle.utils")
_PROVIDER_MODULES = {
    "paddle.trainer.PyDataProvider2": "paddle_lite.data.providers.api",
    "paddle.trainer.PyDataProviderWrapper": "paddle_lite.data.providers.legacy_api",
    "paddle.utils.image_util": "paddle_lite.data.providers.image_util",
}
_HELPER_TOPICS = ("activations", "attrs", "data_sources", "evaluators", "layers", "networks", "optimizers")
_DIALECT_MODULES = (
    "paddle.trainer.config_parser",
    "paddle.trainer_config_helpers",
    *(f"paddle.trainer_config_helpers.{topic}" for topic in (*_HELPER_TOPICS, "poolings")),
)


class _V1Modules(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        known = fullname in (*_PACKAGES, *_PROVIDER_MODULES, *_DIALECT_MODULES)
        return ModuleSpec(fullname, self, is_package=True) if known else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in _PROVIDER_MODULES:
            sys.modules[module.__name__] = importlib.import_module(_PROVIDER_MODULES[module.__name__])
        elif module.__name__ in _DIALECT_MODULES:
            dialect = importlib.import_module("paddle_lite.config")
            vars(module).update({name: getattr(dialect, name) for name in dialect.__all__})


_FINDER = _V1Modules()


def _xrange(*bounds: float) -> range:
    """Python 2's `/` gave whole numbers, so a bound such as 4.0 is taken as one."""
    return range(*(int(bound) if bound == int(bound) else bound for bound in bounds))  # type: ignore[arg-type]


def install() -> None:
    """Makes v1's `paddle.*` imports, `cPickle` and `xrange` work in this process."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    sys.modules.setdefault("cPickle", pickle)
    vars(builtins).setdefault("xrange", _xrange)


def error_place(error: BaseException) -> str:
    """The user's own `file:line`, or "" if the error arose outside their code."""
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        return f"{error.filename}:{error.lineno}"
    return place_in(reversed(list(traceback.walk_tb(error.__traceback__))))


def error_cause(error: BaseException) -> str:
    """One line on what went wrong in a user's code, with the fix if it looks like Python 2."""
    if isinstance(error, PaddleLiteError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("paddle."):
        return unsupported.refusal(f"the module {error.name}")
    # The interpreter appends its own guess to some syntax errors.
    message = error.msg.partition(". Did you mean")[0] if isinstance(error, SyntaxError) else str(error)
    return ": ".join(filter(None, [type(error).__name__, message])) + hints.fix_for(error)


def user_code_error(exc: BaseException, what: str) -> str:
    """One line on an exception from a user's code. `what` names that code, as in "provider data.process"."""
    return ": ".join(filter(None, [error_place(exc), f"in {what}", error_cause(exc)]))
