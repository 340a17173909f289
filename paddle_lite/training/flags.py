"""Every flag, defined once. The command's options and help are generated from here, so NumPy stays out."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import field, fields
from functools import partial
from numbers import Integral, Real
from typing import Any

from paddle_lite.errors import ConfigError, did_you_mean
from paddle_lite.job.entries import masked
from paddle_lite.records import record

MAX_TRAINERS = 4096
PYTHON_HELP = "The version that the config and its modules were written for. Default: as their syntax shows."
# The variables for a process's rank and for the number of ranks: Open MPI's, MPICH's, and srun's.
_RANKS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")  # among those of one node


# The headings of --help, in the order in which it shows them.
GROUPS = (
    *("Processes to start", "Everyday flags", "Saving and resuming", "Logging", "Testing saved models"),
    *("Training through servers", "Where servers listen", "Other server settings", "Rarely needed"),
)


@record
class Flag:
    """What parsing, checking, --help and the manual know of one flag."""

    kind: type  # bool, int, float, str, or list for a repeatable one
    default: Any
    help: str
    minimum: int = 0
    choices: tuple[str, ...] = ()
    job: str | None = None  # the only --job that reads it
    group: str = ""


def _flag(kind: type, default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"flag": Flag(kind, default, help, **details)})


_launch, _everyday, _saving, _logging, _testing, _trainer, _address, _server, _rare = (
    partial(_flag, group=group) for group in GROUPS
)


@record(kw_only=True)
class ClusterFlags:
    """The flags that a server reads. A trainer reads them too, to reach servers or to run one."""

    port: int = _address(int, 20134, "The servers' first port. With 0, a server takes any free port.")
    nics: str | None = _address(str, None, "Interfaces to listen on (IPv4); empty for all. Default: lo.")
    host: str = _address(str, "", "An IPv4 or IPv6 address to listen on, in place of --nics.")
    ports_num: int = _address(int, 1, "Ports that a server listens on. Trainers use the first.", minimum=1)
    ports_num_for_sparse: int = _address(int, 0, "Further ports that it listens on. It stays one shard.")
    num_gradient_servers: int | None = _server(
        int, None, "The number of trainers. Default: mpirun's or srun's, or 1; a server takes any.", minimum=1
    )
    key_file: str = _server(str, "", "The job key. Default: ~/.config/paddle-lite/job.key, made if absent.")
    peer_timeout: int = _server(int, 60, "Seconds within which a lost peer is reported.", minimum=1)
    pserver_num_threads: int | None = _server(int, None, "A server's threads. Default: the cores.", minimum=1)


@record(kw_only=True)
class ServerFlags(ClusterFlags):
    """The flags of `paddle-lite pserver`."""

    one_job: bool = _server(bool, False, "Exit when the first job ends, with status 0 if it succeeded.")


@record(kw_only=True)
class TrainFlags(ClusterFlags):
    """The flags of `paddle-lite train`. A value of None stands for the config's value."""

    config: str = _everyday(str, "", "A config file, or the name of a shipped config. Required.")
    config_args: str = _everyday(str, "", "key=value,key=value for the config's get_config_arg.")
    train_data: tuple[str, ...] = _everyday(
        list, (), "Files to replace the config's: paths or quoted globs, joined by commas, or - for stdin."
    )
    test_data: tuple[str, ...] = _everyday(list, (), "The same for test files. Both flags may be repeated.")
    save_dir: str = _everyday(str, "", "Where checkpoints go. Default: the config's, or ./output/model.")
    num_passes: int | None = _everyday(
        int, None, "Passes to train; in a test, the pass to stop before. Default: the config's.", minimum=1
    )
    validation_share: float | None = _everyday(
        float,
        None,
        "Hold out this share of the training samples, and stop when they stop gaining.",
        job="train",
    )
    early_stopping: int = _everyday(
        int, 0, "Stop after N passes with no better score on those samples, or else in the test.", job="train"
    )
    early_stopping_metric: str = _everyday(
        str, "", "That score's name in the log, perhaps after max: or min:. Default: cost.", job="train"
    )
    job: str = _everyday(
        str,
        "train",
        "What to do: train, test saved models, check the gradients, or time the parts of a step.",
        choices=("train", "test", "checkgrad", "time"),
    )
    trainer_count: int | None = _everyday(int, None, "Threads. Default and limit: usable cores.", minimum=1)
    use_gpu: bool = _everyday(bool, False, "Keep the network, and in a local job the parameters, on a GPU.")
    gpu_id: int = _everyday(
        int, 0, "Which GPU --use_gpu takes, from 0. A node's MPI or Slurm ranks take turns."
    )
    seed: int | None = _everyday(
        int, None, "For initial values, shuffling and dropout; 0 takes the clock. Default: 1, or as resumed."
    )

    resume: bool = _saving(bool, False, "Continue from the newest checkpoint, if there is one.", job="train")
    init_model_path: str = _saving(str, "", "A checkpoint or a save_dir to start a new run from, or to test.")
    saving_period: int = _saving(int, 1, "Save passes that are multiples of this, and the last.", minimum=1)
    saving_period_by_batches: int = _saving(int, 0, "Also test and save at batch N+1, 2N+1...", job="train")
    save_only_one: bool = _saving(bool, False, "Keep only the newest checkpoint, and the best.", job="train")
    start_pass: int | None = _saving(int, None, "Continue exactly from the pass before this.", job="train")
    reset_optimizer: bool = _saving(bool, False, "Skip --init_model_path's optimizer state.", job="train")
    allow_model_change: bool = _saving(
        bool, False, "Accept a config that leaves saved parameters unread, or reads other columns with them."
    )
    load_missing_parameter_strategy: str = _saving(
        str, "fail", "For a parameter that the saved model lacks.", choices=("fail", "rand", "zero")
    )

    log_period: int = _logging(int, 100, "Batches between Batch= lines; 0 for none.")
    dot_period: int = _logging(int, 1, "Batches between dots; 0 for none.", job="train")
    test_period: int = _logging(int, 0, "Also test after every N batches. In --job=time, the steps to time.")
    show_parameter_stats_period: int = _logging(
        int, 0, "Batches between statistics of each parameter and gradient. They read every row.", job="train"
    )
    log_clipping: bool = _logging(bool, False, "Log the size of each gradient that is clipped.", job="train")
    log_error_clipping: bool = _logging(bool, False, "The same for error clipping.", job="train")

    test_pass: int = _testing(int, -1, "First pass to test; -1 is best or newest.", minimum=-1, job="test")
    test_wait: int = _testing(int, 0, "With 1, wait for each pass until training ends.", job="test")
    model_list: str = _testing(str, "", "A file of checkpoints to test, one a line.", job="test")
    predict_output_dir: str = _testing(str, "", "Write the output layers' values there, as text.", job="test")
    feat_file: str = _testing(str, "", "Append the output layers' values there, as raw float32.", job="test")
    distribute_test: bool = _testing(bool, False, "Merge the trainers' scores through servers.", job="test")

    local: bool = _trainer(bool, True, "Write --local=0 to train through parameter servers.", job="train")
    pservers: str = _trainer(
        str, "127.0.0.1", "host, host:port or [IPv6]:port, joined by commas, in one order for all trainers."
    )
    trainer_id: int = _trainer(int, 0, "From 0, or mpirun's or srun's rank. Also passed to the config.")
    start_pserver: bool = _trainer(bool, False, "Trainer i also runs server i of --pservers, if it has one.")
    staleness: int | None = _trainer(int, None, "Most batches that a trainer may run ahead.", job="train")
    split_data: str = _trainer(
        str, "auto", "With 1, trainers share one data set; with 0, not.", choices=("auto", "1", "0")
    )
    start_timeout: int = _trainer(int, 600, "Seconds to wait for peers, or with --test_wait for training.")

    average_test_period: int = _rare(int, 0, "Batches between scorings of the averaged model.", job="train")
    replay: bool = _rare(bool, True, "With 0, run each step from Python. The model is the same.", job="train")
    prev_batch_state: bool = _rare(bool, False, "Carry recurrent state from batch to batch.")
    checkgrad_eps: float = _rare(float, 1e-5, "The change of cost that checkgrad aims for.", job="checkgrad")
    feed_data: bool = _rare(bool, False, "Read a new batch for each step of --job=time.", job="time")
    python: str | None = _rare(str, None, PYTHON_HELP, choices=("2", "3"))
    with_cost: bool = _rare(bool, True, "Passed to the config as an argument.")
    parallel_nn: bool = _rare(bool, False, "Passed to the config as an argument.")

    @property
    def uses_servers(self) -> bool:
        return self.distribute_test if self.job == "test" else self.job == "train" and not self.local

    @property
    def device(self) -> str:
        return f"cuda:{self.gpu_id}" if self.use_gpu else "cpu"

    def reads(self, name: str) -> bool:
        """Whether that flag has any effect on this job."""
        if name in IGNORED or FLAGS[name].job not in (None, self.job):
            return False
        if name == "gpu_id":
            return self.use_gpu
        if name == "test_period":
            return self.job in ("train", "time")
        if name in ("nics", "host", "pserver_num_threads"):
            return self.uses_servers and self.start_pserver
        if name == "start_timeout" and self.test_wait:
            return True
        return self.uses_servers or name not in _NEED_SERVERS

    def config_arguments(self) -> dict[str, str]:
        """What `get_config_arg` sees: the flags that v1 passed to a config, then --config_args."""
        passed = {"trainer_id": self.trainer_id, "with_cost": self.with_cost, "parallel_nn": self.parallel_nn}
        passed |= {"local": self.local, "use_gpu": self.use_gpu, "cudnn_version": 0}
        arguments = {key: str(int(value)) for key, value in passed.items()}
        arguments |= {"python": self.python} if self.python else {}
        for piece in filter(str.strip, self.config_args.split(",")):
            key, equals, value = piece.partition("=")
            if not equals or not key.strip():
                raise ConfigError(f"--config_args takes key=value,key=value, but holds {piece!r}")
            arguments[key.strip()] = value
        return arguments


