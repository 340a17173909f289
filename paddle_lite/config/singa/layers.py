"""Each of SINGA's computing layers, in terms of ours."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from paddle_lite.config.singa.blocks import Block
from paddle_lite.config.singa.net import NetDraft
from paddle_lite.job import Layer, LayerInput
from paddle_lite.nn.layers.rbm import rbm_layer
from paddle_lite.nn.windows import Windows
from paddle_lite.optim.ranges import check_fraction


def _inner_product(net: NetDraft, block: Block) -> None:
    source, conf = net.values(block), block["innerproduct_conf"]
    size = conf.whole("num_output")
    shape, projection = (
        ((source.size, size), "fc") if conf["transpose"] else ((size, source.size), "trans_fc")
    )
    weight = LayerInput(source.name, net.parameter(block, 0, *shape), projection)
    net.add(block["name"], "fc", [size], weight, bias=_bias(net, block, conf, size))


def _bias(net: NetDraft, block: Block, conf: Block, size: int) -> str | None:
    return net.parameter(block, 1, 1, size) if conf["bias_term"] else None


def _image(net: NetDraft, block: Block) -> tuple[Layer, list[int]]:
    source = net.values(block)
    if len(shape := net.shapes[source.name]) != 3:
        raise block.error(f"layer {block['name']!r} needs images, but {source.name!r} gives plain vectors")
    return source, list(shape)


def _windows(conf: Block, image: list[int]) -> tuple[dict[str, Any], Windows]:
    sides = {"window": conf.whole("kernel"), "stride": conf.whole("stride"), "padding": conf.whole("pad", 0)}
    options = {"image": image, **{key: [side, side] for key, side in sides.items()}}
    with conf.blaming("kernel"):
        return options, Windows.of(options)


def _convolution(net: NetDraft, block: Block) -> None:
    (source, image), conf = _image(net, block), block["convolution_conf"]
    filters, (options, windows) = conf.whole("num_filters"), _windows(conf, image)
    weight = LayerInput(source.name, net.parameter(block, 0, filters, image[0] * conf["kernel"] ** 2))
    shape = [filters, windows.out_height, windows.out_width]
    net.add(block["name"], "conv", shape, weight, bias=_bias(net, block, conf, filters), options=options)


def _pooling(net: NetDraft, block: Block) -> None:
    (source, image), conf = _image(net, block), block["pooling_conf"]
    options, windows = _windows(conf, image)
    if conf["pool"] == "MAX":
        options |= {"pool": "max", "ties": "all" if block["type"] == "kPooling" else "first"}
    else:
        options |= {"pool": "average", "divisor": "window"}
    shape = [image[0], windows.out_height, windows.out_width]
    net.add(block["name"], "pool", shape, LayerInput(source.name), options=options)


def _response_norm(net: NetDraft, block: Block) -> None:
    (source, image), conf = _image(net, block), block["lrn_conf"]
    if conf.whole("local_size") % 2 == 0:
        raise conf.error(f"local_size must be odd, not {conf['local_size']}", "local_size")
    options = {
        "image": image,
        "span": conf["local_size"],
        "scale": conf.non_negative("alpha"),
        "power": conf.number("beta"),
        "offset": conf.non_negative("knorm"),
    }
    net.add(block["name"], "norm", image, LayerInput(source.name), options=options)


def _slopes(net: NetDraft, name: str, source: Layer, above: float, below: float, **more: Any) -> None:
    options = {"above": above, "below": below}
    net.add(name, "slopes", net.shapes[source.name], LayerInput(source.name), options=options, **more)


def _relu(net: NetDraft, block: Block) -> None:
    if slope := block["relu_conf"].number("negative_slope"):
        _slopes(net, block["name"], net.values(block), 1.0, slope)
    else:
        net.activate(block["name"], net.values(block), "relu")


def _sigmoid(net: NetDraft, block: Block) -> None:
    net.activate(block["name"], net.values(block), "sigmoid")


def _tanh(net: NetDraft, block: Block) -> None:
    """With no conf it has the constants that SINGA always used."""
    name, source = block["name"], net.values(block)
    if block["type"] == "kSTanh" or not block.has("tanh_conf"):
        net.activate(name, source, "stanh")
        return
    inner, outer = (block["tanh_conf"].number(f"{side}_scale") for side in ("inner", "outer"))
    _slopes(net, f"{name}@inner", source, inner, inner, activation="tanh")
    _slopes(net, name, net.layers[f"{name}@inner"], outer, outer)


def _dropout(net: NetDraft, block: Block) -> None:
    """Our dropout scales down in tests, so scaling up in every phase gives SINGA's."""
    conf = block["dropout_conf"]
    with conf.blaming("dropout_ratio"):
        check_fraction("dropout_ratio", ratio := conf["dropout_ratio"])
    _slopes(net, block["name"], net.values(block), 1 / (1 - ratio), 1 / (1 - ratio), drop_rate=ratio)


