"""Which layers are a model's inputs and outputs."""

from collections.abc import Iterable

from paddle_lite.config.draft import Draft, blaming
from paddle_lite.errors import ConfigError
from paddle_lite.job import Layer
from paddle_lite.nn.layer import type_of


def layers_behind(draft: Draft, roots: Iterable[str]) -> list[Layer]:
    """The roots and all that they read, depth first, following each layer's inputs in turn."""
    found: dict[str, Layer] = {}
    waiting = list(roots)[::-1]
    while waiting:
        layer = draft.layer(waiting.pop())
        if layer.name not in found:
            found[layer.name] = layer
            waiting += [each.layer for each in reversed(layer.inputs)]
    return list(found.values())


def output_names(draft: Draft) -> list[str]:
    """The outputs that the config listed, or else all of its costs."""
    for name in draft.outputs:
        with blaming(draft.places[f"Outputs {name}"]):
            draft.layer(name)
    names = draft.outputs or [layer.name for layer in draft.layers.values() if type_of(layer).is_cost]
    if not names:
        raise ConfigError(f"{draft.files[0]}: the model has no cost and no outputs; end it with outputs(...)")
    return names


def input_names(draft: Draft, outputs: list[str]) -> list[str]:
    """The listed data layers, or else those in use: first the ones behind the outputs, as in v1."""
    computed = [layer.name for layer in draft.layers.values() if not layer.is_data]
    evaluated = [name for evaluator in draft.evaluators.values() for name in evaluator.inputs]
    roots = [*draft.slot_order_roots, *outputs, *computed, *evaluated]
    used = [layer.name for layer in layers_behind(draft, roots) if layer.is_data]
    if not draft.inputs:
        return used
    for name in draft.inputs:
        with blaming(draft.places[f"Inputs {name}"]):
            if not draft.layer(name).is_data:
                raise ConfigError(f"{name!r} is listed as an input, but is not a data layer")
    for name in used:
        if name not in draft.inputs:
            place = draft.places[f"Inputs {draft.inputs[-1]}"]
            raise ConfigError(f"{place}: the model reads the data layer {name!r}; add it to the inputs")
    return draft.inputs
