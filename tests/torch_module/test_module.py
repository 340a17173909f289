"""What the module looks up, saves and refuses."""

import copy
import io
import pickle

import numpy as np
import pytest
from torch_module.twins import (
    ADAM,
    BAGS,
    ROWS,
    VALUES,
    WIDTH,
    EmbeddingBag,
    Net,
    adam,
    assert_same,
    assert_trains_alike,
    batch,
    momentum,
    pair,
    plain,
    torch,
)

import paddle_lite as pl


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("padding_idx", [None, -2])
@pytest.mark.parametrize("offsets", [None, [0, 5, 5, 6], [0, 0, 7, 12, 12]])
def test_training_gives_the_dense_result(mode, padding_idx, offsets):
    nets = pair(ADAM, adam, mode=mode, padding_idx=padding_idx, include_last_offset=len(offsets or ()) > BAGS)
    for step in range(30):
        ids = batch(step)
        for net in nets:
            net.step(*((ids.ravel().int(), torch.tensor(offsets).int()) if offsets else (ids,)))
    assert_same(*nets)


def test_per_sample_weights_get_their_gradient():
    nets = pair(ADAM, adam, mode="sum", padding_idx=int(batch(0)[1, 1]))
    for step in range(5):
        weights = [torch.linspace(-1, 2, 12).reshape(BAGS, 3).requires_grad_() for _ in nets]
        for net, own in zip(nets, weights, strict=True):
            net.step(batch(step), None, own)
        np.testing.assert_allclose(weights[0].grad, weights[1].grad, atol=2e-5)
    assert_same(*nets)


def test_step_without_a_torch_optimizer_applies_once():
    bag = EmbeddingBag(3, 1, pl.Momentum(learning_rate=0.5), mode="sum", values=np.zeros((3, 1)))
    bag(torch.tensor([[0, 2, 2]])).sum().backward()
    bag.step()
    bag.step()
    assert bag.table.to_numpy().ravel().tolist() == [-0.5, 0, -1]