@record(kw_only=True)
class LaunchFlags:
    """The flags that `paddle-lite launch` takes beside those of `train`."""

    servers: int = _launch(int, 1, f"Parameter servers to start, up to {MAX_TRAINERS}.", minimum=1)
    trainers: int = _launch(int, 1, f"Trainers to start, up to {MAX_TRAINERS}.", minimum=1)
    engine: str = _launch(str, "local", "This machine, or the Ray at RAY_ADDRESS.", choices=("local", "ray"))
    max_restarts: int = _launch(int, 3, "Restarts after a process is lost. A mistake is not retried.")


def flags_of(kind: type) -> dict[str, Flag]:
    """The declarations in one of the dataclasses above, by name."""
    return {entry.name: entry.metadata["flag"] for entry in fields(kind)}


WORKING = flags_of(TrainFlags)
_NEED_SERVERS = {
    *flags_of(ClusterFlags),
    *("pservers", "start_pserver", "staleness", "split_data", "start_timeout"),
}

# These are accepted only at their default. `help` names what any other value asks for.
UNSUPPORTED: dict[str, Flag] = {
    "rdma_tcp": Flag(str, "tcp", "a transport other than TCP"),
}

# These did nothing in v1, only tuned it, or ask for what always happens here.
_IGNORED_SWITCHES = """
    test_all_data_in_one_period use_old_updater small_messages
    use_sparse_updater rnn_use_batch show_layer_stat allow_only_one_model_on_one_gpu log_barrier_abstract
    log_barrier_show_log check_sparse_distribution_in_pserver show_check_sparse_distribution_log
    logtostderr alsologtostderr colorlogtostderr loadsave_parameters_in_pserver
    thread_local_rand_use_global_seed layer_stack_error_only_current_thread
"""
_IGNORED_VALUES = """
    python_path python_bin comment parallel_thread_num log_period_server
    async_lagged_ratio_min async_lagged_ratio_default sock_send_buf_size sock_recv_buf_size
    enable_grad_sparse_update grad_sparse_update_max_sparse_rate enable_grad_share grad_share_block_num
    enable_parallel_vector pool_limit_size memory_threshold_on_load_data beam_size predict_file
    log_barrier_lowest_nodes check_sparse_distribution_batches check_sparse_distribution_ratio
    check_sparse_distribution_unbalance_degree v vmodule log_dir minloglevel stderrthreshold logbufsecs
    cuda_dir cudnn_dir cudnn_conv_workspace_limit_in_mb warpctc_dir profile_signal profile_data_file
    diy_beam_search_prob_so
"""
IGNORED: dict[str, Flag] = {
    name: Flag(kind, None, "")
    for kind, names in ((bool, _IGNORED_SWITCHES), (str, _IGNORED_VALUES))
    for name in names.split()
}

