"""A job's parameters: their names, sharing and initial values."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from paddle_lite.config.singa.blocks import Block
from paddle_lite.config.singa.updater import optimizer_of, trained
from paddle_lite.errors import did_you_mean
from paddle_lite.job import Init, Parameter, checks


class Parameters:
    """All phases use one set. A layer has the parameters of the training layer of its name."""

    def __init__(self, training_layers: Sequence[Block]) -> None:
        self._training_layers = {layer["name"]: layer for layer in training_layers}
        self._declared: dict[str, Block] = {}
        self._shapes: dict[str, tuple[int, int]] = {}  # of the owners in use
        self._uses: Counter[str] = Counter()  # in training
        for layer in training_layers:
            for index, param in enumerate(layer["param"]):
                if (name := _name(layer, index)) in self._declared:
                    raise param.error(f"parameter {name!r} is declared twice; use share_from", "name")
                self._declared[name] = param

    def use(self, layer: Block, index: int, rows: int, width: int, *, training: bool) -> str:
        """The name under which a layer's weight (index 0) or bias (1) is stored."""
        layer = self._training_layers.get(layer["name"], layer)
        if index >= len(layer["param"]):
            raise layer.error(f"layer {layer['name']!r} needs a param for its {('weight', 'bias')[index]}")
        param, name = layer["param"][index], _name(layer, index)
        self._declared.setdefault(name, param)
        owner = self._owner(name)
        if (shape := self._shapes.setdefault(owner, (rows, width))) != (rows, width):
            raise param.error(
                f"parameter {name!r} is {rows} x {width} here, but {owner!r} is {shape[0]} x {shape[1]}"
            )
        self._uses[owner] += training
        return owner

    def _owner(self, name: str) -> str:
        for _ in self._declared:
            param = self._declared[name]
            if not (name_shared := param["share_from"]):
                return name
            if name_shared not in self._declared:
                hint = did_you_mean(name_shared, self._declared)
                raise param.error(f"there is no parameter {name_shared!r} to share{hint}", "share_from")
            name = name_shared
        raise self._declared[name].error(f"share_from leads in a circle through {name!r}", "share_from")

    def without_init(self) -> tuple[str, ...]:
        return tuple(name for name in self._shapes if not self._declared[name].has("init"))

    def finished(self, updater: Block, learned: Collection[str]) -> tuple[Parameter, ...]:
        optimizer, decay = optimizer_of(updater), updater.non_negative("weight_decay")
        parameters = []
        for name, (rows, width) in self._shapes.items():
            param = self._declared[name]
            if param["type"] != "kParam":
                raise param.error(f"parameter {name!r} needs user-defined code; use type kParam", "type")
            with param.blaming("name"):
                checks.parameter_name(name)
            init = _init(param["init"], rows, width) if param.has("init") else Init()
            parameter = Parameter(name, rows, width, init, None)
            if name in learned:
                rate_scale, own_decay = param.non_negative("lr_scale"), decay * param.non_negative("wd_scale")
                with param.blaming():
                    parameter = trained(parameter, optimizer, rate_scale, own_decay, self._uses[name])
            parameters.append(parameter)
        return tuple(parameters)


def _name(layer: Block, index: int) -> str:
    return str(layer["param"][index]["name"] or layer["name"] + "$" * (index + 1))


def _init(init: Block, rows: int, width: int) -> Init:
    kind, scale = init["type"], init.number("value")
    if kind == "kUserInit":
        raise init.error("kUserInit needs user-defined code compiled into SINGA; use a built-in type", "type")
    if kind == "kConstant":
        return Init("normal", scale, 0.0)
    scale *= {
        "kGaussianSqrtFanIn": 1 / math.sqrt(width),
        "kUniformSqrtFanIn": math.sqrt(3 / width),
        "kUniformSqrtFanInOut": 1 / math.sqrt(rows + width),
    }.get(kind, 1)
    if kind.startswith("kGaussian"):
        return Init("normal", scale * init.number("mean"), abs(scale) * init.non_negative("std"))
    low, high = init.number("low"), init.number("high")
    if low > high:
        raise init.error(f"low is {low}, which is above high, {high}", "low")
    return Init("uniform", scale * (low + high) / 2, abs(scale) * (high - low) / 2)
