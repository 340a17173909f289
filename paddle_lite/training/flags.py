"""Every flag, defined once. The command's options and help are generated from here, so NumPy stays out."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from paddle_lite.errors import ConfigError, did_you_mean

MAX_TRAINERS = 4096
# The variables for a process's rank and for the number of ranks: Open MPI's, MPICH's, and srun's.
_RANKS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


@dataclass(frozen=True)
class Flag:
    kind: type  # bool, int, float, str, or list for a repeatable one
    default: Any
    help: str
    minimum: int = 0
    job: str | None = None  # the only --job that reads it


def _flag(kind: type, default: Any, help: str, *, minimum: int = 0, job: str | None = None) -> Any:
    return field(default=default, metadata={"flag": Flag(kind, default, help, minimum, job)})


@dataclass(frozen=True, kw_only=True)
class ClusterFlags:
    """What a server reads. So does a trainer, to reach servers or to run one."""

    port: int = _flag(int, 20134, "The servers' first port. A server takes any free one for 0.")
    ports_num: int = _flag(int, 1, "Ports that a server listens on.", minimum=1)
    ports_num_for_sparse: int = _flag(int, 0, "Further ports that it listens on.")
    num_gradient_servers: int | None = _flag(
        int, None, "The number of trainers. Default: mpirun's or srun's, or 1; a server takes any.", minimum=1
    )
    key_file: str = _flag(str, "", "The job key. Default: ~/.config/paddle-lite/job.key, made on first use.")
    peer_timeout: int = _flag(int, 60, "Seconds within which a lost peer is named.", minimum=1)
    nics: str | None = _flag(str, None, "Interfaces for a server to listen on; empty for all. Default: lo.")
    host: str = _flag(str, "", "An address for a server to listen on, in place of --nics.")
    pserver_num_threads: int | None = _flag(int, None, "A server's threads. Default: the cores.", minimum=1)


@dataclass(frozen=True, kw_only=True)
class ServerFlags(ClusterFlags):
    one_job: bool = _flag(bool, False, "Exit when the first job ends, with status 0 if it succeeded.")


@dataclass(frozen=True, kw_only=True)
class TrainFlags(ClusterFlags):
    """None stands for the config's value."""

    config: str = _flag(str, "", "A config file, or the name of a shipped config. Required.")
    config_args: str = _flag(str, "", "key=value,key=value for the config's get_config_arg.")
    job: str = _flag(str, "train", "train, test (evaluates saved models), checkgrad or time.")
    train_data: tuple[str, ...] = _flag(list, (), "Paths or globs in place of the config's training files.")
    test_data: tuple[str, ...] = _flag(list, (), "Paths or globs in place of the config's test files.")
    num_passes: int | None = _flag(
        int, None, "Passes to train; in a test, the pass to stop before. Default: the config's.", minimum=1
    )
    trainer_count: int | None = _flag(int, None, "Threads. Default and limit: the usable cores.", minimum=1)
    use_gpu: bool = _flag(bool, False, "Keep the network, and in a local job the parameters, on a GPU.")
    gpu_id: int = _flag(int, 0, "The card for --use_gpu, from 0.")
    seed: int | None = _flag(int, None, "0 takes the clock. Default: 1, or the resumed run's.")

    save_dir: str = _flag(str, "", "Where checkpoints go. Default: the config's, or ./output/model.")
    saving_period: int = _flag(int, 1, "Save passes that are multiples of this, and the last.", minimum=1)
    saving_period_by_batches: int = _flag(int, 0, "Also test and save after batch N+1, 2N+1...", job="train")
    save_only_one: bool = _flag(bool, False, "Delete a checkpoint once the next is whole.", job="train")
    resume: bool = _flag(bool, False, "Continue from the newest checkpoint, if there is one.", job="train")
    start_pass: int | None = _flag(int, None, "Continue exactly from the pass before this one.", job="train")
    init_model_path: str = _flag(str, "", "A checkpoint or a save_dir to start a new run from, or to test.")
    reset_optimizer: bool = _flag(bool, False, "Take the weights alone from --init_model_path.", job="train")
    allow_model_change: bool = _flag(
        bool, False, "Accept a config that leaves saved parameters unread, or reads other columns with them."
    )
    load_missing_parameter_strategy: str = _flag(str, "fail", "For an absent parameter: fail, rand or zero.")

    early_stopping: int = _flag(int, 0, "Stop after N passes with no better test score.", job="train")
    early_stopping_metric: str = _flag(str, "cost", "That score: cost, or an evaluator's name.", job="train")

    log_period: int = _flag(int, 100, "Batches between Batch= lines; 0 for none.")
    dot_period: int = _flag(int, 1, "Batches between dots; 0 for none.", job="train")
    test_period: int = _flag(int, 0, "Also test after every N batches. In --job=time, the steps to time.")
    show_parameter_stats_period: int = _flag(int, 0, "Batches between parameter statistics.", job="train")
    average_test_period: int = _flag(int, 0, "Batches between scorings of the averaged model.", job="train")
    log_clipping: bool = _flag(bool, False, "Log whenever gradient clipping acts.", job="train")
    log_error_clipping: bool = _flag(bool, False, "Log whenever error clipping acts.", job="train")
    prev_batch_state: bool = _flag(bool, False, "Carry recurrent state from batch to batch.")
    checkgrad_eps: float = _flag(float, 1e-5, "The relative change of the cost to aim for.", job="checkgrad")
    feed_data: bool = _flag(bool, False, "Read a new batch for each timed step.", job="time")

    test_pass: int = _flag(int, -1, "First pass to test; -1 for the best or newest.", minimum=-1, job="test")
    test_wait: int = _flag(int, 0, "1: wait for each pass, until the training run ends.", job="test")
    model_list: str = _flag(str, "", "A file of checkpoints to test, one a line.", job="test")
    feat_file: str = _flag(str, "", "Append the output layers' values there, as raw float32.", job="test")
    predict_output_dir: str = _flag(str, "", "Write the output layers' values there.", job="test")

    distribute_test: bool = _flag(bool, False, "Merge the trainers' scores through the servers.", job="test")

    local: bool = _flag(bool, True, "0 trains through parameter servers.", job="train")
    pservers: str = _flag(str, "127.0.0.1", "The servers, as host or host:port, in one order for all.")
    trainer_id: int = _flag(int, 0, "From 0, or mpirun's or srun's rank. Also passed to the config.")
    start_pserver: bool = _flag(bool, False, "Trainer i also runs server i of --pservers.")
    staleness: int | None = _flag(
        int, None, "Batches that a trainer may be ahead of the slowest.", job="train"
    )
    split_data: str = _flag(
        str, "auto", "1: all trainers have the same data, and share it out. 0: each its own."
    )
    start_timeout: int = _flag(
        int, 600, "Seconds to wait for peers, or in --test_wait for training, to begin."
    )

    with_cost: bool = _flag(bool, True, "Passed to the config.")
    parallel_nn: bool = _flag(bool, False, "Passed to the config.")

    @property
    def uses_servers(self) -> bool:
        return self.distribute_test if self.job == "test" else self.job == "train" and not self.local

    @property
    def device(self) -> str:
        return f"cuda:{self.gpu_id}" if self.use_gpu else "cpu"

    def reads(self, name: str) -> bool:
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
        passed = {"trainer_id": self.trainer_id, "with_cost": self.with_cost, "parallel_nn": self.parallel_nn}
        passed |= {"local": self.local, "use_gpu": self.use_gpu, "cudnn_version": 0}
        arguments = {key: str(int(value)) for key, value in passed.items()}
        for piece in filter(str.strip, self.config_args.split(",")):
            key, equals, value = piece.partition("=")
            if not equals or not key.strip():
                raise ConfigError(f"--config_args takes key=value,key=value, but holds {piece!r}")
            arguments[key.strip()] = value
        return arguments


