import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.cluster import last_record, weights

from paddle_lite import train
from paddle_lite.cluster.addresses import server_addresses
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message
from paddle_lite.cluster.trainer.remote_store import RemoteStore, Route
from paddle_lite.job import ClusterSettings, Init, Job, Keyed, Parameter
from paddle_lite.job.json import job_to_json
from paddle_lite.optim import Momentum, Progress
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.training.modes import Mode

A9A = """
from paddle_lite.config import *
is_async = get_config_arg("async", bool, False)
settings(batch_size=64, learning_method="adagrad", learning_rate=0.05, is_async=is_async)
Settings(num_batches_per_send_parameter=get_config_arg("local_steps", int, 1), num_passes=2)
Settings(center_parameter_update_method=get_config_arg("center", str, "average"))
TrainData(GeneratedClicks(samples=1, ids_per_sample=1, stream=0))
hidden = fc_layer(data_layer("features", 124), 8)
outputs(classification_cost(fc_layer(hidden, 2, act=SoftmaxActivation()), data_layer("label", 2)))
"""


def test_every_mode_reaches_the_local_accuracy_on_a9a(cluster, shared_data):
    Path("a9a.py").write_text(A9A)
    job = {
        "config": "a9a.py",
        "train_data": shared_data / "a9a/a9a.gz",
        "test_data": shared_data / "a9a/a9a.t.gz",
    }
    modes = {
        "async": {"config_args": "async=1"},
        "stale": {"staleness": 2},
        "average": {"config_args": "local_steps=4"},
        "elastic": {"config_args": "local_steps=4,center=elastic_average"},
    }
    cluster.train_each(
        2, cluster.servers(2), [job | mode | {"save_dir": name} for name, mode in modes.items()]
    )
    local = train(**job).test.evaluators
    assert local["classification_error_evaluator"] < 0.16
    for name in modes:
        assert last_record(name, "test")["evaluators"] == pytest.approx(local, abs=0.01), name


def test_one_asynchronous_or_averaging_trainer_learns_what_it_would_locally(cluster, model):
    """None of its gradients is discarded, and with a rate of 1 the centre follows it."""
    modes = ["async=1", "local_steps=3"]
    jobs = [{"config": model, "config_args": mode, "save_dir": str(each)} for each, mode in enumerate(modes)]
    halves = [jobs[1] | {"save_dir": "2"} | half for half in ({"num_passes": 1}, {"resume": 1})]
    cluster.train_each(1, cluster.servers(1), jobs + halves)
    local = weights(train(model, save_dir="local").checkpoint)
    for folder in "012":
        for name, values in weights(f"{folder}/pass-00001").items():
            np.testing.assert_allclose(values, local[name], atol=2e-5, err_msg=f"{folder}: {name}")


@pytest.mark.parametrize(("trainers", "first_discarded"), [(1, 2), (2, 3), (4, 6), (40, 60)])
def test_only_async_sgd_discards_lagged_gradients(trainers, first_discarded):
    settings = ClusterSettings(algorithm="async_sgd")
    assert (
        next(lag for lag in itertools.count(1) if Mode(settings, None).discards(lag, trainers))
        == first_discarded
    )
    assert not Mode(settings, 3).discards(1000, trainers)


@pytest.mark.parametrize("staleness", [0, 2])
def test_a_recorded_history_keeps_the_staleness_guarantee(cluster, staleness):
    """Row t counts trainer t's updates. Trainer 0 moves only once the others can go no further."""
    trainers, clocks = 3, 30
    table = Parameter("counts", trainers, 1, Init(), Momentum(learning_rate=1))
    addresses = server_addresses(",".join(server.address for server in cluster.servers(2)), 0)
    create = {
        "op": "create",
        "job": job_to_json(Job((), (table,), (), (), 1)),
        "tables": ["counts"],
        "seed": 1,
    }
    create |= {"samples": 0, "passes": 0, "shared_data": False, "servers": 2, "staleness": staleness}
    settings = {"--num_gradient_servers": trainers, "--ports_num": 1}

    def history(trainer):
        connections = Connections(addresses, JobKey(), 60, 300)
        connections.ask_all(
            Message({"op": "join", "trainer": trainer, "start_timeout": 300, "settings": settings})
        )
        if not trainer:
            connections.ask_each({server: Message(create | {"server": server}) for server in range(2)})
        connections.ask(0, Message({"op": "gather"}))
        store, reads = RemoteStore(connections, [table], ["counts"], 1), []
        every_row = store.prepare([Lookup("counts", Bags(np.arange(trainers)))], 1)
        store.expect(every_row)
        for clock in range(clocks):
            reads.append(store.lookup(every_row, True)[0][:, 0])
            while not trainer and store.parameter("counts").read(1, trainers, scoring=True).min() < min(
                clock + staleness + 1, clocks
            ):
                pass
            store.update(every_row, [-np.eye(trainers, dtype=np.float32)[:, [trainer]]], {}, Progress(0, 0))
        connections.ask_all(Message({"op": "leave"}))
        connections.close()
        return np.array(reads)

    with ThreadPoolExecutor(trainers) as pool:
        histories = list(pool.map(history, range(trainers), timeout=300))
    for trainer, reads in enumerate(histories):
        assert reads[:, trainer].tolist() == list(range(clocks))  # its own updates
        behind = np.arange(clocks) - reads.min(axis=1)
        assert behind.max() == staleness if trainer else behind.max() == 0


@pytest.mark.parametrize("keyed", [None, Keyed()])
@pytest.mark.parametrize("servers", [2, 3, 8])
def test_multiples_of_the_server_count_spread_evenly(servers, keyed):
    table = Parameter("table", 0 if keyed else 10**6, 1, Init(), None, keyed=keyed)
    ids = np.repeat(np.arange(20_000) * servers, 2)
    sent = Route(table, [Bags(ids)], range(servers), 1).ids
    assert sum(map(len, sent.values())) == 20_000
    assert [len(sent[server]) for server in range(servers)] == pytest.approx(
        [20_000 / servers] * servers, rel=0.1
    )
