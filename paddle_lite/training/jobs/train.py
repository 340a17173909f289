"""--job=train: sets up the data, the network and the starting state for the training loop."""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddle_lite.checkpoint.item_files import item_files
from paddle_lite.checkpoint.layout import config_copies
from paddle_lite.checkpoint.load import left_blank, load_evaluations, load_recurrent_state, load_state
from paddle_lite.checkpoint.lock import locked
from paddle_lite.checkpoint.manifest import FORMAT, Setup, describe_build, setup_from_json, setup_to_json
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.pretrained import load_pretrained, load_word_vectors, pretrained_key_rules
from paddle_lite.checkpoint.save import finish_superseding
from paddle_lite.data.labels import Classes, shown
from paddle_lite.data.negatives import Negatives
from paddle_lite.data.reader import Reader
from paddle_lite.data.sampling import Part
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.events import announce
from paddle_lite.job import Holdout, Job
from paddle_lite.job.columns import columns_of
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.tables.local_store import LocalStore, check_memory
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.catalogues import catalogues_for
from paddle_lite.training.departures import log_departures
from paddle_lite.training.diagnostics import AverageTest, GradientLog, check_diagnostics
from paddle_lite.training.early_stopping import early_stopping_of
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.holdout import as_resumed, hold_out
from paddle_lite.training.hooks import check_early_stopping, counting_of, hooks_of
from paddle_lite.training.jobs.test import log_ignored_keywords
from paddle_lite.training.joint_batch import for_trainers, summed_trainers
from paddle_lite.training.loop import Trainer
from paddle_lite.training.results import Result
from paddle_lite.training.run_folder import RunFolder
from paddle_lite.training.runs import Runs
from paddle_lite.training.saver import MemorySaver, Saver
from paddle_lite.training.start import data_position, saved_model
from paddle_lite.training.start.items import items_for_training
from paddle_lite.training.start.resume import Start, check_resumable, configured_start, resumed_start
from paddle_lite.training.step import Step, TrainingStep
from paddle_lite.training.team import Runtime, Team
from paddle_lite.training.validation import Scored, Validation


class _Origin(NamedTuple):
    """What every trainer knows of the start, which only trainer 0 reads from save_dir."""

    job: Job  # as it is to run with the saved model
    saved: Setup | None
    resumed: Path | None  # the checkpoint, if the run is its own and goes on exactly
    classes: Classes | None
    seed: int
    position: Position
    start: Start  # a blank one on every trainer but trainer 0


def run_training_job(job: Job, config_files: Sequence[Path], runtime: Runtime) -> Result:
    """Every trainer of a cluster calls this, and they meet at the same points in it.

    A job whose save_dir is empty writes nothing, and its result's checkpoint is held in memory.
    """
    flags, _, log, team = runtime
    job = for_trainers(job, flags, team.size)
    _check_job(job, runtime)
    copies, save_dir = config_copies(config_files, job), Path(job.save_dir)
    with ExitStack() as stack:
        folder, start = None, Start(Position(0))
        if team.leads:
            if job.save_dir:
                folder = RunFolder(save_dir, stack.enter_context(locked(save_dir)), flags.local, log)
            start = _choose_start(job, flags, log)
        origin = _share_start(job, start, runtime)
        trainer = _make_trainer(origin, folder, copies, runtime)
        _compare_data(trainer, origin)
        if trainer.is_finished():
            log.info(f"Nothing is left to train: the last pass is {trainer.position.next_pass - 1}")
        if folder:
            home = start.checkpoint.parent if start.checkpoint and start.exact else save_dir
            finish_superseding(home, start.place if start.exact else None, job.init_model_path)
            others = counting_of(job).files_of_other_runs(trainer.position.step)
            stack.enter_context(folder.beginning(start.checkpoint, start.place, start.position, others))
        if not flags.local:
            announce("training begins")
            log.info("Training begins")
        result = trainer.train()
        team.wait()
        return result


