"""Parameters: their attributes, defaults, initial values and sharing."""

import math
from functools import partial
from typing import Any

from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import DeclaredParameter, LayerOutput, LearningMethod, current
from paddle_lite.config.low_level.settings import Check, fraction, learning_method, unchecked
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import Init, checks
from paddle_lite.nn.declaration import DeclaredInput
from paddle_lite.nn.geometry import Conv, Image, Norm, Pool

__all__ = [
    "Bias",
    "Input",
    "default_decay_rate",
    "default_decay_rate_l1",
    "default_device",
    "default_gradient_clipping_threshold",
    "default_initial_mean",
    "default_initial_smart",
    "default_initial_std",
    "default_initial_strategy",
    "default_momentum",
    "default_num_batches_regularization",
]

KEY_LIMITS = ("min_count", "max_age", "max_bytes")
BY_DEFAULT = "by default"  # the helpers' initial_smart, which counts as True but is no choice of the config's
_SMALL_SPREAD = 0.01


def _strategy(what: str, value: Any) -> int:
    if value not in (0, 1):
        raise ConfigError(f"{what} must be 0 (normal) or 1 (uniform), not {value!r}")
    return int(value)


def as_learning_method(what: str, value: Any) -> LearningMethod:
    """Accepts an optimizer object, or the name of a rule."""
    if isinstance(value, str):
        return LearningMethod({"learning_method": learning_method(what, value)})
    return checks.instance(what, value, LearningMethod, "AdamOptimizer()")


_ATTRIBUTES: dict[str, Check] = {
    "parameter_name": lambda what, value: checks.parameter_name(value),
    "initial_mean": checks.number,
    "initial_std": checks.non_negative,
    "initial_strategy": _strategy,
    "initial_smart": lambda what, value: value if value is BY_DEFAULT else checks.boolean(what, value),
    "learning_rate": checks.non_negative,
    "momentum": fraction,
    "decay_rate": checks.non_negative,
    "decay_rate_l1": checks.non_negative,
    "gradient_clipping_threshold": checks.non_negative,
    "is_static": checks.boolean,
    "optimizer": as_learning_method,
    "dtype": partial(checks.one_of, known=("float32", "float16")),
    **dict.fromkeys(KEY_LIMITS, checks.whole),
    "sparse_update": checks.boolean,
    "sparse_remote_update": checks.boolean,
    "num_batches_regularization": unchecked,
    "device": unchecked,
}

_WITHOUT_EFFECT = {
    "sparse_update": "sparse_update (weights with sparse input always get sparse updates)",
    "sparse_remote_update": "sparse_remote_update (weights with sparse input always get sparse updates)",
    "num_batches_regularization": "num_batches_regularization",
    "device": "device",
}


def checked_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Refuses unknown attributes and wrong values, and drops those that are None."""
    for key in attributes:
        if key not in _ATTRIBUTES:
            raise ConfigError(f"unknown parameter attribute {key!r}{did_you_mean(key, _ATTRIBUTES)}")
    return {key: _ATTRIBUTES[key](key, value) for key, value in checks.given(**attributes).items()}


class Bias:
    """The attributes of a layer's bias, to pass as `Layer(bias=...)`. The keywords are those of `Input`."""

    def __init__(self, parameter_name: str | None = None, **attributes: Any) -> None:
        self.attributes = checked_attributes({"parameter_name": parameter_name, **attributes})


class Input(DeclaredInput):
    """A layer as another's input, with the attributes of the weight between them.

    It is the low-level form of `ParamAttr`, which explains the attributes.

    | Keyword | In `ParamAttr` |
    |---|---|
    | `parameter_name` | `name` |
    | `initial_mean`, `initial_std` | The same. They are 0 and 0.01 by default |
    | `initial_strategy=1` | `initial_min` and `initial_max`. The values are uniform on mean ± std |
    | `initial_smart=True` | No `initial_*`. The deviation is 1/√rows |
    | `decay_rate_l1`, `decay_rate` | `l1_rate`, `l2_rate` |
    | `learning_rate`, `momentum`, `gradient_clipping_threshold`, `is_static` | The same |
    | `optimizer`, `dtype`, `min_count`, `max_age`, `max_bytes` | The same |

    `sparse_update`, `sparse_remote_update`, `num_batches_regularization` and `device` have no effect. An
    image layer's input takes one of `conv`, `pool`, `norm` and `image`.
    """

    def __init__(
        self,
        input_layer_name: str | LayerOutput,
        parameter_name: str | None = None,
        *,
        conv: Conv | None = None,
        pool: Pool | None = None,
        norm: Norm | None = None,
        image: Image | None = None,
        **attributes: Any,
    ) -> None:
        if len(checks.given(conv=conv, pool=pool, norm=norm, image=image)) > 1:
            raise ConfigError("an Input takes only one of conv, pool, norm and image")
        self.geometry = conv or pool or norm or image
        self.layer = current().layer(input_layer_name)
        self.attributes = checked_attributes({"parameter_name": parameter_name, **attributes})


def _set_default(attribute: str, value: Any) -> None:
    draft = current()
    draft.defaults.pop(attribute, None)
    draft.unused_defaults.discard(attribute)
    if attribute in _WITHOUT_EFFECT:
        draft.ignored.append(f"default_{attribute}")
    elif value is not None:
        draft.defaults.update(checked_attributes({attribute: value}))
        draft.unused_defaults.add(attribute)