@pytest.mark.parametrize("rows", [ROWS, pl.Keyed(min_count=2)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_saved_and_copied_modules_continue_exactly(rows, dtype):
    def fresh(seed):
        rule = pl.Adam(l2=0.01, average=pl.ModelAverage(0.5))
        return Net(EmbeddingBag(rows, WIDTH, rule, dtype=dtype, seed=seed), plain)

    original, resumed, file = fresh(1), fresh(2), io.BytesIO()
    for step in range(6):
        original.step(batch(step))
    torch.save(original.state_dict(), file)
    copied, unpickled = copy.deepcopy(original), pickle.loads(pickle.dumps(original))
    file.seek(0)
    resumed.load_state_dict(torch.load(file, weights_only=True))
    for net in (original, resumed, copied, unpickled):
        for step in range(6, 12):
            net.step(batch(step))
    for net in (resumed, copied, unpickled):
        for scoring in (False, True):
            np.testing.assert_array_equal(*(n.bag.table.to_numpy(scoring=scoring) for n in (net, original)))


@pytest.mark.parametrize("other", [(11, 2, pl.Adam()), (10, 1, pl.Adam()), (10, 2, pl.Adagrad())])
def test_a_state_that_does_not_fit_changes_nothing(other):
    bag = EmbeddingBag(10, 2, pl.Adam())
    before = bag.table.to_numpy()
    with pytest.raises(pl.PaddleLiteError, match="does not fit"):
        bag.load_state_dict(EmbeddingBag(*other).state_dict())
    np.testing.assert_array_equal(bag.table.to_numpy(), before)


def test_unseen_keys_are_zeros_in_eval():
    bag, keys = EmbeddingBag(pl.Keyed(), 2, pl.Adam()), torch.tensor([[-(2**62), 7]])
    assert bag(keys).any()
    assert not bag.eval()(keys).any()


def test_mistakes_are_named():
    bag, ids = EmbeddingBag(10, 2, pl.Adam()), torch.tensor([1, 2, 3])
    for message, call in {
        "1-D offsets": lambda: bag(ids),
        "outside 0 to 9": lambda: bag(ids[None] + 7),
        "integers": lambda: bag(ids[None].float()),
        "start with 0": lambda: bag(ids, torch.tensor([1])),
        "mode='sum'": lambda: bag(ids[None], None, torch.ones(1, 3)),
        "'sum' or 'mean'": lambda: EmbeddingBag(10, 2, pl.Adam(), mode="max"),
        "share_memory": lambda: copy.deepcopy(bag).share_memory()(ids[None]),
        "data.copy_": lambda: setattr(bag.weight, "data", torch.zeros(10, 2)),
        "reshape a table": lambda: bag.weight.detach().t_(),
        "not a table": lambda: torch.func.functional_call(bag, {"weight": torch.zeros(10, 2)}, ids[None]),
        "float32": lambda: bag.half()(ids[None]),
    }.items():
        with pytest.raises(pl.PaddleLiteError, match=message):
            call()


def test_a_state_that_older_versions_saved_loads():
    trained, fresh = pair()[0], pair()[0]
    trained.step(batch(0))
    fresh.load_state_dict(trained.state_dict() | {"bag.handle": torch.zeros(1)})
    np.testing.assert_array_equal(fresh.bag.table.to_numpy(), trained.bag.table.to_numpy())
    assert [id(each) for each in fresh.bag.parameters()] == [id(fresh.bag.handle)]


def test_a_module_that_older_versions_pickled_trains():
    ours, dense = pair()
    old = torch.nn.Module()
    old.table, old.handle, old._gradients = ours.bag.table, torch.nn.Parameter(torch.zeros(1)), []
    old.mode, old.include_last_offset, old.padding_idx = "mean", False, None
    bag = EmbeddingBag.__new__(EmbeddingBag)
    bag.__setstate__(vars(old))
    assert_trains_alike((Net(bag, momentum), dense), lambda net, step: net.step(batch(step)))


def test_the_state_of_a_dense_module_loads():
    ours, dense = pair()
    dense.step(batch(0))
    ours.load_state_dict(dense.state_dict())
    assert_same(ours, dense)
    for state, message in [
        ({"weight": torch.zeros(1, WIDTH)}, "size mismatch"),
        ({}, "Missing key"),
        (ours.bag.state_dict() | {"other": 1}, "Unexpected key"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            ours.bag.load_state_dict(state)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_weight_reads_as_the_matrix(mode):
    weight = pair()[0].bag.weight
    with mode():
        for found in (
            weight.detach().cpu().numpy(),
            weight.tolist(),
            weight.T.reshape(WIDTH, -1).T,
            torch.stack(weight.data.unbind()),
            pickle.loads(pickle.dumps(weight.detach())),
            copy.deepcopy(weight.data),
        ):
            np.testing.assert_array_equal(found, VALUES)
    np.testing.assert_array_equal(np.from_dlpack(weight.detach().T), VALUES.T)
    with pytest.raises(ValueError, match="read-only"):
        weight.detach().numpy()[0] = 0


@pytest.mark.parametrize("rule", [pl.Ftrl(), pl.Adam(average=pl.ModelAverage(0.5))])
def test_weights_that_follow_from_the_state_cannot_be_set(rule):
    net = pair(rule)[0]
    net.step(batch(0))
    with pytest.raises(pl.PaddleLiteError, match="cannot be set"):
        net.bag.weight.data.mul_(2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "capture",
    [
        torch.jit.trace,
        torch.export.export,
        lambda net, _: torch.fx.symbolic_trace(torch.nn.Sequential(net.bag)),
    ],
)
def test_a_graph_cannot_hold_the_table(capture):
    with pytest.raises(pl.PaddleLiteError, match="from_pretrained"):
        capture(pair()[0], (batch(0),))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_remedy_for_graphs_works():
    net = pair()[0]
    net.step(batch(0))
    expected = net(batch(1))
    net.bag = torch.nn.EmbeddingBag.from_pretrained(net.bag.weight.detach().clone(), mode=net.bag.mode)
    torch.testing.assert_close(torch.jit.trace(net, batch(0))(batch(1)), expected)


@pytest.mark.filterwarnings("ignore:The .grad attribute", "ignore::DeprecationWarning")
def test_a_compiled_step_trains_alike():
    def train(net, step):
        net.optimizer.zero_grad()
        loss = net(ids[step]) + 0.01 * net.bag.weight.square().sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        net.optimizer.step()

    ids, nets, compiled = (
        torch.stack([*map(batch, range(3))]),
        pair(),
        torch.compile(train, backend="aot_eager"),
    )
    assert_trains_alike(
        nets, lambda net, step: (compiled if net is nets[0] else train)(net, torch.tensor(step)), 3
    )
    with pytest.raises(torch._dynamo.exc.Unsupported, match="disable"):
        torch.compile(nets[0].bag, backend="eager", fullgraph=True)(batch(0))