def _check_job(job: Job, runtime: Runtime) -> None:
    """Refuses what can be refused before any data is read."""
    flags, _, log, team = runtime
    if job.train_data is None:
        raise ConfigError("there is no training data; pass --train_data, or name it in the config")
    if early_stopping_of(job, flags):
        check_early_stopping(job)
    if flags.reset_optimizer and not job.init_model_path and team.leads:
        raise ConfigError("--reset_optimizer needs --init_model_path, the model whose weights to take")
    check_diagnostics(job, flags)
    if flags.local and job.cluster.trainers > 1:
        log.info(f"Running one trainer; `paddle-lite launch` runs the config's {job.cluster.trainers}")
    if flags.local:
        check_memory(job.parameters, device=flags.device)


def _choose_start(job: Job, flags: TrainFlags, log: Log) -> Start:
    if flags.resume and (start := resumed_start(job, log) or counting_of(job).resume_without_checkpoint(log)):
        return start
    return configured_start(job, log)


def _share_start(job: Job, start: Start, runtime: Runtime) -> _Origin:
    flags, _, log, team = runtime
    encoded = team.broadcast(start.manifest and setup_to_json(start.manifest.setup))
    saved = setup_from_json(encoded) if encoded else None
    source, exact = team.broadcast((str(start.checkpoint), start.exact))
    if saved is None:
        job = saved_model.with_key_rules(job, team.broadcast(pretrained_key_rules(job) if team.leads else 0))
    elif exact:
        job = as_resumed(job, saved.job, flags)
    job = saved_model.meet_saved(job, saved, Path(source), flags, log)
    job = saved_model.with_first_steps(job, team.broadcast(saved_model.carried_steps(job, start, flags)))
    classes = team.broadcast(saved_model.inherited_classes(job, saved, start.checkpoint))
    seed = team.broadcast(_seed(flags, start, log) if team.leads else 0)
    position = Position(**team.broadcast(asdict(start.position)))
    return _Origin(job, saved, Path(source) if exact else None, classes, seed, position, start)


def _make_trainer(
    origin: _Origin,
    folder: RunFolder | None,
    copies: dict[str, bytes],
    runtime: Runtime,
) -> Trainer:
    """Opens the data and the parameters, and puts the parts of the loop together."""
    flags, _, log, team = runtime
    data = _open_training_data(origin, runtime)
    items = items_for_training(origin.job, data, origin.start.checkpoint, origin.start.manifest, runtime)
    data.negatives = Negatives(origin.job, items)
    job, held_out = hold_out(origin.job, data, runtime)
    origin = origin._replace(job=job)
    test_data = _open_test_data(job, data, origin.seed, team)
    log_ignored_keywords(log, data, test_data)
    end_pass = job.start_pass + min(team.gather(_passes(job, flags, data, test_data, log)))
    step, setup = _open_step(origin, data, runtime)
    test_step = (
        step.for_job(job.with_net(job.test_net), test_data.slots) if job.test_net and test_data else step
    )
    hooks = hooks_of(step, team.leads)
    if flags.average_test_period:
        hooks.append(AverageTest(job, flags))
    running = _load(origin.start, step, setup, flags, log)
    team.wait()  # Trainer 0 has now made and filled the servers' parameters.
    position, end_pass = counting_of(job).extent(team.own_position(origin.position), end_pass)
    seen = [data, held_out] if held_out else [data]
    test = Scored(test_step, test_data, catalogues_for(job, items, seen, runtime)) if test_data else None
    held = Scored(step, held_out, catalogues_for(job, items, [data], runtime)) if held_out else None
    # A config's holdout can fall away, and then flags that tune it have nothing to act on.
    rule = early_stopping_of(job, flags) if held or (test and flags.early_stopping) else None
    validation = Validation(runtime, test, held, rule, position, Path(job.save_dir))
    spared = job.init_model_path if origin.resumed else None
    kind = Saver if job.save_dir else MemorySaver
    files = copies | item_files(items)
    saver = kind(runtime, step, setup, files, folder, origin.resumed, validation.best_checkpoint(), spared)
    runs = _runs_of(step, runtime)
    return Trainer(runtime, step, data, position, end_pass, validation, saver, hooks, runs, *running)


