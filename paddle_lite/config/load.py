"""Reads a config of either kind, and returns its Job."""

import keyword
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from paddle_lite.compat import v1_compat
from paddle_lite.compat.python2 import project
from paddle_lite.config import low_level, mistakes
from paddle_lite.config.build import build_job
from paddle_lite.config.draft import Draft, Recall, drafting
from paddle_lite.config.import_path import make_importable
from paddle_lite.config.low_level.program import run_file
from paddle_lite.config.v1_differences import newly_applied
from paddle_lite.errors import ConfigError, DataError, did_you_mean, suggest_or_list
from paddle_lite.job import Job
from paddle_lite.records import record

# The trainer hands these flags to every config, whether or not it reads them.
_FLAG_ARGUMENTS = {"trainer_id", "local", "with_cost", "use_gpu", "parallel_nn", "cudnn_version", "python"}
_VERSIONS = {"2": 2, "3": 3}


@record
class LoadedConfig:
    """A config's Job, with the files to copy into checkpoints and the settings to name in the log."""

    job: Job
    files: tuple[Path, ...]  # the config, then what it Import-ed
    ignored: tuple[str, ...]  # accepted settings with no effect
    names_save_dir: bool = True
    notes: tuple[str, ...] = ()  # further lines for the log


@cache
def shipped_configs() -> Mapping[str, Path]:
    """The path of each config that comes with paddle-lite, by its name."""
    folder = Path(import_module("paddle_lite.configs").__path__[0])
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def load_config(
    config: str | Callable[[], object],
    arguments: Mapping[str, str],
    *,
    train_data: Sequence[str] = (),
    test_data: Sequence[str] = (),
    recall: Recall = Draft.recall,
) -> LoadedConfig:
    """`config` is a path, the name of a shipped config, or a function that makes a config's calls.

    `train_data` and `test_data` replace its files.
    """
    # A function has no file, so its name stands in messages.
    path = Path(config if isinstance(config, str) else f"{getattr(config, '__name__', 'config')}()")
    shipped = shipped_configs()
    is_shipped = isinstance(config, str) and config in shipped and not path.is_file()
    if callable(config):
        pass
    elif is_shipped:
        path = shipped[config]
    elif _is_text_format(path):
        return _load_singa_job(path, arguments, train_data, test_data)
    elif path.exists():
        make_importable(path)
    else:
        advice = suggest_or_list(config, shipped, "the shipped configs are")
        raise ConfigError(f"there is no config file {config!r}{advice}")

    project.begin(
        None if is_shipped or callable(config) else path, _VERSIONS.get(arguments.get("python", ""))
    )
    given_data = {role: files for role, files in (("train", train_data), ("test", test_data)) if files}
    program = config if callable(config) else partial(run_file, path)
    draft = _run_project(path, program, partial(Draft, arguments, given_data, recall))
    for key in (key for key in arguments if key not in draft.arguments_read | _FLAG_ARGUMENTS):
        suggestion = did_you_mean(key, draft.arguments_read)
        if is_shipped:
            advice = suggestion or f"; it takes {', '.join(sorted(draft.arguments_read))}"
            raise ConfigError(f"config_args: {config} has no argument {key!r}{advice}")
        draft.ignored.append(f"config_args key {key} (the config never reads it{suggestion})")
    job = build_job(draft, train_data, test_data)
    for finish in draft.finishers:
        job = finish(job)
    own_files = () if callable(config) else tuple(draft.files)
    return LoadedConfig(
        job,
        own_files,
        tuple(dict.fromkeys(draft.ignored)),
        "save_dir" in draft.settings,
        tuple(_notes(draft, job)),
    )


def _notes(draft: Draft, job: Job) -> Iterator[str]:
    yield from draft.notes
    if project.current().version == 2:
        yield f"Running the config and its modules as Python 2, because {project.current().reason}"
    if project.current().is_from_v1 and (settings := "; ".join(newly_applied(draft, job))):
        yield f"v1 ignored these settings, but here they apply: {settings}. Remove them to train as v1 did"


def launch_defaults(config: str) -> dict[str, int]:
    """The flags of `launch` that a SINGA job's cluster block stands for."""
    if not _is_text_format(Path(config)):
        return {}
    from paddle_lite.config.singa.build import launch_flags  # it needs protobuf

    return launch_flags(Path(config))


def _is_text_format(path: Path) -> bool:
    """Python configs may end in .conf too, but none begins with `name:` or `name {`."""
    if path.suffix == ".py" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = re.match(r"\s*(\w+)\s*[:{<]", re.sub("#.*", "", file.read(1 << 20)))
    return start is not None and not keyword.iskeyword(start[1])


def _load_singa_job(
    path: Path, arguments: Mapping[str, str], train_data: Sequence[str], test_data: Sequence[str]
) -> LoadedConfig:
    from paddle_lite.config.singa.build import load_job  # it needs protobuf

    if keys := sorted(arguments.keys() - _FLAG_ARGUMENTS):
        raise ConfigError(
            f"config_args: a SINGA job takes no arguments, so {keys[0]!r} must be set in {path}"
        )
    job, ignored = load_job(path, train_data, test_data)
    return LoadedConfig(job, (path,), tuple(ignored))


def _run_project(path: Path, program: Callable[[], object], new_draft: Callable[[], Draft]) -> Draft:
    """A config may extend `sys.path` or compute its provider's name, so only running it shows all its files.

    If one of those turns out to be Python 2, the config runs again in that meaning.
    """
    try:
        draft = _run(path, program, new_draft())
        providers = [each.options["module"] for each in draft.sources.values() if "module" in each.options]
        if not project.current().settle(providers):
            return draft
    except ConfigError:
        if not project.current().settle():
            raise
    return _run(path, program, new_draft())


def _run(path: Path, program: Callable[[], object], draft: Draft) -> Draft:
    v1_compat.install()
    predefined = {name: getattr(low_level, name) for name in low_level.__all__}
    draft.namespace |= {"__name__": "__config__", "__file__": str(path), **predefined}
    draft.files.append(path)
    try:
        with drafting(draft):
            program()
    except DataError:  # The config asked about its data, and the message names the place in that.
        raise
    except (Exception, SystemExit) as error:
        parts = [v1_compat.error_place(error), mistakes.explain(error, draft.namespace)]
        raise ConfigError(": ".join(filter(None, parts))) from error
    return draft
