"""The objects passed as `param_attr`, `bias_attr` and `layer_attr`, and their low-level keywords."""

from typing import Any

from paddle_lite.config.draft import LayerOutput, LearningMethod, current
from paddle_lite.config.helpers.activations import BaseActivation
from paddle_lite.config.low_level.layers import Layer
from paddle_lite.config.low_level.parameters import BY_DEFAULT, Bias, Input, checked_attributes
from paddle_lite.errors import ConfigError
from paddle_lite.job import checks

__all__ = ["ExtraAttr", "ExtraLayerAttribute", "ParamAttr", "ParameterAttribute"]


class ParameterAttribute:
    """How one weight or bias is named, started and trained. Pass it as `param_attr` or `bias_attr`.

    | Argument | Meaning |
    |---|---|
    | `name` | By default `_<layer>.w<input number>` or `_<layer>.wbias` |
    | `is_static` | The parameter is never updated |
    | `initial_mean`, `initial_std` | Normal initial values. The one that is left out is 0 or 0.01 |
    | `initial_min`, `initial_max` | Uniform initial values. Give both |
    | `l1_rate`, `l2_rate` | The L1 and L2 penalties |
    | `learning_rate` | Multiplies the job's rate |
    | `momentum` | Replaces the job's momentum |
    | `gradient_clipping_threshold` | Clamps each element of the gradient to ± this |
    | `optimizer` | Its own rule, by object or name, with the job's rate and schedule but not its momentum |
    | `dtype` | `"float16"` stores a table's weights in half the space |
    | `min_count` | A key enters a keyed table after this many occurrences, and reads as zeros until then |
    | `max_age` | A key leaves a keyed table after this many steps without an occurrence |
    | `max_bytes` | The keys seen longest ago leave a keyed table, to keep it within this size |
    | `sparse_update` | Has no effect, since a weight fed by ids or sparse vectors is always a table |

    With no `initial_*`, values start normal with a deviation of 1/√rows, or 0.01 in a keyed table. Under
    FTRL, the weights of a model's linear part start at 0. Biases start at 0, but as in v1 a
    `bias_attr=ParamAttr(...)` with no `initial_*` starts with a deviation of 1. `bias_attr=False` leaves the
    bias out. Only a keyed table takes `min_count`, `max_age` and `max_bytes`.

    Reusing a name shares the parameter. The shapes must match, and the first declaration's attributes hold.
    The name becomes a file in each checkpoint. So it holds no path separator, has at most 200 bytes, and is
    not `done`, `path.txt`, `manifest.json`, `state`, `keys` or the config's own file name.
    """

    def __init__(
        self,
        name: str | None = None,
        is_static: bool = False,
        initial_std: float | None = None,
        initial_mean: float | None = None,
        initial_max: float | None = None,
        initial_min: float | None = None,
        l1_rate: float | None = None,
        l2_rate: float | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        gradient_clipping_threshold: float | None = None,
        sparse_update: bool = False,
        optimizer: LearningMethod | str | None = None,
        dtype: str | None = None,
        min_count: int | None = None,
        max_age: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        self.attr = checked_attributes(
            {
                "parameter_name": name,
                "is_static": is_static or None,
                "decay_rate_l1": l1_rate,
                "decay_rate": l2_rate,
                "learning_rate": learning_rate,
                "momentum": momentum,
                "gradient_clipping_threshold": gradient_clipping_threshold,
                "sparse_update": sparse_update,
                "optimizer": optimizer,
                "dtype": dtype,
                "min_count": min_count,
                "max_age": max_age,
                "max_bytes": max_bytes,
                **_initial_values(initial_mean, initial_std, initial_min, initial_max),
            }
        )


def _initial_values(
    mean: float | None, std: float | None, low: float | None, high: float | None
) -> dict[str, Any]:
    normal = checks.given(initial_mean=mean, initial_std=std)
    if low is None and high is None:
        return (
            {**normal, "initial_strategy": 0, "initial_smart": False}
            if normal
            else {"initial_smart": BY_DEFAULT}
        )
    if normal or low is None or high is None or low > high:
        raise ConfigError(
            "give initial_min and initial_max together, the smaller first, and no initial_mean or initial_std"
        )
    uniform = {"initial_mean": (high + low) / 2, "initial_std": (high - low) / 2}
    return {**uniform, "initial_strategy": 1, "initial_smart": False}


class ExtraLayerAttribute:
    """Dropout and error clipping for one layer. Pass it as `layer_attr`.

    - `drop_rate` is the probability that training zeroes each of the layer's values, after the activation.
      Dropout is not inverted: testing multiplies by 1 − `drop_rate`. A mask depends only on the seed, the
      step, the layer's name and the sample's position in the batch, so it is the same however the batch is
      split.
    - `error_clipping_threshold` clamps each element of the gradient of the layer's output, before it goes
      back through dropout and the activation.
    - `device` has no effect.
    """

    def __init__(
        self,
        error_clipping_threshold: float | None = None,
        drop_rate: float | None = None,
        device: int | None = None,
    ) -> None:
        self.attr = checks.given(
            error_clipping_threshold=error_clipping_threshold, drop_rate=drop_rate, device=device
        )


ParamAttr = ParameterAttribute
ExtraAttr = ExtraLayerAttribute

BiasAttr = ParameterAttribute | bool | None


def weight_attributes(param_attr: ParameterAttribute | None) -> dict[str, Any]:
    """The keywords of `Input` that a helper's `param_attr` stands for. None gives the helpers' defaults."""
    return checks.instance("param_attr", param_attr or ParamAttr(), ParameterAttribute, "ParamAttr()").attr


def weighted_inputs(function: str, input: Any, param_attr: Any) -> list[Input]:
    """One input or a list of them, with one `ParamAttr` for all or a list with one for each."""
    layers = checks.as_list(input)
    attrs = param_attr if isinstance(param_attr, list | tuple) else [param_attr] * len(layers)
    if len(attrs) != len(layers):
        raise ConfigError(f"{function} has {len(layers)} inputs, but param_attr lists {len(attrs)}")
    return [Input(layer, **weight_attributes(attr)) for layer, attr in zip(layers, attrs, strict=True)]


def helper_layer(
    name: str | None,
    prefix: str,
    type: str,
    inputs: Any,
    *,
    act: BaseActivation | None = None,
    bias_attr: BiasAttr = None,
    layer_attr: ExtraLayerAttribute | None = None,
    **keys: Any,
) -> LayerOutput:
    """`Layer`, with the helpers' objects for keywords. None means no activation and no bias."""
    if act is not None:
        keys["active_type"] = checks.instance("act", act, BaseActivation, "TanhActivation()").name
    if layer_attr is not None:
        keys |= checks.instance("layer_attr", layer_attr, ExtraLayerAttribute, "ExtraAttr()").attr
    if bias_attr is True:
        bias_attr = ParamAttr(initial_mean=0, initial_std=0)
    if bias_attr:
        keys["bias"] = Bias(**checks.instance("bias_attr", bias_attr, ParameterAttribute, "ParamAttr()").attr)
    return Layer(current().name_or_next(name, prefix), type, inputs=inputs, **{"bias": False, **keys})
