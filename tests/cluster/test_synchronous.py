import re
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from support.cluster import assert_same_model, contents, last_record, weights
from support.command import COMMAND, as_flags

from paddle_lite import load, train
from paddle_lite.optim import OPTIMIZERS

VARIANTS = [
    *({"optimizer": rule} for rule in OPTIMIZERS),
    {"optimizer": "momentum", "momentum": 0.9},
    {"optimizer": "nesterov", "momentum": 0.9},
    {"average": 1},
    {"dropout": 0.3},
    {"width": 0},
    {"width": 67, "second": 300, "optimizer": "momentum"},  # dense parameters large enough to be split
    {"keyed": 1},
    {"keyed": 1, "min_count": 3},
]


@pytest.fixture(autouse=True)
def table_of_strings():
    rows = np.random.default_rng(0).integers(0, 40, (100, 2))
    Path("data.csv").write_text("a,b,label\n" + "".join(f"x{a},y{b},{int(a > b)}\n" for a, b in rows))


def test_three_trainers_equal_one_and_a_rerun_gives_the_same_bytes(cluster, model):
    jobs = [
        {"config": model, "config_args": variant, "save_dir": f"{run}{number}"}
        for number, variant in enumerate(VARIANTS)
        for run in ("first", "second")
    ]
    assert "the same training data, so each takes a share" in cluster.train_each(3, cluster.servers(2), jobs)
    for number, variant in enumerate(VARIANTS):
        local = train(model, config_args=variant | {"batch_size": 12}, save_dir=f"local{number}")
        assert_same_model(f"first{number}/pass-00001", local.checkpoint)
        assert contents(f"first{number}/pass-00001") == contents(f"second{number}/pass-00001"), variant
        for event, scores in (("pass", local.train), ("test", local.test)):
            if scores:
                record = last_record(f"first{number}", event)
                assert (record["samples"], record["cost"]) == (
                    scores.samples,
                    pytest.approx(scores.cost, 1e-5),
                )
                assert record["evaluators"] == pytest.approx(scores.evaluators, abs=2e-3), variant


def test_forty_trainers(cluster, model):
    flags = {"config": model, "num_passes": 1}
    cluster.command(
        "launch", servers=2, trainers=40, config_args="batch_size=1", save_dir="out", **flags
    ).ends()
    assert_same_model(
        "out/pass-00000", train(config_args="batch_size=40", save_dir="one", **flags).checkpoint
    )


def test_uneven_shares_finish_and_their_scores_merge_exactly(cluster, model):
    shares, flags = {"shares": "1000/10/0", "batch_size": 16}, {"config": model, "num_passes": 1}
    modes = {"sync": {}, "async": {"async": 1}, "local_steps": {"local_steps": 3}}
    jobs = [flags | {"config_args": shares | mode, "save_dir": name} for name, mode in modes.items()]
    jobs += [jobs[0] | {"staleness": 1, "save_dir": "stale", "saving_period_by_batches": 20}]
    jobs += [jobs[0] | {"job": "test", "distribute_test": 1}]
    log = cluster.train_each(3, cluster.servers(2), jobs)
    assert "Each trainer reads all of its own training data" in log
    assert re.search(r"^I\d{4} .* model_provider.py:\d+\] the provider is ready$", log, re.MULTILINE)
    for name in (*modes, "stale"):
        assert last_record(name, "pass")["samples"] == last_record(name, "pass")["total_samples"] == 1010
        whole = train(model, job="test", config_args={"shares": "1000+10+0"}, save_dir=name).test
        merged = last_record(name, "test")
        assert (merged["samples"], merged["evaluators"]) == (1010, pytest.approx(whole.evaluators, abs=1e-5))
        assert merged["cost"] == pytest.approx(whole.cost, rel=1e-6)
    assert f" Pass=0 samples=1010 AvgCost={last_record('sync', 'test')['cost']:g} " in log


@pytest.mark.parametrize("variant", [{"average": 1}, {"keyed": 1, "min_count": 2}], ids=["table", "keyed"])
def test_a_checkpoint_of_three_servers_resumes_on_two_and_locally(cluster, model, variant):
    servers, job = cluster.servers(3), {"config": model, "config_args": variant}
    cluster.train_each(2, servers, [job | {"save_dir": name, "num_passes": 1} for name in ("two", "none")])
    log = cluster.train_each(2, servers[:2], [job | {"save_dir": "two", "resume": 1}])
    assert "data differs" not in log
    job["config_args"] = variant | {"batch_size": 8}
    train(save_dir="none", resume=True, **job)
    straight = train(save_dir="straight", **job)
    for name in ("two", "none"):
        assert_same_model(f"{name}/pass-00001", straight.checkpoint)


