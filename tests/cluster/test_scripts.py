"""Users' command lines. They name fixed ports, so each test has a network namespace of its own."""

import shutil
import sys
from pathlib import Path

import pytest
from support.cluster import assert_same_model
from support.command import COMMAND, as_flags, run_command

from paddle_lite import train

PSERVER = """pserver --num_gradient_servers=2 --nics=lo --port=7164 --ports_num=1 --ports_num_for_sparse=1
    --pserver_num_threads=5 --rdma_tcp=tcp --comment=job1"""
TRAIN = """train --num_gradient_servers=2 --pservers=127.0.0.1 --rdma_tcp=tcp --nics=lo --saving_period=1
    --port=7164 --ports_num=1 --local=0 --comment=job1 --dot_period=1000 --log_period=1000 --num_passes=3
    --trainer_count=10 --ports_num_for_sparse=1 --use_sparse_updater=1 --use_old_updater=1
    --enable_grad_sparse_update=50000000 --grad_sparse_update_max_sparse_rate=0.50
    --load_missing_parameter_strategy=rand --config=conf/trainer_config.conf --save_dir=./output
    --python_path=./python-gcc345 --python_bin=python2.7 --use_gpu=0"""
TEST = """train --job=test --test_pass=0 --test_wait=1 --distribute_test=0 --start_pserver=0 --num_passes=500
    --config=conf/trainer_config.conf --save_dir=./output"""


@pytest.mark.parametrize(
    "more", ["", "--start_pserver=1 --loadsave_parameters_in_pserver --distribute_test=1"]
)
def test_v1_command_lines_in_any_order(inside, model, more):
    Path("conf").mkdir()
    shutil.copy(model, "conf/trainer_config.conf")
    words = f"{TRAIN.replace('--ports_num_for_sparse=1', '') if more else TRAIN} {more}".split()
    tester = inside(COMMAND, *TEST.split())
    # As in v1, a trainer need not name the server's sparse ports.
    own_flags = [["--trainer_id=1", "--ports_num_for_sparse=0"], ["--trainer_id=0"]]
    trainers = [inside(COMMAND, *words, *each) for each in own_flags]
    trainers[0].until("is connecting")
    server = None if more else inside(COMMAND, *PSERVER.split())
    for trainer in trainers:
        trainer.ends()
    assert " Pass=2 samples=50 " in tester.ends()
    assert_same_model(
        "output/pass-00002",
        train(model, config_args="batch_size=8", num_passes=3, save_dir="local").checkpoint,
    )
    if server:
        server.popen.terminate()
        assert "Server ready on 127.0.0.1:7164, 127.0.0.1:7165" in server.ends()


def test_traffic_off_loopback_is_encrypted(inside, model):
    inside("ip", "address", "add", "10.9.9.9/32", "dev", "lo").ends()
    server = inside(COMMAND, "pserver", "--nics=", "--port=7164")
    assert server.address == "0.0.0.0:7164"
    # ZMTP's greeting names the mechanism, once the other side has sent its signature and version.
    greet = """
import socket, sys
with socket.create_connection(("10.9.9.9", 7164)) as peer:
    peer.sendall(b"\\xff" + bytes(8) + b"\\x7f\\x03")
    print(peer.makefile("rb").read(17)[12:], file=sys.stderr)
"""
    assert "CURVE" in inside(sys.executable, "-c", greet).ends()
    Path("other.key").write_text("another key, long enough")
    job = [COMMAND, "train", *as_flags(config=model, local=0, port=7164, num_passes=1)]
    assert "does not have the job key" in inside(*job, "--pservers=10.9.9.9", "--key_file=other.key").ends(1)
    for host in ("10.9.9.9", "127.0.0.1"):
        inside(*job, f"--pservers={host}").ends()


def test_ranks_come_from_mpirun(inside, model):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    flags = as_flags(
        config=model, local=0, start_pserver=1, pservers="127.0.0.1:7164,127.0.0.1:7165", save_dir="out"
    )
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "3"]
    assert "3 trainer(s) and 2 server(s)" in inside(*mpirun, COMMAND, "train", *flags).ends()
    assert_same_model(
        "out/pass-00001", train(model, config_args="batch_size=12", save_dir="local").checkpoint
    )


def test_ranks_come_from_sruns_variables(cluster, model):
    flags = as_flags(config=model, local=0, pservers=cluster.servers(1)[0].address)
    ranks = [
        cluster.start("env", f"SLURM_PROCID={rank}", "SLURM_STEP_NUM_TASKS=2", COMMAND, "train", *flags)
        for rank in range(2)
    ]
    for rank, process in enumerate(ranks):
        assert f"Trainer {rank} is connecting" in process.ends()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pserver --rdma_tcp=rdma", "--rdma_tcp=rdma"),
        ("pserver --nics=xgbe0", "--nics names 'xgbe0'"),
        ("launch --config=sparse_mlp --pservers=127.0.0.1", "launch sets --pservers itself"),
        ("launch --config=sparse_mlp --trainrs=2", "did you mean '--trainers'"),
        ("train --config=sparse_mlp --local=0 --trainer_id=1", "must be below --num_gradient_servers=1"),
        ("train --config=sparse_mlp --local=0 --pservers=127.0.0.1:x", "--pservers takes host or host:port"),
    ],
)
def test_mistakes_are_named(line, message):
    assert message in run_command(*line.split(), status=1).stderr
