"""Every flag, defined once. The command's options and help are generated from here, so NumPy stays out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from paddle_lite.errors import ConfigError, did_you_mean


@dataclass(frozen=True)
class Flag:
    kind: type  # bool, int, str, or list for a repeatable one
    default: Any
    help: str
    minimum: int = 0
    job: str | None = None  # the only --job that reads it


def _flag(kind: type, default: Any, help: str, *, minimum: int = 0, job: str | None = None) -> Any:
    return field(default=default, metadata={"flag": Flag(kind, default, help, minimum, job)})


@dataclass(frozen=True, kw_only=True)
class TrainFlags:
    """None stands for the config's value."""

    config: str = _flag(str, "", "A config file, or the name of a shipped config. Required.")
    config_args: str = _flag(str, "", "key=value,key=value for the config's get_config_arg.")
    job: str = _flag(str, "train", "train, or test to evaluate saved models.")
    train_data: tuple[str, ...] = _flag(list, (), "Paths or globs in place of the config's training files.")
    test_data: tuple[str, ...] = _flag(list, (), "Paths or globs in place of the config's test files.")
    num_passes: int | None = _flag(
        int, None, "Passes to train; in a test, the pass to stop before. Default: the config's.", minimum=1
    )
    trainer_count: int | None = _flag(int, None, "Threads. Default and limit: the usable cores.", minimum=1)
    seed: int | None = _flag(int, None, "0 takes the clock. Default: 1, or the resumed run's.")

    save_dir: str = _flag(str, "", "Where checkpoints go. Default: the config's, or ./output/model.")
    saving_period: int = _flag(int, 1, "Save passes that are multiples of this, and the last.", minimum=1)
    saving_period_by_batches: int = _flag(int, 0, "Also test and save after batch N+1, 2N+1...", job="train")
    save_only_one: bool = _flag(bool, False, "Delete a checkpoint once the next is whole.", job="train")
    resume: bool = _flag(bool, False, "Continue from the newest checkpoint, if there is one.", job="train")
    start_pass: int | None = _flag(int, None, "Continue exactly from the pass before this one.", job="train")
    init_model_path: str = _flag(str, "", "A checkpoint to take the weights from.")
    load_missing_parameter_strategy: str = _flag(str, "fail", "For an absent parameter: fail, rand or zero.")

    log_period: int = _flag(int, 100, "Batches between Batch= lines; 0 for none.")
    dot_period: int = _flag(int, 1, "Batches between dots; 0 for none.", job="train")
    test_period: int = _flag(int, 0, "Also test after every N batches.", job="train")
    show_parameter_stats_period: int = _flag(int, 0, "Batches between parameter statistics.", job="train")

    test_pass: int = _flag(int, -1, "First pass to test; -1 for the newest alone.", minimum=-1, job="test")
    test_wait: int = _flag(int, 0, "1: wait for each pass, until the training run ends.", job="test")
    start_timeout: int = _flag(int, 600, "Seconds that --test_wait waits for training to begin.", job="test")
    model_list: str = _flag(str, "", "A file of checkpoints to test, one a line.", job="test")
    predict_output_dir: str = _flag(str, "", "Write the output layers' values there.", job="test")

    trainer_id: int = _flag(int, 0, "Passed to the config; numbers the prediction file.")
    with_cost: bool = _flag(bool, True, "Passed to the config.")
    parallel_nn: bool = _flag(bool, False, "Passed to the config.")

    def config_arguments(self) -> dict[str, str]:
        passed = {"trainer_id": self.trainer_id, "with_cost": self.with_cost, "parallel_nn": self.parallel_nn}
        passed |= {"local": 1, "use_gpu": 0, "cudnn_version": 0}
        arguments = {key: str(int(value)) for key, value in passed.items()}
        for piece in filter(str.strip, self.config_args.split(",")):
            key, equals, value = piece.partition("=")
            if not equals or not key.strip():
                raise ConfigError(f"--config_args takes key=value,key=value, but holds {piece!r}")
            arguments[key.strip()] = value
        return arguments


