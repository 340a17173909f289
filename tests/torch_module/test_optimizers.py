"""PyTorch's optimizers, schedulers and GradScaler, against nn.EmbeddingBag."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from torch_module.twins import (
    ADAM,
    MOMENTUM,
    PLAIN,
    RATE,
    adam,
    assert_same,
    assert_trains_alike,
    batch,
    momentum,
    pair,
    plain,
    rows_of,
    torch,
)

import paddle_lite as pl

schedulers = torch.optim.lr_scheduler


def ordinary(net, step):
    net.step(batch(step))


@pytest.mark.parametrize("kind", [{}, {"foreach": True}, {"fused": True}], ids=str)
@pytest.mark.parametrize(
    ("rule", "torch_rule"),
    [
        (ADAM, adam),
        (replace(MOMENTUM, nesterov=True), partial(momentum, nesterov=True)),
        (replace(MOMENTUM, l2=0.1), partial(momentum, weight_decay=0.1)),
        (replace(PLAIN, learning_rate=1e-3), partial(plain, lr=1e-3, maximize=True)),
        (pl.Adagrad(learning_rate=RATE, epsilon=1e-20), partial(torch.optim.Adagrad, lr=RATE)),
    ],
)
def test_optimizers(rule, torch_rule, kind):
    def train(net, step):
        net.optimizer.zero_grad(set_to_none=False)
        (net(batch(step)) if step != 3 else net.head.weight.sum()).backward()
        net.optimizer.step()

    nets = pair(rule, partial(torch_rule, **kind), keyed=not rule.l2)  # unseen keys do not decay
    assert_trains_alike(nets, train)
    assert nets[0].optimizer.state_dict()["state"].keys() <= {1, 2}


def test_the_gradient_can_be_read_after_the_step_but_is_applied_once():
    ours, dense = pair()
    for step in range(3):
        ours(batch(step)).backward()
        ours.optimizer.step()
        ours.head.zero_grad()
        ours.optimizer.step()
        dense.step(batch(step))
        torch.testing.assert_close(ours.bag.weight.grad.norm(), dense.bag.weight.grad.norm())
    assert_same(ours, dense)


def test_a_hook_of_the_optimizer_can_clip():
    nets = pair()
    for net in nets:
        clip = partial(torch.nn.utils.clip_grad_value_, [*net.parameters()], 0.05)
        net.optimizer.register_step_pre_hook(lambda *_, clip=clip: clip())
    assert_trains_alike(nets, ordinary)


def closure_of(net, step):
    def closure():
        net.optimizer.zero_grad()
        loss = net(batch(step))
        loss.backward()
        return loss

    return closure


def test_closures():
    def train(net, step):
        closure = closure_of(net, step)
        return net.optimizer.step(closure) if step % 2 else net.optimizer.step(closure=closure)

    assert_trains_alike(pair(), train)


def test_lbfgs_is_refused_unless_the_table_is_frozen():
    nets = pair(torch_rule=partial(torch.optim.LBFGS, max_iter=2))
    with pytest.raises(pl.PaddleLiteError, match="LBFGS computes several gradients"):
        nets[0].optimizer.step(closure_of(nets[0], 0))
    for net in nets:
        net.bag.requires_grad_(False)
        net.optimizer.step(closure_of(net, 0))
    assert_same(*nets)


def test_weight_decay_needs_the_tables_own():
    nets = pair(ADAM, torch.optim.AdamW)
    with pytest.raises(pl.PaddleLiteError, match=r"l2=0\.01"):
        ordinary(nets[0], 0)
    assert_same(*nets)


def test_l2_takes_the_place_of_decoupled_weight_decay():
    torch_rule = partial(torch.optim.AdamW, lr=RATE, eps=1e-14, weight_decay=0.005)
    assert_trains_alike(pair(replace(ADAM, l2=0.005), torch_rule), ordinary)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_gradient_scaling(fused, clipped, keyed):
    def train(net, step):
        net.optimizer.zero_grad()
        # Only the table's gradient overflows.
        loss = net(batch(step)) + (1e38 if step == 2 else 0) * net.bag(batch(step)).sum()
        net.scaler.scale(loss).backward()
        if clipped:
            net.scaler.unscale_(net.optimizer)
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        net.scaler.step(net.optimizer)
        net.scaler.update()
        return net.scaler.get_scale()

    nets = pair(torch_rule=partial(momentum, fused=fused), keyed=keyed)
    for net in nets:
        net.scaler = torch.amp.GradScaler("cpu")
    assert_trains_alike(nets, train)
    assert nets[0].scaler.get_scale() == 2**15


class WarmUpByHand:
    def __init__(self, optimizer):
        self.groups = optimizer.param_groups
        self.groups[0]["lr"] = 0

    def step(self):
        self.groups[0]["lr"] += RATE / 4


class Plateau(schedulers.ReduceLROnPlateau):
    def step(self):
        super().step(1.0)


HALVING = partial(schedulers.StepLR, step_size=2, gamma=0.5)
PLATEAU = partial(Plateau, patience=1)


def scheduled(net, step):
    net.step(batch(step))
    net.scheduler.step()


@pytest.mark.parametrize(
    "scheduler",
    [
        HALVING,
        PLATEAU,
        WarmUpByHand,
        partial(schedulers.LambdaLR, lr_lambda=lambda step: step / 4),
        partial(schedulers.CosineAnnealingLR, T_max=5),
        partial(schedulers.OneCycleLR, max_lr=0.05, total_steps=10, cycle_momentum=False),
        partial(schedulers.CyclicLR, base_lr=0.001, max_lr=0.05, step_size_up=2, cycle_momentum=False),
    ],
)
@pytest.mark.parametrize(("rule", "torch_rule"), [(ADAM, adam), (PLAIN, plain)])
def test_schedulers(scheduler, rule, torch_rule):
    nets = pair(rule, torch_rule)
    for net in nets:
        net.scheduler = scheduler(net.optimizer)
    assert_trains_alike(nets, scheduled)


@pytest.mark.parametrize("scheduler", [HALVING, PLATEAU])
def test_a_table_with_another_rate_follows_the_factor_across_a_resume(scheduler):
    def with_groups(net):
        groups = [{"params": net.bag.parameters(), "lr": 3 * RATE}, {"params": net.head.parameters()}]
        return plain(groups if net is dense else net.parameters())

    ours, dense = nets = pair(replace(PLAIN, learning_rate=3 * RATE), plain)
    for net in nets:
        net.optimizer = with_groups(net)
        net.scheduler = scheduler(net.optimizer)
    assert_trains_alike(nets, scheduled, 4)
    saved = copy.deepcopy((ours.optimizer.state_dict(), ours.scheduler.state_dict()))
    ours.optimizer = with_groups(ours)
    ours.scheduler = scheduler(ours.optimizer)
    ours.optimizer.load_state_dict(saved[0])
    ours.scheduler.load_state_dict(saved[1])
    assert_trains_alike(nets, scheduled, 4)


def test_a_table_with_its_own_schedule_is_not_scheduled_twice():
    nets = pair(replace(PLAIN, schedule=pl.Schedule("discexp", 0.5, 2, in_steps=True)), plain)
    for net in nets:
        net.scheduler = HALVING(net.optimizer)
    assert_trains_alike(nets, scheduled)


@pytest.mark.parametrize(
    ("rule", "scheduler", "remedy"),
    [
        (replace(ADAM, learning_rate=0.5), WarmUpByHand, "initial_lr"),
        (ADAM, partial(schedulers.OneCycleLR, max_lr=0.05, total_steps=10), "cycle_momentum=False"),
    ],
)
def test_schedules_that_a_table_cannot_follow_are_refused(rule, scheduler, remedy):
    net = pair(rule, adam)[0]
    net.scheduler = scheduler(net.optimizer)
    scheduled(net, 0)
    before = rows_of(net.bag)
    with pytest.raises(pl.PaddleLiteError, match=remedy):
        scheduled(net, 1)
    np.testing.assert_array_equal(rows_of(net.bag), before)