FLAGS = WORKING | UNSUPPORTED | IGNORED


def unknown_flag(name: str, known: Iterable[str]) -> ConfigError:
    """The error for a misspelt flag, which suggests the nearest known one."""
    return ConfigError(f"unknown flag --{name}{did_you_mean(f'--{name}', (f'--{each}' for each in known))}")


def _values(given: Mapping[str, object], kind: type) -> dict[str, Any]:
    """The checked values of that class's flags. None counts as not given."""
    own = flags_of(kind)
    for name in given:
        if name not in FLAGS and name not in own:
            raise unknown_flag(name, FLAGS | own)
    given = {name: value for name, value in given.items() if value is not None}
    for name, flag in UNSUPPORTED.items():
        if (value := _checked(name, flag, given.get(name, flag.default))) != flag.default:
            shown = int(value) if flag.kind is bool else value
            raise ConfigError(f"--{name}={shown}: {flag.help} is not supported; leave the flag out")
    return {name: _checked(name, own[name], value) for name, value in given.items() if name in own}


def read_server_flags(given: Mapping[str, object]) -> tuple[ServerFlags, list[str]]:
    """The checked flags, and those with no effect. As in v1, a server accepts a trainer's flags too."""
    values = _values(given, ServerFlags)
    unread = given.keys() - values.keys() - UNSUPPORTED.keys()
    return ServerFlags(**values), [name for name in given if name in unread and given[name] is not None]


