"""`settings` and the objects that it takes."""

from dataclasses import dataclass
from typing import Any

from paddle_lite.config.draft import LearningMethod, current
from paddle_lite.config.low_level.parameters import as_learning_method, checked_attributes
from paddle_lite.config.low_level.settings import Settings, checked_settings, fraction
from paddle_lite.job import checks

__all__ = [
    "AdaDeltaOptimizer",
    "AdaGradOptimizer",
    "AdamOptimizer",
    "AdamaxOptimizer",
    "DecayedAdaGradOptimizer",
    "FtrlOptimizer",
    "L1Regularization",
    "L2Regularization",
    "ModelAverage",
    "MomentumOptimizer",
    "NesterovOptimizer",
    "RMSPropOptimizer",
    "RowWiseAdaGradOptimizer",
    "settings",
]


def _method(name: str, lazy_mode: bool | None, momentum: float | None = None, **keys: Any) -> LearningMethod:
    own_settings = checked_settings({"learning_method": name, "lazy_mode": lazy_mode, **keys})
    return LearningMethod(own_settings, None if momentum is None else fraction("momentum", momentum))


def MomentumOptimizer(
    momentum: float | None = None, sparse: bool = False, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """SGD, with a velocity if `momentum` is given. `sparse` changes nothing, since every rule is sparse."""
    return _method("sparse_momentum" if sparse else "momentum", lazy_mode, momentum)


def NesterovOptimizer(momentum: float = 0.9, *, lazy_mode: bool | None = None) -> LearningMethod:
    """SGD with Nesterov's momentum, which looks one step ahead along the velocity."""
    return _method("nesterov", lazy_mode, momentum)


def AdamOptimizer(
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """Adam, with the dense result: a row keeps moving in steps that skip it, unless `lazy_mode` is set."""
    return _method("adam", lazy_mode, adam_beta1=beta1, adam_beta2=beta2, adam_epsilon=epsilon)


def AdamaxOptimizer(
    beta1: float = 0.9, beta2: float = 0.999, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """Adam with a decaying maximum of |g| in place of the root mean square."""
    return _method("adamax", lazy_mode, adam_beta1=beta1, adam_beta2=beta2)


def AdaGradOptimizer(
    epsilon: float | None = None, *, state_dtype: str | None = None, lazy_mode: bool | None = None
) -> LearningMethod:
    """Divides each step by the root of its weight's sum of g². That sum has the type `state_dtype`."""
    return _method("adagrad", lazy_mode, ada_epsilon=epsilon, state_dtype=state_dtype)


def RowWiseAdaGradOptimizer(epsilon: float = 1e-6, *, lazy_mode: bool | None = None) -> LearningMethod:
    """Adagrad with one sum for each row, so that its state takes almost no memory."""
    return _method("rowwise_adagrad", lazy_mode, ada_epsilon=epsilon)


def DecayedAdaGradOptimizer(
    rho: float = 0.95, epsilon: float = 1e-6, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """Adagrad whose sum of g² decays by `rho` in each step. It is also known as uncentred RMSProp."""
    return _method("decayed_adagrad", lazy_mode, ada_rou=rho, ada_epsilon=epsilon)


def AdaDeltaOptimizer(
    rho: float = 0.95, epsilon: float = 1e-6, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """Scales g by the ratio of recent moves to recent gradients, and then by the learning rate."""
    return _method("adadelta", lazy_mode, ada_rou=rho, ada_epsilon=epsilon)


def RMSPropOptimizer(
    rho: float = 0.95, epsilon: float = 1e-6, *, lazy_mode: bool | None = None
) -> LearningMethod:
    """Centred RMSProp, which divides g by a decaying estimate of its standard deviation."""
    return _method("rmsprop", lazy_mode, ada_rou=rho, ada_epsilon=epsilon)


def FtrlOptimizer(*, lazy_mode: bool | None = None) -> LearningMethod:
    """FTRL-Proximal, for linear models. With L1 it leaves most weights at exactly 0."""
    return _method("ftrl", lazy_mode)


@dataclass(frozen=True)
class Regularization:
    """A penalty for `settings`, as the parameter attribute that it sets."""

    attribute: str
    rate: float


def L1Regularization(rate: float) -> Regularization:
    """The penalty rate·|w|, which moves weights towards 0 and stops there."""
    return Regularization("decay_rate_l1", checks.non_negative("rate", rate))


def L2Regularization(rate: float) -> Regularization:
    """The penalty rate·w²/2, also known as weight decay."""
    return Regularization("decay_rate", checks.non_negative("rate", rate))


class ModelAverage:
    """Tests and saved weights use the mean of recent steps; `average_window` is their share of all steps."""

    def __init__(
        self, average_window: float, max_average_window: int | None = None, do_average_in_cpu: bool = False
    ) -> None:
        self.settings = checks.given(
            average_window=average_window,
            max_average_window=max_average_window,
            do_average_in_cpu=do_average_in_cpu or None,
        )


def settings(
    batch_size: int,
    learning_rate: float = 1e-3,
    learning_rate_decay_a: float | None = None,
    learning_rate_decay_b: float | None = None,
    learning_rate_schedule: str | None = None,
    learning_rate_args: str | None = None,
    learning_method: LearningMethod | str | None = None,
    regularization: Regularization | list[Regularization] | None = None,
    is_async: bool = False,
    model_average: ModelAverage | None = None,
    gradient_clipping_threshold: float | None = None,
    *,
    average_window: float | None = None,
    max_average_window: int | None = None,
    do_average_in_cpu: bool = False,
    num_passes: int | None = None,
    gradient_clipping_norm: float | None = None,
) -> None:
    """Sets how the whole model is trained, wherever it stands in the config.

    | Argument | Meaning |
    |---|---|
    | `batch_size` | The samples in each step. Gradients are **summed** over them |
    | `learning_method` | A name such as `"adam"`, or an object such as `AdamOptimizer()`; by default SGD |
    | `learning_rate_schedule` | A kind of `paddle_lite.Schedule`. The default is `"poly"` |
    | `learning_rate_decay_a`, `learning_rate_decay_b` | The schedule's two numbers, 0 by default |
    | `learning_rate_args` | The stages of the manual schedules, such as `"1000:1.0,2000:0.5"` |
    | `regularization` | `L1Regularization`, `L2Regularization` or a list of both. They reach biases too |
    | `gradient_clipping_threshold` | Clamps each element of every gradient to ± this |
    | `gradient_clipping_norm` | First scales a step's gradients down to a joint norm of at most this |
    | `model_average` | A `ModelAverage`. `average_window` and `max_average_window` do the same |
    | `is_async` | Parameter servers apply each gradient as it arrives |
    | `num_passes` | 100 by default. `--num_passes` overrides it |

    Every optimizer object takes `lazy_mode=True`, which freezes the rows that a batch does not touch.
    """
    method = as_learning_method("learning_method", learning_method or "momentum")
    Settings(
        batch_size=batch_size,
        algorithm="async_sgd" if is_async else "sgd",
        learning_rate=learning_rate,
        learning_rate_decay_a=learning_rate_decay_a,
        learning_rate_decay_b=learning_rate_decay_b,
        learning_rate_schedule=learning_rate_schedule,
        learning_rate_args=learning_rate_args or None,
        average_window=average_window,
        max_average_window=max_average_window,
        do_average_in_cpu=do_average_in_cpu or None,
        num_passes=num_passes,
        gradient_clipping_norm=gradient_clipping_norm,
        **method.settings,
    )
    if model_average is not None:
        Settings(
            **checks.instance("model_average", model_average, ModelAverage, "ModelAverage(0.5)").settings
        )

    attributes = {"momentum": method.momentum, "gradient_clipping_threshold": gradient_clipping_threshold}
    for each in checks.as_list(regularization or []):
        penalty = checks.instance("regularization", each, Regularization, "L2Regularization(1e-4)")
        attributes[penalty.attribute] = penalty.rate
    draft = current()
    for key, value in checked_attributes(attributes).items():
        draft.model_defaults[key] = value
        draft.defaults.pop(key, None)  # an earlier default_*() ends here