def _runs_of(step: TrainingStep, runtime: Runtime) -> Runs | None:
    """Only a local job, which looks at nothing within a step, can replay its steps."""
    flags = runtime.flags
    looks_within = flags.show_parameter_stats_period or flags.log_clipping or flags.log_error_clipping
    if not (flags.replay and isinstance(step.store, LocalStore)) or looks_within or flags.average_test_period:
        return None
    if flags.use_gpu:
        from paddle_lite.training.gpu_replay import GpuRuns

        return GpuRuns(step, step.store, runtime.threads)
    return Runs(step, step.store, runtime.threads)


def _seed(flags: TrainFlags, start: Start, log: Log) -> int:
    if flags.seed:
        return flags.seed
    if start.manifest and start.exact:
        return start.manifest.setup.seed
    if flags.seed is None:
        return 1
    seed = time.time_ns() % (2**31 - 1) + 1
    log.info(f"Took --seed={seed} from the clock")
    return seed


def _open_training_data(origin: _Origin, runtime: Runtime) -> Reader:
    job, saved, resumed, classes, seed, *_ = origin
    assert job.train_data
    layout = saved.layout if saved else None
    data = runtime.team.open_data(
        job.train_data,
        job,
        training=True,
        seed=seed,
        classes=classes,
        adds_classes=not resumed,
        layout=layout,
    )
    if classes and (added := (data.classes or [])[len(classes) :]):
        runtime.log.info(f"Classes that are new to the model: {', '.join(map(shown, added))}")
    if data.classes and len(data.classes) == 2 and not any(x.separator for x in columns_of(job).values()):
        runtime.log.info(f"The positive class is {shown(data.classes[1])}, and not {shown(data.classes[0])}")
    return data


def _open_test_data(job: Job, train_data: Reader, seed: int, team: Team) -> Reader | None:
    if job.test_data is None:
        return None
    source, test_job = job.test_data, job.with_net(job.test_net)
    test_data = team.open_data(
        source, test_job, training=False, seed=seed, classes=train_data.classes, layout=train_data.layout
    )
    test_data.negatives = train_data.negatives
    for name, slot in train_data.slots.items():
        if not job.test_net and (other := test_data.slots.get(name)) != slot:
            raise ConfigError(f"data layer {name!r} gets {slot} in training, but {other} in testing")
    if not (test_data.one_pass_only or test_data.reads_whole_pass_first):
        with team.read_ahead(team.test_batches(test_data), ahead=1) as batches:
            next(batches, None)  # This shows a wrong format now, and not after a pass of training.
    return test_data


def _passes(job: Job, flags: TrainFlags, train_data: Reader, test_data: Reader | None, log: Log) -> int:
    passes = job.most_passes
    if train_data.one_pass_only and passes > 1:
        if flags.num_passes:
            raise ConfigError(f"standard input allows one pass, not --num_passes={passes}; train from a file")
        log.info("Standard input allows one pass")
        passes = 1
    tests_again = passes > 1 or flags.test_period or flags.saving_period_by_batches
    if test_data and test_data.one_pass_only and (tests_again or train_data.one_pass_only):
        raise ConfigError("standard input can be read only once; put the test data in a file")
    return passes


def _open_step(origin: _Origin, data: Reader, runtime: Runtime) -> tuple[TrainingStep, Setup]:
    """Makes the step, with parameters that have yet to be loaded, and the setup that checkpoints record."""
    job, seed, start = origin.job, origin.seed, origin.start
    flags, threads, log, team = runtime
    # Where a checkpoint lies and when its run ends are no part of it.
    stored = replace(
        job, save_dir=Job.save_dir, init_model_path=None, start_pass=0, num_passes=Job.num_passes
    )
    stored = replace(stored, holdout=job.holdout and replace(job.holdout, most_passes=Holdout.most_passes))
    stored = replace(stored, batch_size=job.batch_size * team.size)  # a cluster is one big trainer
    build = describe_build(threads) | ({"device": "cuda"} if flags.use_gpu else {})

    def setup_with(tables: Collection[str]) -> Setup:
        return Setup(stored, data.slots, data.classes, sorted(tables), seed, build, data.layout)

    def open_store(tables: Collection[str]) -> ParameterStore[Any]:
        log_departures(job.parameters, tables, log)
        if start.checkpoint and start.manifest and start.exact:
            check_resumable(start.checkpoint, start.manifest, setup_with(tables), log)
        parameters = left_blank(job.parameters) if _overwrites_all(start, flags) else job.parameters
        return team.open_store(parameters, setup_with(tables), start.position, threads)

    carry, summed = flags.prev_batch_state, summed_trainers(job, flags, team.size)
    step = Step(job, data.slots, open_store, threads, seed, flags.device, carry_state=carry, trainers=summed)
    step.observe(GradientLog(step, runtime))
    return step, setup_with(step.tables)