@dataclass(frozen=True, kw_only=True)
class LaunchFlags:
    servers: int = _flag(int, 1, "Parameter servers to start.", minimum=1)
    trainers: int = _flag(int, 1, "Trainers to start.", minimum=1)
    engine: str = _flag(str, "local", "local, or ray for the cluster at RAY_ADDRESS or a Ray of its own.")
    max_restarts: int = _flag(int, 3, "How often to restart the job after a process is lost.")


def flags_of(kind: type) -> dict[str, Flag]:
    return {entry.name: entry.metadata["flag"] for entry in fields(kind)}


WORKING = flags_of(TrainFlags)
_NEED_SERVERS = {
    *flags_of(ClusterFlags),
    "pservers",
    "start_pserver",
    "staleness",
    "split_data",
    "start_timeout",
}

# Accepted at the default. `help` names what any other value asks for.
UNSUPPORTED: dict[str, Flag] = {
    "rdma_tcp": Flag(str, "tcp", "a transport other than TCP"),
}

# These did nothing in v1, only tuned it, or ask for what always happens here.
_IGNORED_SWITCHES = """
    test_all_data_in_one_period use_old_updater small_messages
    use_sparse_updater rnn_use_batch show_layer_stat allow_only_one_model_on_one_gpu log_barrier_abstract
    log_barrier_show_log check_sparse_distribution_in_pserver show_check_sparse_distribution_log
    logtostderr alsologtostderr colorlogtostderr loadsave_parameters_in_pserver
"""
_IGNORED_VALUES = """
    python_path python_bin comment parallel_thread_num log_period_server
    async_lagged_ratio_min async_lagged_ratio_default sock_send_buf_size sock_recv_buf_size
    enable_grad_sparse_update grad_sparse_update_max_sparse_rate enable_grad_share grad_share_block_num
    enable_parallel_vector pool_limit_size memory_threshold_on_load_data beam_size predict_file
    log_barrier_lowest_nodes check_sparse_distribution_batches check_sparse_distribution_ratio
    check_sparse_distribution_unbalance_degree v vmodule log_dir minloglevel stderrthreshold logbufsecs
"""
IGNORED: dict[str, Flag] = {
    name: Flag(kind, None, "")
    for kind, names in ((bool, _IGNORED_SWITCHES), (str, _IGNORED_VALUES))
    for name in names.split()
}