def test_own_data_resumes_in_mid_pass_with_the_same_bytes(cluster, model):
    servers, job = (
        cluster.servers(1),
        {"config": model, "config_args": "shares=90/50,dropout=0.2", "num_passes": 1},
    )
    cluster.train_each(2, servers, [job | {"save_dir": "out", "saving_period_by_batches": 15}])
    straight = last_record("out", "pass")
    Path("out/pass-00000").rename("straight")
    assert "differs" not in cluster.train_each(2, servers, [job | {"save_dir": "out", "resume": 1}])
    assert contents("out/pass-00000") == contents("straight")
    assert last_record("out", "pass")["evaluators"] == straight["evaluators"]


def test_trainers_with_their_own_files_agree_on_the_classes(cluster):
    for trainer, text in enumerate(["5 1:1\n7 2:1\n", "9 3:1\n7 2:1\n", ""]):
        Path(f"part{trainer}").write_text(text)
    flags = {"config": "sparse_mlp", "config_args": "features=3,classes=3", "save_dir": "out"}
    for trainer in cluster.trainers(
        3, cluster.servers(1), lambda each: {"train_data": f"part{each}"}, **flags
    ):
        trainer.ends()
    assert train(job="test", test_data="part0,part1", **flags).test.samples == 4


def test_a_table_larger_than_any_process_may_be(cluster, model):
    cap, rows = 400 << 20, 2_000_000  # 64 floats a row are 488 MiB

    def capped(name, **flags):
        limit = lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))  # noqa: E731
        arguments = {"rows": rows, "width": 64, "optimizer": "momentum"}
        flags = as_flags(config=model, config_args=arguments, save_dir="out", num_passes=1, **flags)
        return cluster.start("env", "OMP_NUM_THREADS=1", COMMAND, name, *flags, preexec_fn=limit)

    assert "which the system refused" in capped("train").ends(1)
    capped("launch", servers=4, trainers=1).ends()
    assert Path("out/pass-00000/table").stat().st_size == 16 + rows * 64 * 4 > cap
    assert last_record("out", "pass")["samples"] == 100
    for path in Path("out").rglob("table*"):
        path.unlink()


def test_sigterm_on_a_server_saves_the_job_and_then_ends_it(cluster, model):
    servers, flags = cluster.servers(2), {"config": model, "save_dir": "out", "num_passes": 10**6}
    trainers = cluster.trainers(2, servers, saving_period=10**6, **flags)
    trainers[0].until(" Pass=1 ")
    servers[1].popen.terminate()
    for trainer in trainers:
        saved = re.search(r"saved to (\S+);", trainer.ends(128 + signal.SIGTERM))[1]
        assert saved != "out/pass-00000" and weights(saved)
    servers[1].ends()
    servers[0].popen.terminate()  # now idle
    servers[0].ends()


@pytest.mark.parametrize(("labels", "classes"), [(["Yes", "no"], ["no", "Yes"]), (["2", "1"], [1, 2])])
def test_each_trainer_may_hold_one_class(cluster, model, labels, classes):
    for trainer, label in enumerate(labels):
        Path(f"part{trainer}").write_text("a,b,label\n" + f"x{trainer},y,{label}\n" * 4)
    flags = {"config": model, "config_args": "keyed=1", "save_dir": "out"}
    for trainer in cluster.trainers(
        2, cluster.servers(1), lambda each: {"train_data": f"part{each}"}, **flags
    ):
        trainer.ends()
    assert load("out").classes == classes


def test_early_stopping_keeps_the_pass_that_one_trainer_keeps(cluster, model):
    flags = {"config": model, "early_stopping": 2, "num_passes": 30, "save_only_one": True}
    arguments = {"learning_rate": 0.03}
    local = train(config_args=arguments | {"batch_size": 8}, save_dir="local", **flags)
    last_pass = last_record("local", "pass")["pass"]
    assert local.checkpoint.name == f"pass-{last_pass - 2:05}"
    flags |= {"config_args": arguments}
    jobs = [
        flags | {"save_dir": "straight"},
        flags | {"save_dir": "resumed", "num_passes": last_pass},
        flags | {"save_dir": "resumed", "resume": True},
    ]
    cluster.train_each(2, cluster.servers(2), jobs)
    for save_dir in ("straight", "resumed"):
        kept, newest = sorted(Path(save_dir).glob("pass-*"))
        assert (load(save_dir).checkpoint, newest.name) == (kept, f"pass-{last_pass:05}")
        assert (kept.name, last_record(save_dir, "pass")["pass"]) == (local.checkpoint.name, last_pass)
        assert_same_model(kept, local.checkpoint)