def default_decay_rate(val: Any) -> None:
    """Sets the L2 penalty of the parameters that are declared **after** this call. None clears it."""
    _set_default("decay_rate", val)


def default_decay_rate_l1(val: Any) -> None:
    """Sets the L1 penalty of the parameters that are declared **after** this call. None clears it."""
    _set_default("decay_rate_l1", val)


def default_device(val: Any) -> None:
    """Has no effect, and is accepted for v1's configs. The command line chooses the device."""
    _set_default("device", val)


def default_gradient_clipping_threshold(val: Any) -> None:
    """Clamps each element of the gradient to ± `val`, for the parameters declared **after** this call."""
    _set_default("gradient_clipping_threshold", val)


def default_initial_mean(val: Any) -> None:
    """Sets the mean of the initial values of the parameters that are declared **after** this call.

    It does not reach a parameter with `initial_smart`, which the helpers' weights have by default.
    """
    _set_default("initial_mean", val)


def default_initial_smart(val: Any) -> None:
    """With True, the parameters declared **after** this call start with mean 0 and deviation 1/√rows."""
    _set_default("initial_smart", val)


def default_initial_std(val: Any) -> None:
    """Sets the deviation of the initial values of the parameters that are declared **after** this call.

    It does not reach a parameter with `initial_smart`, which the helpers' weights have by default.
    """
    _set_default("initial_std", val)


def default_initial_strategy(val: Any) -> None:
    """Makes the parameters declared **after** this call start normal (0), or uniform on mean ± std (1)."""
    _set_default("initial_strategy", val)


def default_momentum(val: Any) -> None:
    """Sets the momentum of the parameters that are declared **after** this call. None clears it.

    A learning method that is given by name has no momentum until this or a parameter sets one.
    """
    _set_default("momentum", val)


def default_num_batches_regularization(val: Any) -> None:
    """Has no effect, and is accepted for v1's configs. Penalties act as if applied at every step."""
    _set_default("num_batches_regularization", val)


def declare_parameter(default_name: str, rows: int, width: int, attributes: dict[str, Any]) -> str:
    """Returns the parameter's name. A name that is already declared shares that parameter.

    With 0 rows it is a keyed table. With the attribute "moving_fraction" it is a moving average, which starts
    at 0, is never shared and takes none of the config's defaults.
    """
    draft = current()
    name = checks.parameter_name(attributes.get("parameter_name", default_name))
    if "moving_fraction" in attributes:
        if name in draft.parameters:
            raise ConfigError(f"it needs the parameter name {name!r} for itself")
        draft.parameters[name] = DeclaredParameter(rows, width, Init(), attributes, current_place())
        return name
    attributes = checked_attributes(attributes)
    draft.ignored += [
        note for key, note in _WITHOUT_EFFECT.items() if attributes.get(key, False) is not False
    ]
    own = {key: value for key, value in attributes.items() if key not in (*_WITHOUT_EFFECT, "parameter_name")}
    if rows and (limit := next((key for key in KEY_LIMITS if key in own), None)):
        raise ConfigError(f"{limit} needs a weight that is fed by keys, but {name!r} has {rows} fixed rows")
    if name in draft.parameters:
        _share(name, rows, width, own)
        return name

    overridden = {"momentum"} if "optimizer" in own else set()
    if (draft.defaults | own).get("initial_smart"):
        overridden |= {"initial_mean", "initial_std"}
        draft.ignored += [
            f"{key} of {name} (initial_smart overrides it)"
            for key in ("initial_mean", "initial_std")
            if key in own
        ]
    inherited = {key: value for key, value in draft.defaults.items() if key not in {*own, *overridden}}
    draft.unused_defaults -= inherited.keys()
    resolved = inherited | own
    draft.parameters[name] = DeclaredParameter(rows, width, _init(rows, resolved), resolved, current_place())
    return name


def _share(name: str, rows: int, width: int, attributes: dict[str, Any]) -> None:
    draft = current()
    first = draft.parameters[name]
    if (rows, width) != (first.rows, first.width):
        raise ConfigError(
            f"parameter {name!r} is [{rows}, {width}] here but [{first.rows}, {first.width}] at {first.place}"
        )
    # The helpers add initial_smart unasked, so it shows no wish of the user's.
    draft.ignored += [
        f"{key} of {name} at {current_place()} (a shared parameter's first declaration holds)"
        for key, value in attributes.items()
        if key != "initial_smart" and value != first.attributes.get(key)
    ]


def has_chosen_init(parameter: DeclaredParameter) -> bool:
    """Whether the config said how it starts."""
    if smart := parameter.attributes.get("initial_smart"):
        return smart is not BY_DEFAULT
    return not parameter.attributes.keys().isdisjoint(("initial_mean", "initial_std", "initial_strategy"))


def _init(rows: int, attributes: dict[str, Any]) -> Init:
    mean, spread = attributes.get("initial_mean", 0.0), attributes.get("initial_std", _SMALL_SPREAD)
    if attributes.get("initial_smart"):
        mean, spread = 0.0, 1 / math.sqrt(rows) if rows else _SMALL_SPREAD
    return Init("uniform" if attributes.get("initial_strategy") else "normal", mean, spread)
