"""Restricted Boltzmann machines, starting from saved weights, and the image files to try them on."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from paddle_lite.config.draft import LayerOutput, current
from paddle_lite.config.helpers.attributes import ParamAttr, helper_layer
from paddle_lite.config.low_level.layer_types.registry import Declaration, SizeAndOptions, layer_type
from paddle_lite.config.low_level.parameters import Input, declare_parameter
from paddle_lite.config.rbm import rbm_inputs, with_chains
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job, Pretrained, checks

__all__ = ["ImageData", "pretrained", "rbm_cost"]


@layer_type("rbm", inputs=(1, 1), activates=False)
def _rbm(
    layer: Declaration,
    k: int = 1,
    persistent: bool = False,
    sample_visible: bool = False,
    coeff: float = 1.0,
) -> SizeAndOptions:
    """Its input is the hidden layer, with the attributes of the visible bias."""
    draft, hidden = current(), layer.inputs[0].layer
    is_plain_fc = hidden.type == "fc" and len(hidden.inputs) == 1 and not hidden.drop_rate
    if not is_plain_fc or hidden.activation not in ("sigmoid", "linear"):
        raise ConfigError(
            f"its hidden layer {hidden.name!r} must be an fc layer with one input and no dropout: "
            "sigmoid for binary units, or linear for Gaussian ones"
        )
    visible = draft.layer(hidden.inputs[0].layer)
    if not visible.size:
        raise ConfigError(f"its visible layer {visible.name!r} holds keys; an RBM needs dense values")
    attributes = {"initial_mean": 0.0, "initial_std": 0.0, "initial_smart": False} | layer.inputs[
        0
    ].attributes
    bias = declare_parameter(f"_{layer.name}.wbias", 1, visible.size, attributes)
    layer.connections = dict(enumerate(rbm_inputs(hidden, bias)))
    layer.inputs = [Input(each.layer) for each in layer.connections.values()]
    if checks.boolean("persistent", persistent):
        draft.finishers.append(partial(with_chains, rbm=layer.name))
    return 1, {
        "k": checks.whole("k", k),
        "gaussian": hidden.activation == "linear",
        "sample_visible": checks.boolean("sample_visible", sample_visible),
        "coeff": checks.number("coeff", coeff),
    }


def rbm_cost(
    hidden: LayerOutput,
    k: int = 1,
    persistent: bool = False,
    sample_visible: bool = False,
    visible_bias_attr: ParamAttr | None = None,
    name: str | None = None,
    coeff: float = 1.0,
) -> LayerOutput:
    """Trains the fc layer `hidden` and its input as an RBM, by k steps of contrastive divergence.

    A sigmoid layer has binary units, and a linear one Gaussian units. The logged cost is the squared error
    of a reconstruction.
    """
    attr = checks.instance("visible_bias_attr", visible_bias_attr or ParamAttr(), ParamAttr, "ParamAttr()")
    source = Input(hidden, **{key: value for key, value in attr.attr.items() if key != "initial_smart"})
    keys: dict[str, Any] = {
        "k": k,
        "persistent": persistent,
        "sample_visible": sample_visible,
        "coeff": coeff,
    }
    return helper_layer(name, "rbm_cost", "rbm", source, **keys)


def pretrained(paths: Any, renamed: Mapping[str, str] | None = None) -> None:
    """Starts each parameter from the last of these saved models that has its name, or its name in `renamed`.

    A path is a checkpoint, a save_dir, or a SINGA checkpoint file.
    """
    checked = tuple(checks.text("a pretrained model's path", each) for each in checks.as_list(paths))
    names = checks.instance("renamed", renamed or {}, dict, '{"decoder": "encoder"}')
    pairs = tuple((new, checks.parameter_name(old)) for new, old in names.items())

    def finish(job: Job) -> Job:
        for name in names:
            checks.one_of("parameter in pretrained()", name, [each.name for each in job.parameters])
        before = job.pretrained
        joined = Pretrained(before.paths + checked, before.renamed + pairs, (*before.required, *names))
        return replace(job, pretrained=joined)

    current().finishers.append(finish)


def ImageData(paths: Any = None, image: str = "image", label: str = "label") -> DataSource:
    """MNIST's IDX files, CIFAR-10's binary files or SINGA's shards, with pixels divided by 255."""
    files = () if paths is None else tuple(checks.text("a data file", each) for each in checks.as_list(paths))
    images = {checks.text("image", image): {"scale": 1 / 255}}
    return DataSource("images", files, options={"images": images, "labels": [checks.text("label", label)]})