WORKING: dict[str, Flag] = {entry.name: entry.metadata["flag"] for entry in fields(TrainFlags)}

# Accepted at the default. `help` names what any other value asks for.
UNSUPPORTED: dict[str, Flag] = {
    "local": Flag(bool, True, "training through parameter servers"),
    "start_pserver": Flag(bool, False, "running a parameter server"),
    "distribute_test": Flag(bool, False, "testing through parameter servers"),
    "loadsave_parameters_in_pserver": Flag(bool, False, "saving on parameter servers"),
    "rdma_tcp": Flag(str, "tcp", "a transport other than TCP"),
    "use_gpu": Flag(bool, False, "training on a GPU"),
    "prev_batch_state": Flag(bool, False, "carrying recurrent state across batches"),
    "average_test_period": Flag(int, 0, "scoring the averaged model on training batches"),
}

# These did nothing in v1, only tuned it, or are not read by a local job.
_IGNORED_SWITCHES = """
    test_all_data_in_one_period feed_data log_clipping log_error_clipping use_old_updater small_messages
    use_sparse_updater rnn_use_batch show_layer_stat allow_only_one_model_on_one_gpu log_barrier_abstract
    log_barrier_show_log check_sparse_distribution_in_pserver show_check_sparse_distribution_log
    logtostderr alsologtostderr colorlogtostderr
"""
_IGNORED_VALUES = """
    gpu_id feat_file checkgrad_eps python_path python_bin comment pservers port ports_num
    ports_num_for_sparse num_gradient_servers nics parallel_thread_num pserver_num_threads log_period_server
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


def unknown_flag(name: str) -> ConfigError:
    return ConfigError(f"unknown flag --{name}{did_you_mean(f'--{name}', (f'--{known}' for known in FLAGS))}")


def read_flags(given: Mapping[str, object]) -> tuple[TrainFlags, list[str]]:
    """The checked flags, and the names of those given that have no effect. None counts as not given."""
    for name in given:
        if name not in FLAGS:
            raise unknown_flag(name)
    given = {name: value for name, value in given.items() if value is not None}
    values = {name: _checked(name, value) for name, value in given.items() if name not in IGNORED}
    for name, flag in UNSUPPORTED.items():
        if (value := values.pop(name, flag.default)) != flag.default:
            shown = int(value) if flag.kind is bool else value
            raise ConfigError(f"--{name}={shown}: {flag.help} is not supported; leave the flag out")
    flags = TrainFlags(**values)
    if flags.job not in ("train", "test"):
        raise ConfigError(f"--job={flags.job} is not supported; use train or test")
    if (strategy := flags.load_missing_parameter_strategy) not in ("fail", "rand", "zero"):
        raise ConfigError(f"--load_missing_parameter_strategy must be fail, rand or zero, not {strategy!r}")
    if not flags.config:
        raise ConfigError("--config is required: a file, or a name that `paddle-lite configs` lists")
    return flags, [name for name in given if name in IGNORED or FLAGS[name].job not in (None, flags.job)]


def _checked(name: str, value: object) -> Any:
    flag = FLAGS[name]
    if flag.kind is list:
        items = value if isinstance(value, list | tuple) else [value]
        texts = [_text(name, item) for item in items]
        # A comma separates paths, unless it is part of an existing file's name.
        split = [[text] if os.path.exists(text) else text.split(",") for text in texts]
        return tuple(path for paths in split for path in paths if path)
    if name == "config_args" and isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if flag.kind is str:
        return _text(name, value)
    if flag.kind is bool:
        if value not in (0, 1):
            raise ConfigError(f"--{name} must be true or false, not {value!r}")
        return bool(value)
    if not isinstance(value, Integral) or not flag.minimum <= int(value) < 2**63:
        raise ConfigError(f"--{name} must be a whole number from {flag.minimum} to 2^63 - 1, not {value!r}")
    return int(value)


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ConfigError(f"--{name} must be text or a path, not {value!r}")
    return os.fsdecode(value)
