"""SINGA's updaters and schedules, as our optimizers."""

from dataclasses import replace
from itertools import pairwise

from paddle_lite.config.singa.blocks import Block
from paddle_lite.job import Parameter
from paddle_lite.optim import Adagrad, Momentum, Optimizer, Schedule


def optimizer_of(updater: Block) -> Optimizer:
    """The job's rule and schedule, before any parameter's own scales are applied."""
    rate, schedule = _rate(updater["learning_rate"])
    schedule, kind = replace(schedule, in_steps=True), updater["type"]
    if kind in ("kSGD", "kNesterov"):
        with updater.blaming("momentum"):
            return Momentum(
                learning_rate=rate, schedule=schedule, momentum=updater["momentum"], nesterov=kind != "kSGD"
            )
    if kind == "kAdaGrad":
        with updater.blaming("delta"):
            return Adagrad(learning_rate=rate, schedule=schedule, epsilon=updater["delta"])
    raise updater.error(
        f"the updater {kind} cannot run in SINGA either; use kSGD, kNesterov or kAdaGrad", "type"
    )


def trained(
    parameter: Parameter, optimizer: Optimizer, rate_scale: float, decay: float, uses: int
) -> Parameter:
    """SINGA steps along G/uses + decay·w, where G adds up the gradients of all uses of the parameter.

    We step along `uses` times that. A smaller rate undoes it, or in Adagrad, which rescales, a larger ε.
    """
    if isinstance(optimizer, Adagrad):
        optimizer = replace(optimizer, rate_scale=rate_scale, epsilon=optimizer.epsilon * uses**2)
        return replace(parameter, optimizer=optimizer, weight_decay=decay * uses)
    return replace(parameter, optimizer=replace(optimizer, rate_scale=rate_scale / uses, l2=decay * uses))


def _rate(rate: Block) -> tuple[float, Schedule]:
    kind = rate["type"]
    if kind == "kFixed":
        return rate.non_negative("base_lr"), Schedule()
    if kind == "kUserChange":
        raise rate.error(
            "kUserChange needs user-defined code compiled into SINGA; use a built-in type", "type"
        )
    name = f"{kind[1:].lower()}_conf"
    if not rate.has(name):
        raise rate.error(f"{kind} needs a {name}", "type")
    conf = rate[name]
    if kind == "kFixedStep":
        return 1.0, _stages(conf)
    base = rate.non_negative("base_lr")
    match kind:
        case "kStep":
            return base, Schedule("discexp", _positive(conf, "gamma"), conf.whole("change_freq"))
        case "kLinear":
            return base, Schedule("ramp", conf.non_negative("final_lr"), conf.whole("change_freq"))
        case "kExponential":
            return base, Schedule("exp", 0.5, conf.whole("change_freq"))
        case "kInverse":
            return base, Schedule("poly", conf.non_negative("gamma"), conf.non_negative("pow"))
    return base, Schedule("poly", 1 / _positive(conf, "final_lr"), 1)


def _positive(conf: Block, name: str) -> float:
    if conf.number(name) < 1e-30:
        raise conf.error(f"{name} must be above 0, not {conf[name]}", name)
    return conf.number(name)


def _stages(conf: Block) -> Schedule:
    steps, rates = conf["step"], conf["step_lr"]
    if not steps or len(steps) != len(rates) or any(not 0 <= a < b for a, b in pairwise(steps)):
        raise conf.error("fixedstep_conf needs steps that rise from 0 or more, and a step_lr for each")
    last_steps = [*(step - 1 for step in steps[1:]), 2**31]
    with conf.blaming("step_lr"):
        return Schedule("manual", stages=tuple(zip(last_steps, rates, strict=True)))
