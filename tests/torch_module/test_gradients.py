"""What PyTorch code does with parameters and gradients, against nn.EmbeddingBag."""

import numpy as np
import pytest
from torch_module.twins import (
    ADAM,
    MOMENTUM,
    ROWS,
    WIDTH,
    EmbeddingBag,
    adam,
    assert_same,
    assert_trains_alike,
    batch,
    momentum,
    pair,
    plain,
    torch,
    with_step,
)

import paddle_lite as pl

utils = torch.nn.utils


def two_calls(net, step):
    (net(batch(step)) + net(batch(step + 100))).backward()


def forwards_before_backwards(net, step):
    for loss in [net(batch(step + part)) for part in range(3)]:
        loss.backward()


def accumulation(net, step):
    for part in range(3):
        net(batch(step + part)).backward()
        utils.clip_grad_norm_(net.parameters(), 2.0)


def backward_twice(net, step):
    loss = net(batch(step))
    loss.backward(retain_graph=True)
    loss.backward(inputs=[net.bag.weight])


def backward_to_the_head_alone(net, step):
    net(batch(step)).backward(inputs=[net.head.weight])
    net(batch(step + 100)).backward()


def discarded_gradient(net, step):
    net(batch(step + 100)).backward()
    net.zero_grad(set_to_none=step % 2 == 0)
    net(batch(step)).backward()


def validation_in_between(net, step):
    net(batch(step)).backward()
    net(batch(step + 200))
    with torch.inference_mode():
        net(batch(step + 100))
        norm = net.bag.weight.grad.data.norm().item()
    net.bag.weight.grad.mul_(0.5)
    return norm


def frozen_at_times(net, step):
    net.bag.requires_grad_(step % 3 > 0)
    net(batch(step)).backward()


def rescaled(net, step):
    (net(batch(step)) * 24).backward()
    for parameter in net.parameters():
        parameter.grad /= 2
        parameter.grad.data /= 2
        parameter.grad.data = parameter.grad.data / 2
        parameter.grad = parameter.grad / torch.tensor(3)


def another_optimizer_steps(net, step):
    net(batch(step)).backward()
    torch.optim.SGD([torch.nn.Parameter(torch.ones(1))]).step()
    net(batch(step + 1)).backward()


def gradient_of_other_inputs_first(net, step):
    weights = torch.ones(batch(step).shape, requires_grad=True)
    loss = net(batch(step), None, weights)
    (found,) = torch.autograd.grad(loss, weights, retain_graph=True)
    loss.backward()
    return found


def gradients_by_hand(net, step):
    parameters = [*net.parameters()]
    first, second = (torch.autograd.grad(net(batch(step + part)), parameters) for part in range(2))
    assert net.bag.weight.grad is None
    for parameter, one, other in zip(parameters, first, second, strict=True):
        parameter.grad = (one + other) / 2
    return first[0].norm()


def hook_that_clamps(net, step):
    kept = []
    with net.bag.weight.register_hook(lambda grad: kept.append(grad.clamp(-0.3, 0.3)) or kept[-1]):
        two_calls(net, step)
    net.bag.weight.grad.mul_(0.5)
    return kept[0].norm()


def penalty_on_the_gradient_of_the_output(net, step):
    pooled = net.bag(batch(step))
    loss = net.head(torch.tanh(pooled)).square().sum()
    (loss + torch.autograd.grad(loss, pooled, create_graph=True)[0].square().sum()).backward()


def checkpointed(net, step):
    weights = torch.ones(batch(step).shape, requires_grad=True)
    torch.utils.checkpoint.checkpoint(net, batch(step), None, weights, use_reentrant=step % 2 == 0).backward()


def autocast(net, step):
    with torch.autocast("cpu"):
        loss = net(batch(step))
    loss.backward()


def anomaly_detection(net, step):
    with torch.autograd.set_detect_anomaly(True):
        two_calls(net, step)