FLAGS = WORKING | UNSUPPORTED | IGNORED


def unknown_flag(name: str, known: Iterable[str]) -> ConfigError:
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
    """v1's programs shared their flags, so a server accepts a trainer's."""
    values = _values(given, ServerFlags)
    unread = given.keys() - values.keys() - UNSUPPORTED.keys()
    return ServerFlags(**values), [name for name in given if name in unread and given[name] is not None]


def read_launch_flags(given: Mapping[str, object]) -> LaunchFlags:
    flags = LaunchFlags(**_values(given, LaunchFlags))
    if flags.engine not in ("local", "ray"):
        raise ConfigError(f"--engine must be local or ray, not {flags.engine!r}")
    if max(flags.servers, flags.trainers) > MAX_TRAINERS:
        raise ConfigError(f"--servers and --trainers can be at most {MAX_TRAINERS}")
    return flags


def read_flags(given: Mapping[str, object]) -> tuple[TrainFlags, list[str]]:
    """The checked flags, and the names of those given that have no effect."""
    values = _values(given, TrainFlags)
    flags = TrainFlags(**values)
    if flags.uses_servers:
        flags = TrainFlags(**_rank_from_environment() | values)
        if not flags.trainer_id < (trainers := flags.num_gradient_servers or 1) <= MAX_TRAINERS:
            raise ConfigError(
                f"--trainer_id={flags.trainer_id} must be below --num_gradient_servers={trainers}, which is "
                f"the number of trainers, and at most {MAX_TRAINERS}"
            )
    if flags.split_data not in ("auto", "1", "0"):
        raise ConfigError(f"--split_data must be auto, 1 or 0, not {flags.split_data!r}")
    if flags.prev_batch_state and flags.uses_servers:
        raise ConfigError("--prev_batch_state works only without parameter servers; leave out one of the two")
    if flags.job not in ("train", "test", "checkgrad", "time"):
        raise ConfigError(f"--job={flags.job} is not supported; use train, test, checkgrad or time")
    if (strategy := flags.load_missing_parameter_strategy) not in ("fail", "rand", "zero"):
        raise ConfigError(f"--load_missing_parameter_strategy must be fail, rand or zero, not {strategy!r}")
    if not flags.config:
        raise ConfigError("--config is required: a file, or a name that `paddle-lite configs` lists")
    return flags, [name for name, value in given.items() if value is not None and not flags.reads(name)]


def _rank_from_environment() -> dict[str, Any]:
    for names in _RANKS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return {"trainer_id": int(rank), "num_gradient_servers": int(size)}
    return {}


def _checked(name: str, flag: Flag, value: object) -> Any:
    if flag.kind is list:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(filter(None, split_paths(_text(name, item) for item in items)))
    if name == "config_args" and isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if name == "split_data" and isinstance(value, int):
        return str(int(value))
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
    """A comma separates paths, unless it is part of an existing file's name."""
    return [path for text in texts for path in ([text] if os.path.exists(text) else text.split(","))]


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ConfigError(f"--{name} must be text or a path, not {value!r}")
    return os.fsdecode(value)