def _overwrites_all(start: Start, flags: TrainFlags) -> bool:
    return start.exact or bool(start.checkpoint and flags.load_missing_parameter_strategy != "rand")


def _load(
    start: Start, step: TrainingStep, setup: Setup, flags: TrainFlags, log: Log
) -> tuple[Evaluation, Evaluation]:
    """Gives the step its starting state, and returns the two running evaluations of a pass."""
    job, store, path, manifest = step.job, step.store, start.checkpoint, start.manifest
    running = Evaluation(job), Evaluation(job)
    if not _overwrites_all(start, flags):
        load_pretrained(start.pretrained, store, job.parameters, log)
    if not path and start.pretrained.word_vectors:
        load_word_vectors(job, store, log)
    if start.position.step and not start.exact:  # the weights come alone, but their schedules go on
        for stored in (store.parameter(each.name) for each in job.parameters if each.optimizer):
            stored.restore(stored.scalars() | {"step": start.position.step}, np.empty(0))
    if path:
        log.info(f"Loading parameters from {path}")
    if path and manifest and start.exact:
        load_state(path, manifest, store, job.parameters)
        for evaluation, state in zip(running, load_evaluations(path, manifest), strict=False):
            evaluation.restore(state)
        if flags.prev_batch_state:
            step.recurrent_state.update(load_recurrent_state(path, manifest))
    elif path:
        saved_model.load_start(start, store, setup, flags, log)
    return running


def _compare_data(trainer: Trainer, origin: _Origin) -> None:
    """Checks that a run that is resumed between passes still has the data that it was trained on."""
    if not (origin.saved and origin.resumed and origin.position.end_of_pass):
        return
    saved, setup, team, data = origin.saved, trainer.saver.setup, trainer.runtime.team, trainer.data
    position, manifest = team.own_position(origin.position), origin.start.manifest
    # An older format's readers may have had another order.
    is_current = team.broadcast(bool(manifest and manifest.format == FORMAT))
    is_pipe = any(team.gather(data.one_pass_only))
    same_order = (setup.seed, setup.job.batch_size) == (saved.seed, saved.job.batch_size)
    scaled_batch, remainder = divmod(data.batch_size * saved.job.batch_size, setup.job.batch_size)
    saved_part = Part(saved.job.holdout.share) if saved.job.holdout else Part()
    same_order = same_order and data.part == saved_part
    if trainer.is_finished() and not remainder:  # Nothing will be trained, so it can read as it did then.
        data.seed, data.batch_size, data.part, same_order = saved.seed, scaled_batch, saved_part, True
    shares = team.shares(data, position.pass_id, trainer.step)
    if not trainer.is_finished():
        if same_order and not is_pipe and not data_position.begins_as_before(shares, position, team):
            trainer.log.warning(data_position.DATA_DIFFERS)
        return
    same_names = team.broadcast(setup.job.train_data == saved.job.train_data)
    if is_pipe or not counting_of(origin.job).can_reread_last_pass:
        is_same = same_names and not is_pipe
    elif same_order and is_current:
        is_same = data_position.is_saved_pass(shares, position, team, in_order=True)
    else:
        is_same = same_names and data_position.is_saved_pass(shares, position, team, in_order=False)
    if not is_same:
        raise CheckpointError(data_position.NOTHING_LEFT.format(origin.resumed, Path(origin.job.save_dir)))