def statistics(net, step):
    two_calls(net, step)
    grad = net.bag.weight.grad
    found = grad.norm(), torch.norm(grad.detach(), 1), grad.pow(2).sum(), grad.abs().max(), grad.abs().min()
    return *found, grad.isfinite().all(), grad.isnan().any(), (grad != 0).sum()


def repaired(net, step):
    two_calls(net, step)
    grad = net.bag.weight.grad
    grad.masked_fill_(grad > 0.2, torch.nan).nan_to_num_()


@pytest.mark.parametrize(
    "habit",
    [
        two_calls,
        forwards_before_backwards,
        accumulation,
        backward_twice,
        backward_to_the_head_alone,
        discarded_gradient,
        validation_in_between,
        frozen_at_times,
        rescaled,
        another_optimizer_steps,
        gradient_of_other_inputs_first,
        gradients_by_hand,
        hook_that_clamps,
        penalty_on_the_gradient_of_the_output,
        checkpointed,
        autocast,
        anomaly_detection,
        statistics,
        repaired,
    ],
)
@pytest.mark.parametrize("keyed", [False, True])
def test_idioms_of_sparse_cost(habit, keyed):
    assert_trains_alike(pair(mode="sum", keyed=keyed), with_step(habit))


@pytest.mark.parametrize("norm_type", [1, 2, "inf", None])
@pytest.mark.parametrize("foreach", [None, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_clipping(norm_type, foreach, keyed):
    def clipped(net, step):
        two_calls(net, step)
        if norm_type is None:
            return utils.clip_grad_value_(net.parameters(), 0.1, foreach)
        return utils.clip_grad_norm_(net.parameters(), 1.0, norm_type, True, foreach)

    assert_trains_alike(pair(mode="sum", keyed=keyed), with_step(clipped))


def l2_penalty(net, step):
    (net(batch(step)) + 0.1 * sum(each.square().sum() for each in net.parameters())).backward()


def l1_penalty_apart(net, step):
    losses = [net(batch(step)), 0.1 * sum(each.abs().sum() for each in net.parameters())]
    for loss in losses[:: 1 if step % 2 else -1]:
        loss.backward()


def penalty_on_one_vector(net, step):
    (net(batch(step)) + utils.parameters_to_vector(net.parameters()).norm()).backward()


def decay_by_hand(net, step):
    net(batch(step)).backward()
    for parameter in net.parameters():
        parameter.grad.add_(parameter.data, alpha=0.1)


def adaptive_clipping(net, step):
    net(batch(step)).backward()
    weight = net.bag.weight
    limit, norm = (each.detach().norm(dim=1, keepdim=True) for each in (0.1 * weight, weight.grad))
    weight.grad.copy_(torch.where(norm > limit, weight.grad * limit / norm.clamp(min=1e-6), weight.grad))


def noise(net, step):
    net(batch(step)).backward()
    torch.manual_seed(step)
    net.bag.weight.grad += torch.randn_like(net.bag.weight.grad)


def shifted_gradient(net, step):
    net(batch(step)).backward()
    grad = net.bag.weight.grad.add_(0.1)
    return grad.sum(), grad.norm(), grad.mean()


def some_rows_frozen(net, step):
    net(batch(step)).backward()
    net.bag.weight.grad[: ROWS // 2] = 0


def tied_output_layer(net, step):
    logits = torch.nn.functional.linear(net.bag(batch(step)), net.bag.weight)
    torch.nn.functional.cross_entropy(logits, batch(step + 1)[:, 0]).backward()


def weights_written(net, step):
    net.bag.weight.data.clamp_(-0.4, 0.4)
    torch.manual_seed(step)
    torch.nn.init.normal_(net.bag.weight.data[step])
    net(batch(step)).backward()


def step_by_hand(net, step):
    net(batch(step)).backward()
    with torch.no_grad():
        for parameter in net.parameters():
            parameter -= 0.01 * parameter.grad
    net.zero_grad()


@pytest.mark.parametrize(
    "habit",
    [
        l2_penalty,
        l1_penalty_apart,
        penalty_on_one_vector,
        decay_by_hand,
        adaptive_clipping,
        noise,
        shifted_gradient,
        some_rows_frozen,
        tied_output_layer,
        weights_written,
        step_by_hand,
    ],
)
def test_idioms_that_need_the_whole_matrix(habit):
    assert_trains_alike(pair(mode="sum"), with_step(habit))
    assert_trains_alike(pair(ADAM, adam, mode="sum"), with_step(habit))
    with pytest.raises(pl.PaddleLiteError, match="a keyed table has none"):
        with_step(habit)(pair(keyed=True)[0], 0)


def test_no_row_is_imagined_when_all_are_touched():
    found = []
    for net in pair(mode="sum"):
        net.bag(torch.arange(ROWS)[None]).sum().backward()
        found.append(net.bag.weight.grad.min().item())
    assert found == [1, 1]


def test_a_second_derivative_is_refused():
    net, weights = pair(mode="sum")[0], torch.ones(batch(0).shape, requires_grad=True)
    loss = net.bag(batch(0), None, weights).sum()
    (first,) = torch.autograd.grad(loss, weights, create_graph=True)
    with pytest.raises(pl.PaddleLiteError, match="no second derivative"):
        (loss + first.square().sum()).backward()


@pytest.mark.parametrize("decay", [None, 0.8])
def test_averaged_models(decay):
    nets, tools = pair(), torch.optim.swa_utils
    averaging = decay and tools.get_ema_multi_avg_fn(decay)
    for net in nets:
        net.step(batch(100))
    averages = [tools.AveragedModel(net, multi_avg_fn=averaging) for net in nets]
    for net, average in zip(nets, averages, strict=True):
        for step in range(6):
            net.step(batch(step))
            average.update_parameters(net)
    assert_same(*(average.module for average in averages))
    assert_same(*nets)


def test_two_modules_can_share_a_table():
    def both(net, step):
        (net(batch(step)) + net.other(batch(step + 1)).square().sum()).backward()

    ours, dense = pair(mode="sum")
    ours.other, dense.other = EmbeddingBag(ROWS, WIDTH, MOMENTUM), torch.nn.EmbeddingBag(ROWS, WIDTH)
    ours.other.weight, dense.other.weight = ours.bag.weight, dense.bag.weight
    assert_trains_alike((ours, dense), with_step(both))


def test_a_gradient_that_nothing_takes_is_kept_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("paddle_lite.torch.gradient._UNMERGED_BYTES", 0)
    nets = pair(torch_rule=lambda parameters: momentum([*parameters][1:]))
    for step in range(100):
        for net in nets:
            net.step(batch(step))
        assert sum(len(bags.ids) for bags, _ in nets[0].bag.weight.grad.contents.lookups) < 4 * ROWS
    assert_same(*nets)
    np.testing.assert_allclose(*(net.bag.weight.grad.numpy() for net in nets), atol=1e-5)


def test_merging_keeps_the_counts_of_keys_and_of_samples():
    rule = pl.Momentum(schedule=pl.Schedule("poly", 0.5, 1))
    bags = [EmbeddingBag(pl.Keyed(min_count=3), WIDTH, rule, mode="sum") for _ in range(2)]
    for bag in bags:
        for ids in ([[7, 7], [8, 9]], [[7, 8]]):
            bag(torch.tensor(ids)).sum().backward()
            if bag is bags[0]:
                bag.weight.grad.mul_(1)
        bag.step()
        assert bag.table.keys().tolist() == [7]
    np.testing.assert_array_equal(*(bag.table.to_numpy() for bag in bags))


def test_a_dense_gradient_cannot_count_samples():
    net = pair(pl.Momentum(schedule=pl.Schedule("poly", 0.5, 1)), plain)[0]
    with pytest.raises(pl.PaddleLiteError, match="in_steps=True"):
        with_step(l2_penalty)(net, 0)
