import re
from pathlib import Path

import click
import pytest

from paddle_lite.cli.train import train
from paddle_lite.errors import ConfigError
from paddle_lite.training.flags import WORKING, read_flags

CLUSTER_SCRIPT = """--num_gradient_servers=2 --trainer_id=0 --pservers=127.0.0.1 --rdma_tcp=tcp --nics=lo
    --saving_period=1 --port=7164 --ports_num=1 --local=1 --comment=job1 --dot_period=1000 --log_period=1000
    --num_passes=100 --trainer_count=10 --ports_num_for_sparse=1 --use_sparse_updater=1 --use_old_updater=1
    --enable_grad_sparse_update=50000000 --grad_sparse_update_max_sparse_rate=0.50 --use_gpu=0
    --load_missing_parameter_strategy=rand --python_path=./python-gcc345 --python_bin=python2.7"""


def parse(line):
    given = train.make_context("train", ["--config=c", *line.split()]).params
    return read_flags({name: value for name, value in given.items() if value != ()})


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("-num_passes=3", "num_passes", 3),
        ("--num_passes 3", "num_passes", 3),
        ("--test_pass -1", "test_pass", -1),
        ("--num_passes=3 -num_passes 4", "num_passes", 4),
        ("--resume", "resume", True),
        ("--resume --noresume", "resume", False),
        ("--resume=YES", "resume", True),
        ("-with_cost=f", "with_cost", False),
        ("", "with_cost", True),
        ("--nouse_gpu --config_args=a=1,b=2", "config_args", "a=1,b=2"),
        ("--train_data=a,b --train_data c", "train_data", ("a", "b", "c")),
        ("--train_data -", "train_data", ("-",)),
        ("--odd=1 --nostrange --undefok=odd,strange --seed=2", "seed", 2),
    ],
)
def test_v1_syntax(line, name, value):
    assert getattr(parse(line)[0], name) == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--num_pases=3", "unknown flag --num_pases; did you mean '--num_passes'"),
        ("--save-dir out", "did you mean '--save_dir'"),
        ("--local 0", "stray argument '0'"),
        ("--save_dir --resume", "--save_dir needs a value"),
        ("--num_passes=0", "--num_passes must be a whole number from 1"),
        ("--num_passes=many", "'many' is not a valid integer"),
        ("--resume=maybe", "'maybe' is not a valid boolean"),
        ("--load_missing_parameter_strategy=skip", "must be fail, rand or zero"),
        ("--flagfile=absent", "cannot read --flagfile absent"),
        ("--config=", "--config is required"),
        *((flag, f"{flag}.* is not supported") for flag in ("--job=serve", "--rdma_tcp=rdma")),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises((ConfigError, click.UsageError), match=message):
        parse(line)


def test_a_cluster_scripts_flags_work_or_are_listed_as_having_no_effect():
    flags, ignored = parse(CLUSTER_SCRIPT)
    assert (flags.log_period, flags.load_missing_parameter_strategy) == (1000, "rand")
    assert {"comment", "python_bin", "use_sparse_updater", "port"} < set(ignored)
    assert not {"log_period", "trainer_count", "use_gpu"} & set(ignored)


def test_flagfiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("outer").write_bytes(
        b"\xef\xbb\xbf# note\r\n--seed=2\r\n\r\n --save_dir=my model \r\n--flagfile=inner"
    )
    Path("inner").write_text("--seed=3\n--log_period=7\n")
    flags, _ = parse("--seed=1 --flagfile=outer --log_period=8")
    assert (flags.seed, flags.save_dir, flags.log_period) == (3, "my model", 8)
    Path("inner").write_text("--flagfile=outer\n")
    with pytest.raises(ConfigError, match="includes itself"):
        parse("--flagfile=outer")


def test_the_users_config_args_win_over_the_flags_own():
    arguments = parse("--trainer_id=2 --nowith_cost --config_args=local=0,hidden=8")[0].config_arguments()
    assert [arguments[key] for key in ("trainer_id", "with_cost", "local", "hidden")] == ["2", "0", "0", "8"]


def test_help_lists_each_working_flag_once_with_the_everyday_ones_first():
    text = train.get_help(click.Context(train))
    listed = re.findall(r"^  --(\w+)", text.partition("Write --name")[0], re.MULTILINE)
    assert sorted(listed) == sorted(WORKING)
    assert listed[:3] == ["config", "config_args", "train_data"]
    assert text.index("Everyday flags:") < text.index("--save_dir TEXT") < text.index("Where servers listen:")
