"""Settings of the whole job."""

from collections.abc import Callable
from functools import partial
from typing import Any

from paddle_lite.compat import unsupported
from paddle_lite.compat.user_code import current_place
from paddle_lite.config.draft import current
from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job import checks
from paddle_lite.optim import OPTIMIZERS
from paddle_lite.optim.ranges import check_fraction, check_positive
from paddle_lite.optim.schedules import SCHEDULES

__all__ = ["Settings", "cluster_config", "model_type"]

Check = Callable[[str, Any], Any]

# The learning methods that are forms of `momentum`, and the fields that select them.
MOMENTUM_FORMS: dict[str, dict[str, bool]] = {
    "sparse_momentum": {},
    "torch_momentum": {"dampened": True},
    "nesterov": {"nesterov": True},
}
LEARNING_METHODS = (*OPTIMIZERS, *MOMENTUM_FORMS)


def fraction(what: str, value: Any) -> float:
    """Checks a setting that must be at least 0 and below 1."""
    check_fraction(what, value)
    return float(value)


def _positive(what: str, value: Any) -> float:
    check_positive(what, value)
    return float(value)


def learning_method(what: str, value: Any) -> str:
    """Checks the name of an update rule."""
    if value == "sgd":
        raise ConfigError(f"there is no {what} 'sgd'; plain SGD is 'momentum' with no momentum given")
    return checks.one_of(what, value, LEARNING_METHODS)


def _algorithm(what: str, value: Any) -> str:
    if value == "owlqn":
        raise ConfigError(unsupported.refusal("algorithm='owlqn'") + "; for L1, use 'sgd' with decay_rate_l1")
    return checks.one_of(what, value, ("sgd", "async_sgd"))


def _stages(what: str, value: Any) -> tuple[tuple[int, float], ...]:
    try:
        pairs = [stage.split(":") for stage in value.split(",") if stage.strip()]
        return tuple((int(limit), checks.non_negative(what, float(factor))) for limit, factor in pairs)
    except (AttributeError, ValueError):
        raise ConfigError(f"{what} must look like '1000:1.0,2000:0.5', not {value!r}") from None


def unchecked(what: str, value: Any) -> Any:
    """Accepts any value, for a setting that has no effect."""
    return value


_WITHOUT_EFFECT = (
    *("l1weight", "l2weight", "l2weight_zero_iter", "c1", "backoff", "owlqn_steps", "max_backoff"),
    *("mini_batch_size", "usage_ratio", "do_average_in_cpu", "shrink_parameter_value"),
    "num_batches_per_get_parameter",
)

# Each key's check and default.
SETTINGS: dict[str, tuple[Check, Any]] = {
    "batch_size": (checks.whole, None),
    "algorithm": (_algorithm, "async_sgd"),
    "learning_method": (learning_method, "momentum"),
    "learning_rate": (checks.non_negative, 1.0),
    "learning_rate_schedule": (partial(checks.one_of, known=SCHEDULES), "poly"),
    "learning_rate_decay_a": (checks.non_negative, 0.0),
    "learning_rate_decay_b": (checks.non_negative, 0.0),
    "learning_rate_args": (_stages, ()),
    # Their range is checked once they are read: a rule that does not read them takes any value.
    "ada_epsilon": (checks.number, 1e-6),
    "ada_rou": (checks.number, 0.95),
    "adam_beta1": (checks.number, 0.9),
    "adam_beta2": (checks.number, 0.999),
    "adam_epsilon": (checks.number, 1e-8),
    "gradient_clipping_norm": (checks.non_negative, 0.0),
    "lazy_mode": (checks.boolean, False),
    "state_dtype": (partial(checks.one_of, known=("float32", "float16")), "float32"),
    "average_window": (checks.non_negative, 0.0),
    "max_average_window": (checks.whole, None),
    "num_batches_per_send_parameter": (checks.whole, 1),
    "center_parameter_update_method": (
        partial(checks.one_of, known=("average", "elastic_average")),
        "average",
    ),
    "delta_add_rate": (checks.non_negative, 1.0),
    "async_lagged_grad_discard_ratio": (_positive, 1.5),
    "num_passes": (checks.whole, 100),
    "save_dir": (checks.text, "./output/model"),
    "init_model_path": (lambda what, value: checks.text(what, value) if value else None, None),
    "start_pass": (partial(checks.whole, least=0), 0),
    **dict.fromkeys(_WITHOUT_EFFECT, (unchecked, None)),
}


def checked_settings(keys: dict[str, Any]) -> dict[str, Any]:
    """Refuses unknown keys and bad values, and drops those that are None."""
    for key in keys:
        if key in ("momentum", "decay_rate", "decay_rate_l1", "gradient_clipping_threshold"):
            raise ConfigError(f"{key} is not a setting; call default_{key}(...) before the layers")
        if key not in SETTINGS:
            raise ConfigError(f"unknown setting {key!r}{did_you_mean(key, SETTINGS)}")
    return {key: SETTINGS[key][0](key, value) for key, value in checks.given(**keys).items()}


def Settings(**keys: Any) -> None:
    """The low-level form of `settings`. It may be called repeatedly, and the last value of a key holds.

    It takes the keys of `settings` for the batch size, rate, schedule, averaging window, norm and passes.
    Here `learning_rate` is 1.0 by default, and `learning_method` is a name. These keys are its own:

    | Key | Meaning |
    |---|---|
    | `ada_epsilon`, `ada_rou` | ε (1e-6) and ρ (0.95) of the Adagrad rules, AdaDelta and RMSProp |
    | `adam_beta1`, `adam_beta2`, `adam_epsilon` | β1 (0.9), β2 (0.999) and ε (1e-8) of Adam and Adamax |
    | `state_dtype`, `lazy_mode` | As in `AdaGradOptimizer` |
    | `save_dir`, `init_model_path`, `start_pass` | Defaults for the flags of those names |
    | `algorithm` | How parameter servers update: `"sgd"`, or the default, `"async_sgd"` |

    docs/cluster.md has the other keys for parameter servers.
    """
    draft, values = current(), checked_settings(keys)
    draft.settings.update(values)
    draft.places.update(dict.fromkeys(values, current_place()))


def cluster_config(**keys: Any) -> None:
    """Is accepted for v1's configs, and has no effect: flags describe a cluster."""
    current().ignored.append("cluster_config")


def model_type(name: str) -> None:
    """Accepts only "nn", which is the default."""
    if name != "nn":
        raise ConfigError(unsupported.refusal(f"model_type({name!r})"))
