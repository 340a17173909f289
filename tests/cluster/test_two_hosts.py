"""Hosts a and b are namespaces, joined by a virtual cable. As on Debian, each calls itself 127.0.1.1."""

import shutil
from pathlib import Path

import pytest
from support.cluster import assert_same_model
from support.command import COMMAND, as_flags

from paddle_lite import train

ADDRESSES = {"a": "10.9.0.1", "b": "10.9.0.2"}


@pytest.fixture
def on(cluster, inside):
    """Starts a command on a host. Each has its own name, network and /etc/hosts."""
    holders = {}
    for name in ADDRESSES:
        known = ADDRESSES | {name: "127.0.1.1", "localhost": "127.0.0.1"}
        Path(f"{name}.hosts").write_text("".join(f"{address} {host}\n" for host, address in known.items()))
        boot = f"hostname {name} && mount --bind {name}.hosts /etc/hosts && echo ready >&2 && exec sleep 900"
        holder = inside("unshare", "--net", "--uts", "--mount", "sh", "-c", boot)
        holder.until("ready")
        holders[name] = holder.popen.pid
        Path(f"{name}.pid").write_text(str(holder.popen.pid))

    def start(name, *command):
        return inside("nsenter", f"--target={holders[name]}", "--net", "--uts", "--mount", "--wd", *command)

    cable = f"link add eth0 netns {holders['a']} type veth peer name eth0 netns {holders['b']}"
    inside("ip", *cable.split()).ends()
    for name, address in ADDRESSES.items():
        script = f"ip address add {address}/24 dev eth0 && ip link set eth0 up && ip link set lo up"
        start(name, "sh", "-c", script).ends()
    return start


def test_the_mpirun_recipe(on, model):
    if not shutil.which("mpirun"):
        pytest.skip("Open MPI is not installed")
    agent = Path("log-in").absolute()  # in place of ssh
    agent.write_text('#!/bin/sh\npid=$(cat $1.pid); shift\nexec nsenter -t $pid -n -u -m -w sh -c "$*"\n')
    agent.chmod(0o755)
    mpirun = f"mpirun --allow-run-as-root --mca plm_rsh_agent {agent} --host a,b --bind-to none"
    flags = f"--local=0 --start_pserver --pservers=a,b --nics=eth0 --config={model} --start_timeout=60"
    log = on("a", *mpirun.split(), COMMAND, "train", *flags.split(), "--save_dir=out").ends()
    assert "2 trainer(s) and 2 server(s)" in log
    assert_same_model("out/pass-00001", train(model, config_args="batch_size=8", save_dir="local").checkpoint)


def test_servers_started_by_hand(on, model):
    on("a", COMMAND, "pserver", "--nics=eth0")
    on("b", COMMAND, "pserver", f"--host={ADDRESSES['b']}")
    flags = as_flags(config=model, local=0, pservers="a,b", num_gradient_servers=2, start_timeout=60)
    for trainer in [on(name, COMMAND, "train", *flags, f"--trainer_id={n}") for n, name in enumerate("ab")]:
        trainer.ends()


def test_a_host_flag_that_no_other_host_could_reach_is_refused(on):
    assert "--host=a means 127.0.1.1 on this host" in on("a", COMMAND, "pserver", "--host=a").ends(1)
