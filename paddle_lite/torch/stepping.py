"""Gives a table its gradient when a PyTorch optimizer that holds it steps, and has that optimizer skip it."""

import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from paddle_lite.errors import ConfigError
from paddle_lite.optim import Optimizer
from paddle_lite.optim.coefficients import coefficients_of
from paddle_lite.tables.bags import Bags, join
from paddle_lite.torch.gradient import TableGradient, gradient_in
from paddle_lite.torch.weight import TableWeight, is_table

Group = dict[str, Any]
_FIRST_STEP = "paddle_lite_first_step"  # in a parameter group, so that the optimizer's state_dict holds it
_hooked: "weakref.WeakSet[torch.optim.Optimizer]" = weakref.WeakSet()


def step_table(
    weight: TableWeight, grad: torch.Tensor, rate_factor: float = 1.0, maximize: bool = False
) -> TableGradient:
    """Takes a step on `grad` unless one was taken already, and returns it marked so."""
    gradient, table = gradient_in(grad, weight.contents), weight.contents.table
    if not gradient.is_applied:
        if gradient.is_sparse:
            bags, d_pooled = join(gradient.as_lookups())
        else:
            _refuse_counting_samples(_rule_of(weight))
            matrix = gradient.read().numpy()
            bags = Bags(np.flatnonzero(matrix.any(axis=1)))
            d_pooled = matrix[bags.ids]
        table.apply_gradient(bags, -d_pooled if maximize else d_pooled, gradient.samples, rate_factor)
        gradient.is_applied = True
        torch.autograd.graph.increment_version(weight)
    return grad if type(grad) is TableGradient else TableGradient(gradient)


def _rule_of(weight: TableWeight) -> Optimizer:
    return cast(Optimizer, weight.contents.table.parameter.optimizer)


def _refuse_counting_samples(rule: Optimizer) -> None:
    if rule.schedule.kind not in ("constant", "pass_manual") and not rule.schedule.in_steps:
        raise ConfigError(
            "the table's schedule counts samples, but its gradient was made dense (by a penalty or "
            "DistributedDataParallel, say) and no longer tells how many; give the Schedule in_steps=True"
        )


def _rate_factor(rule: Optimizer, group: Group, default: float | None) -> float:
    """How far a scheduler, or the user's own code, has moved the group's rate from the one it was made with.

    PyTorch does not keep that rate: a warm-up may change it before the first step.
    """
    if group.get("lr") is None:
        return 1.0
    rate, momentum = float(group["lr"]), float(group.get("betas", [group.get("momentum", 0)])[0])
    first = group.setdefault(_FIRST_STEP, {"lr": rate, "momentum": momentum})
    if rule.schedule.kind != "constant":
        return 1.0
    if momentum != first["momentum"] and coefficients_of(rule).momentum:
        raise ConfigError(
            "the momentum of the table's parameter group has changed, and the table's cannot; give the "
            "scheduler cycle_momentum=False"
        )
    stated = group.get("max_lr", group.get("initial_lr"))  # by OneCycleLR, and by the other schedulers
    if default == rule.learning_rate:
        base = rule.learning_rate
    elif stated is not None:
        base = float(stated)
    elif first["lr"] in (default, rule.learning_rate) or rate == first["lr"]:
        base = first["lr"]
    else:
        base = 0.0
    if not base and rate:
        raise ConfigError(
            f"the rate of the table's parameter group is now {rate:g}, and its base rate is not known; "
            f"set the group's 'initial_lr' to the rate at which the table's {rule.learning_rate:g} applies"
        )
    return rate / base if base else 1.0


def _refuse_weight_decay(rule: Optimizer, group: Group) -> None:
    if (decay := group.get("weight_decay")) and not rule.l2:
        raise ConfigError(
            f"weight_decay={decay} cannot reach a table at sparse cost. Give the table's optimizer "
            f"l2={decay}, or put the table in a parameter group with weight_decay=0"
        )


class _TableSteps:
    """The hooks of one optimizer. The gradients of its tables are hidden from it while it steps."""

    def __init__(self) -> None:
        self._hidden: dict[TableWeight, torch.Tensor] = {}

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def before(
        self, optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        held = [
            (each, group) for group in optimizer.param_groups for each in group["params"] if is_table(each)
        ]
        if not held:
            return None
        if len(args) > 1 and callable(args[1]):  # the first is the optimizer
            return (args[0], self._then_step(args[1], optimizer, held), *args[2:]), kwargs
        if kwargs.get("closure"):
            return args, kwargs | {"closure": self._then_step(kwargs["closure"], optimizer, held)}
        self._step(optimizer, held)
        return None

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def after(self, *_: object) -> None:
        while self._hidden:
            weight, grad = self._hidden.popitem()
            weight.grad = grad

    def _then_step(
        self,
        closure: Callable[[], Any],
        optimizer: torch.optim.Optimizer,
        held: list[tuple[TableWeight, Group]],
    ) -> Callable[[], Any]:
        # LBFGS is known to call it again, so it is stopped before anything has changed.
        calls_left = 0 if isinstance(optimizer, torch.optim.LBFGS) else 1

        def closure_then_step() -> Any:
            nonlocal calls_left
            if calls_left < 1 and any(weight.requires_grad for weight, _ in held):
                raise ConfigError(
                    f"{type(optimizer).__name__} computes several gradients a step, and a table takes one. "
                    "Leave the table out, and call the module's step() or give it another optimizer"
                )
            calls_left -= 1
            loss = closure()
            torch.compiler.disable(self._step)(optimizer, held)  # type: ignore[no-untyped-call]
            return loss

        return closure_then_step

    def _step(self, optimizer: torch.optim.Optimizer, held: list[tuple[TableWeight, Group]]) -> None:
        # GradScaler leaves it to a fused optimizer to unscale gradients, and to skip a step that overflowed.
        scale, overflowed = getattr(optimizer, "grad_scale", None), getattr(optimizer, "found_inf", False)
        self._hidden.clear()
        ready = []
        for weight, group in held:  # every refusal comes before any step
            optimizer.state.pop(weight, None)  # Adagrad's is as large as the table, and would be saved
            factor = _rate_factor(_rule_of(weight), group, optimizer.defaults.get("lr"))
            if weight.grad is not None:
                _refuse_weight_decay(_rule_of(weight), group)
                ready.append((weight, weight.grad, factor, group.get("maximize", False)))
        for weight, grad, factor, maximize in ready:
            if not overflowed:
                if scale is not None:
                    grad /= scale
                grad = step_table(weight, grad, factor, maximize)
            self._hidden[weight], weight.grad = grad, None


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _add_hooks(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """An optimizer's own hooks run after global ones, in order, so the user's can still change gradients."""
    if optimizer not in _hooked:
        _hooked.add(optimizer)
        steps = _TableSteps()
        optimizer.register_step_pre_hook(steps.before)
        optimizer.register_step_post_hook(steps.after)


register_optimizer_step_pre_hook(_add_hooks)
