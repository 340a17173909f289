"""DistributedDataParallel over gloo, between two processes on loopback."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support.command import TIMEOUT
from torch_module.twins import assert_trains_alike, batch, pair, torch

import paddle_lite as pl


def train_one_rank(rank, store):
    def train(net, step):
        net.optimizer.zero_grad(set_to_none=step % 2 == 0)
        with parallel[net].no_sync():
            parallel[net](batch(100 * rank + step + 50)).backward()
        parallel[net](batch(100 * rank + step)).backward()
        norm = torch.nn.utils.clip_grad_norm_(net.parameters(), 2.0)
        net.optimizer.step()
        return norm

    wrap = torch.nn.parallel.DistributedDataParallel
    torch.distributed.init_process_group("gloo", store, timedelta(seconds=TIMEOUT), world_size=2, rank=rank)
    for options in ({}, {"gradient_as_bucket_view": True}, {"find_unused_parameters": True}):
        nets = pair()
        for net in nets:
            net.bag.weight.data.add_(rank)  # rank 0's rows must replace these
        parallel = {net: wrap(net, **options) for net in nets}
        assert_trains_alike(nets, train, 4)
    with pytest.raises(pl.PaddleLiteError, match="a keyed table has none"):
        wrap(pair(keyed=True)[0])
    torch.distributed.destroy_process_group()


def test_two_processes_train_as_with_a_dense_module(tmp_path):
    variables = {"PYTHONPATH": str(Path(__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    variables["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-P", __file__, rank, (tmp_path / "store").as_uri()], env=os.environ | variables
        )
        for rank in "01"
    ]
    try:
        assert [process.wait(2 * TIMEOUT) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


if __name__ == "__main__":
    train_one_rank(int(sys.argv[1]), sys.argv[2])
