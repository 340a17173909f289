"""Several jobs at one server."""

import time
from pathlib import Path

import pytest
from support.cluster import JOIN_ALONE, TIMEOUT, assert_same_model

from paddle_lite import train
from paddle_lite.cluster.addresses import server_addresses
from paddle_lite.cluster.agreement import JobIdentity
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Init, Job, Parameter
from paddle_lite.job.json import job_to_json
from paddle_lite.training.flags import TrainFlags

MPIRUN = {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "7"}
SRUN = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
SRUN_OF_ONE = SRUN | {"SLURM_STEP_NUM_TASKS": "1"}


def test_a_trainer_of_another_job_is_refused_and_the_first_job_goes_on(cluster, model):
    (server,) = cluster.servers(1)

    def trainer(number, save_dir):
        flags = {"local": 0, "pservers": server.address, "num_gradient_servers": 2, "trainer_id": number}
        return cluster.command("train", config=model, save_dir=save_dir, **flags)

    first = trainer(0, "ours")
    server.until("Waiting for the other trainers")
    refusal = trainer(1, "theirs").ends(1)
    assert f"another job, with --save_dir={Path.cwd()}/ours, but this trainer has" in refusal
    trainer(1, Path.cwd() / "ours").ends()
    first.ends()
    assert_same_model(
        "ours/pass-00001", train(model, config_args="batch_size=8", save_dir="local").checkpoint
    )


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({}, {}, True),
        ({}, {"folder": "other"}, False),
        ({"job": "test", "init_model_path": "a"}, {"job": "test", "init_model_path": "b"}, False),
        ({"job": "test", "model_list": "a"}, {"job": "test", "model_list": "b"}, False),
        (MPIRUN, MPIRUN | {"folder": "other"}, True),
        (MPIRUN, MPIRUN | {"PMIX_NAMESPACE": "8"}, False),
        (SRUN, SRUN | {"folder": "other"}, True),
        (SRUN, SRUN | {"SLURM_STEP_ID": "1"}, False),
        (SRUN_OF_ONE, SRUN_OF_ONE | {"SLURM_STEP_ID": "1"}, True),
        (SRUN_OF_ONE, SRUN_OF_ONE | {"folder": "other"}, False),
    ],
)
def test_what_makes_two_trainers_one_job(first, second, same):
    def identity(folder=".", **given):
        Path(folder).mkdir(exist_ok=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            for name in [name for name in given if name.isupper()]:
                patch.setenv(name, given.pop(name))
            return JobIdentity.of(Job((), (), (), (), 1), TrainFlags(num_gradient_servers=2, **given))

    if same:
        identity(**first).check_same(identity(**second))
    else:
        with pytest.raises(BadMessage, match="another job"):
            identity(**first).check_same(identity(**second))


@pytest.mark.parametrize("ending", ["leave", "abort"])
def test_a_server_frees_the_model_of_a_job_that_has_ended(cluster, ending):
    (server,) = cluster.servers(1)
    connections = Connections(server_addresses(server.address, 0), JobKey(), 60, TIMEOUT)
    idle, table = server.megabytes(), Parameter("table", 400_000, 100, Init(spread=1), None)
    job = {"op": "create", "job": job_to_json(Job((), (table,), (), (), 1)), "tables": ["table"], "seed": 1}
    place = {"samples": 0, "passes": 0, "shared_data": False, "servers": 1, "server": 0}
    connections.ask(0, Message(JOIN_ALONE))
    connections.ask(0, Message(job | place))
    connections.send(0, Message({"op": ending, "lost": False, "cause": "a mistake"}))
    connections.close()
    assert server.megabytes("VmHWM") > idle + 140
    deadline = time.monotonic() + 30
    while server.megabytes() > idle + 30:
        assert time.monotonic() < deadline
        time.sleep(0.05)