def read_launch_flags(given: Mapping[str, object]) -> LaunchFlags:
    """The launcher's own flags, checked. Those of `train` are left for `read_flags`."""
    flags = LaunchFlags(**_values(given, LaunchFlags))
    if max(flags.servers, flags.trainers) > MAX_TRAINERS:
        raise ConfigError(f"--servers and --trainers can be at most {MAX_TRAINERS}")
    return flags


def read_flags(given: Mapping[str, object]) -> tuple[TrainFlags, list[str]]:
    """The checked flags, and the names of those given that have no effect."""
    values = _values(given, TrainFlags)
    if values.get("use_gpu") and "gpu_id" not in values:
        values["gpu_id"] = _gpu_of_local_rank()
    flags = TrainFlags(**values)
    if flags.uses_servers:
        flags = TrainFlags(**_rank_from_environment() | values)
        if not flags.trainer_id < (trainers := flags.num_gradient_servers or 1) <= MAX_TRAINERS:
            raise ConfigError(
                f"--trainer_id={flags.trainer_id} must be below --num_gradient_servers={trainers}, which is "
                f"the number of trainers, and at most {MAX_TRAINERS}"
            )
    if flags.prev_batch_state and flags.uses_servers:
        raise ConfigError("--prev_batch_state works only without parameter servers; leave out one of the two")
    if not flags.config:
        raise ConfigError("--config is required: a file, or a name that `paddle-lite configs` lists")
    return flags, [name for name, value in given.items() if value is not None and not flags.reads(name)]


def _rank_from_environment() -> dict[str, Any]:
    for names in _RANKS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return {"trainer_id": int(rank), "num_gradient_servers": int(size)}
    return {}


def _gpu_of_local_rank() -> int:
    """A node's ranks take its GPUs in turn. Where Slurm shows each rank only its own, that is always 0."""
    from paddle_lite.tables.devices import count_gpus

    rank = next((int(text) for name in _LOCAL_RANKS if (text := os.environ.get(name, "")).isdecimal()), 0)
    return rank and rank % (count_gpus() or 1)


def _checked(name: str, flag: Flag, value: object) -> Any:
    if flag.kind is list:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(filter(None, split_paths(_text(name, item) for item in items)))
    if name == "config_args" and isinstance(value, Mapping):
        parts = {key: item if isinstance(item, list | tuple) else [item] for key, item in value.items()}
        return ",".join(f"{key}={':'.join(map(str, items))}" for key, items in parts.items())
    if name in ("split_data", "python") and isinstance(value, int):
        value = str(int(value))
    if flag.choices and value not in flag.choices:
        *others, last = flag.choices
        raise ConfigError(f"--{name}={value} is not supported; it must be {', '.join(others)} or {last}")
    if flag.kind is str:
        return _text(name, value)
    if flag.kind is bool:
        if value not in (0, 1):
            raise ConfigError(f"--{name} must be true or false, not {value!r}")
        return bool(value)
    if flag.kind is float:
        if not isinstance(value, Real):
            raise ConfigError(f"--{name} must be a number, not {value!r}")
        return float(value)
    if not isinstance(value, Integral) or not flag.minimum <= int(value) < 2**63:
        raise ConfigError(f"--{name} must be a whole number from {flag.minimum} to 2^63 - 1, not {value!r}")
    return int(value)


def split_paths(texts: Iterable[str]) -> list[str]:
    """A comma separates paths, unless it is part of an existing file's name, or may be part of a secret."""

    def split(text: str) -> list[str]:
        return text.split(",") if masked(text) == text else re.split(r",(?=\s*\w+://)", text)

    return [path for text in texts for path in ([text] if os.path.exists(text) else split(text))]


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ConfigError(f"--{name} must be text or a path, not {value!r}")
    return os.fsdecode(value)