def _softmax_loss(net: NetDraft, block: Block) -> None:
    name, conf, (scores, label) = block["name"], block["softmaxloss_conf"], net.sources(block, 2)
    source, softmax = net.values(block, scores), f"{name}@softmax"
    if label not in net.labels or source.size < max(2, conf.whole("topk")):
        raise block.error(
            f"layer {name!r} needs scores for 2 and for topk classes, then a kLabel", "srclayers"
        )
    net.activate(softmax, source, "softmax")
    net.layers[label] = replace(net.layers[label], size=min(net.layers[label].size, source.size))
    inputs = LayerInput(softmax), LayerInput(label)
    net.add_cost(Layer(name, "multi-class-cross-entropy", 1, inputs), "loss", conf.number("scale"))
    net.evaluate(name, "accuracy", "accuracy", softmax, label, top_k=conf["topk"])


def _euclidean_loss(net: NetDraft, block: Block) -> None:
    (output, target), _ = net.sources(block, 2), block["euclideanloss_conf"]
    sizes = net.values(block, output).size, 1 if target in net.labels else net.values(block, target).size
    if sizes[0] != sizes[1]:
        raise block.error(
            f"{output!r} has {sizes[0]} values, but its target {target!r} has {sizes[1]}", "srclayers"
        )
    net.add_cost(Layer(block["name"], "square_error", 1, (LayerInput(output), LayerInput(target))), "loss")


def _rbm_visible(net: NetDraft, block: Block) -> None:
    """The hidden layer builds both."""
    hidden = net.blocks[net.sources(block, 2)[1]]
    if hidden["type"] != "kRBMHid" or hidden["srclayers"] != [block["name"]]:
        raise block.error(
            f"the second source of {block['name']!r} must be a kRBMHid that reads it", "srclayers"
        )


def _rbm_hidden(net: NetDraft, block: Block) -> None:
    name, visible = block["name"], net.blocks[net.sources(block, 1)[0]]
    if visible["type"] != "kRBMVis" or visible["srclayers"][1] != name:
        raise block.error(f"the source of {name!r} must be a kRBMVis that reads it in turn", "srclayers")
    source = net.values(visible, visible["srclayers"][0])
    conf, size_field = (
        (block["rbm_conf"], "hdim") if block.has("rbm_conf") else (block["rbmhid_conf"], "hid_dim")
    )
    size = conf.whole(size_field)
    if visible.has("rbm_conf") and visible["rbm_conf"]["hdim"] != size:
        raise visible["rbm_conf"].error(f"hdim must be {size}, as on the hidden layer", "hdim")
    weight = net.parameter(block, 0, size, source.size)
    if net.parameter(visible, 0, size, source.size) != weight:
        raise visible.error(f"{visible['name']!r} and {name!r} must have one weight; use share_from", "param")
    activation, cd = "linear" if conf["gaussian"] else "sigmoid", net.algorithm["cd_conf"]
    connection = LayerInput(source.name, weight, "trans_fc")
    net.add(name, "fc", [size], connection, bias=_bias(net, block, conf, size), activation=activation)
    visible_bias = _bias(net, visible, visible["rbm_conf"], source.size)
    cost = rbm_layer(visible["name"], net.layers[name], visible_bias, cd.whole("cd_k"), sample_visible=False)
    net.add_cost(cost, "Squared Error")


LAYERS: dict[str, Callable[[NetDraft, Block], None]] = {
    "kInnerProduct": _inner_product,
    "kConvolution": _convolution,
    "kCConvolution": _convolution,
    "kPooling": _pooling,
    "kCPooling": _pooling,
    "kLRN": _response_norm,
    "kReLU": _relu,
    "kSigmoid": _sigmoid,
    "kTanh": _tanh,
    "kSTanh": _tanh,
    "kDropout": _dropout,
    "kSoftmaxLoss": _softmax_loss,
    "kEuclideanLoss": _euclidean_loss,
    "kRBMVis": _rbm_visible,
    "kRBMHid": _rbm_hidden,
}
