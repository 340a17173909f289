"""Trainers that are given different settings."""

from dataclasses import replace

import pytest
from support.cluster import contents

from paddle_lite.cluster.agreement import common_settings
from paddle_lite.config.load import load_config
from paddle_lite.job import Net, Steps
from paddle_lite.training.flags import TrainFlags


def test_flags_that_give_way_to_trainer_0s_are_named(cluster, model):
    servers, job = cluster.servers(1), {"config": model, "seed": 5, "save_dir": "same"}
    cluster.train_each(3, servers, [job])
    job, own = job | {"save_dir": "out"}, [{"save_only_one": 1}, {"seed": 6}, {}]
    logs = [trainer.ends() for trainer in cluster.trainers(3, servers, own.__getitem__, **job)]
    assert "no effect, because the job takes trainer 0's: --seed\n" in logs[1]
    assert "no effect" not in logs[0] + logs[2]
    assert contents("out/pass-00001") == contents("same/pass-00001")


def test_a_distributed_test_names_a_seed_that_differs(cluster, model):
    flags = {"config": model, "job": "test", "distribute_test": 1}
    for trainer in cluster.trainers(2, cluster.servers(1), lambda each: {"seed": 5 + each}, **flags):
        assert "--seed is " in trainer.ends(1)


@pytest.mark.parametrize(
    "change", [{"outputs": ("label",)}, {"steps": Steps(10)}, {"test_net": Net((), (), (), ())}], ids=str
)
def test_what_shapes_the_cost_or_the_rounds_is_compared(model, change):
    job, flags = load_config(str(model), {}).job, TrainFlags()
    ours, theirs = common_settings(job, flags), common_settings(replace(job, **change), flags)
    assert {name.partition(".")[0] for name in ours | theirs if ours.get(name) != theirs.get(name)} == set(
        change
    )
