"""--job=train: sets up the data, the network and the starting state for the training loop."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from paddle_lite.checkpoint.layout import config_copies
from paddle_lite.checkpoint.load import left_blank, load_evaluations, load_state
from paddle_lite.checkpoint.manifest import (
    FORMAT,
    Setup,
    describe_build,
    setup_from_json,
    setup_to_json,
)
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.pretrained import load_pretrained, pretrained_key_rules
from paddle_lite.checkpoint.save_dir import locked
from paddle_lite.checkpoint.superseded import finish_superseding
from paddle_lite.data.reader import Reader
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import Job
from paddle_lite.log import RESUMABLE, TRAINING_BEGINS, Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.tables.local_store import check_memory
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.counted_steps import (
    others_step_files,
    remaining_pass,
    skip_steps,
    write_step_file,
)
from paddle_lite.training.departures import log_departures
from paddle_lite.training.diagnostics import check_diagnostics
from paddle_lite.training.early_stopping import early_stopping_of
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.job_outputs import write_output_files
from paddle_lite.training.jobs.test import log_ignored_keywords
from paddle_lite.training.joint_batch import for_trainers, summed_trainers
from paddle_lite.training.loop import DATA_DIFFERS, Trainer
from paddle_lite.training.reports import Reporter
from paddle_lite.training.results import Result
from paddle_lite.training.run_folder import RunFolder
from paddle_lite.training.start.choice import Start, check_resumable, choose_start
from paddle_lite.training.start.data_position import NOTHING_LEFT, begins_as_before, is_saved_pass
from paddle_lite.training.start.saved_setup import (
    inherited_classes,
    log_new_classes,
    meet_saved,
    with_first_steps,
    with_key_rules,
)
from paddle_lite.training.start.warm_start import carried_steps, load_start
from paddle_lite.training.team import Team


def run_training_job(
    job: Job, flags: TrainFlags, config_files: Sequence[Path], threads: int, log: Log, team: Team
) -> Result:
    job = for_trainers(job, flags, team.size)
    if job.train_data is None:
        raise ConfigError("there is no training data; pass --train_data, or name it in the config")
    early_stopping = early_stopping_of(job, flags)
    if early_stopping and (job.output_files or job.steps):
        raise ConfigError(
            "--early_stopping chooses the best pass, but this job writes the last; leave it out"
        )
    if flags.reset_optimizer and not job.init_model_path and team.leads:
        raise ConfigError("--reset_optimizer needs --init_model_path, the model whose weights to take")
    check_diagnostics(job, flags)
    if flags.local and job.cluster.trainers > 1:
        log.info(f"Running one trainer; `paddle-lite launch` runs the config's {job.cluster.trainers}")
    if flags.local:
        check_memory(job.parameters, device=flags.device)
    copies, save_dir = config_copies(config_files, job.parameters), Path(job.save_dir)
    with ExitStack() as stack:
        folder, start = None, Start(Position(0))
        if team.leads:
            folder = RunFolder(
                save_dir,
                stack.enter_context(locked(save_dir)),
                lambda: None if flags.local else log.info(RESUMABLE),
                log,
            )
            start = choose_start(job, flags.resume, log)
        encoded = team.broadcast(start.manifest and setup_to_json(start.manifest.setup))
        saved = setup_from_json(encoded) if encoded else None
        source, exact = team.broadcast((str(start.checkpoint), start.exact))
        if saved is None:
            job = with_key_rules(job, team.broadcast(pretrained_key_rules(job) if team.leads else 0))
        job = meet_saved(job, saved, Path(source), flags, log)
        job = with_first_steps(job, team.broadcast(carried_steps(job, start, flags)))
        classes = team.broadcast(inherited_classes(job, saved, start.checkpoint))
        seed = team.broadcast(_seed(flags, start, log) if team.leads else 0)
        position = Position(**team.broadcast(asdict(start.position)))
        assert job.train_data
        train_data = team.open_data(
            job.train_data,
            job,
            training=True,
            seed=seed,
            classes=classes,
            adds_classes=not exact,
            layout=saved.layout if saved else None,
        )
        log_new_classes(classes, train_data.classes, log)
        test_data = _open_test_data(job, train_data, seed, team)
        log_ignored_keywords(log, train_data, test_data)
        passes = min(team.gather(_passes(job, flags, train_data, test_data, log)))
        network = Network(
            job,
            train_data.slots,
            threads=threads,
            seed=seed,
            carry_state=flags.prev_batch_state,
            trainers=summed_trainers(job, flags, team.size),
            device=flags.device,
        )
        test_network = network
        if job.test_net and test_data:
            test_network = Network(
                job.with_net(job.test_net), test_data.slots, threads=threads, seed=seed, device=flags.device
            )
        reporters = [
            Reporter(report, job, seed, threads, flags.device) for report in job.reports if team.leads
        ]
        # Where a checkpoint lies and when its run ends are no part of it.
        stored = replace(
            job, save_dir=Job.save_dir, init_model_path=None, start_pass=0, num_passes=Job.num_passes
        )
        stored = replace(stored, batch_size=job.batch_size * team.size)  # a cluster is one big trainer
        setup = Setup(
            stored,
            train_data.slots,
            train_data.classes,
            sorted(network.tables),
            seed,
            describe_build(threads) | ({"device": "cuda"} if flags.use_gpu else {}),
            train_data.layout,
        )
        log_departures(job.parameters, setup.tables, log)
        store, earlier, current = _starting_state(start, setup, flags, threads, log, team)
        team.wait()  # until trainer 0 has made and filled the servers' parameters
        if start.checkpoint and start.manifest and start.exact and flags.prev_batch_state:
            network.carried.update(*load_evaluations(start.checkpoint, start.manifest)[2:])
        position, end_pass = team.own_position(position), job.start_pass + passes
        saved_position = position
        if job.steps:
            position, end_pass = remaining_pass(job.steps, position)
        trainer = Trainer(
            setup=setup,
            flags=flags,
            save_dir=save_dir,
            folder=folder,
            init_model_path=job.init_model_path if exact else None,
            team=team,
            network=network,
            test_network=test_network,
            store=store,
            train_data=train_data,
            test_data=test_data,
            reporters=reporters,
            config_copies=copies,
            log=log,
            position=position,
            checkpoint=Path(source) if exact else None,
            earlier=earlier,
            current=current,
            early_stopping=early_stopping,
        )
        is_finished = trainer.is_finished(end_pass)
        if saved and exact and saved_position.end_of_pass:
            is_current = team.broadcast(bool(start.manifest and start.manifest.format == FORMAT))
            _compare_data(trainer, saved, saved_position, is_current, is_finished)
        if is_finished:
            log.info(f"Nothing is left to train: the last pass is {position.next_pass - 1}")
        if folder:
            home = start.checkpoint.parent if start.checkpoint and start.exact else save_dir
            finish_superseding(home, start.place if start.exact else None, job.init_model_path)
            step_files = others_step_files(job, job.steps, position.step) if job.steps else []
            stack.enter_context(folder.beginning(start.checkpoint, start.place, start.position, step_files))
        if not flags.local:
            log.info(TRAINING_BEGINS)
        result = trainer.train(end_pass)
        if folder and job.steps:
            write_step_file(job, store, folder.path, position.step, flags.save_only_one)
        if team.leads:
            write_output_files(job, store, seed, threads, flags.device, log)
        team.wait()
        return result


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


def _open_test_data(job: Job, train_data: Reader, seed: int, team: Team) -> Reader | None:
    if job.test_data is None:
        return None
    test_data = team.open_data(
        job.test_data,
        job.with_net(job.test_net),
        training=False,
        seed=seed,
        classes=train_data.classes,
        layout=train_data.layout,
    )
    for name, slot in () if job.test_net else train_data.slots.items():
        if (other := test_data.slots.get(name)) != slot:
            raise ConfigError(f"data layer {name!r} gets {slot} in training, but {other} in testing")
    if not (test_data.one_pass_only or test_data.reads_whole_pass_first):
        with team.read_ahead(team.test_batches(test_data), ahead=1) as batches:
            next(batches, None)  # or a wrong format would show only after a pass of training
    return test_data


def _passes(job: Job, flags: TrainFlags, train_data: Reader, test_data: Reader | None, log: Log) -> int:
    passes = job.num_passes
    if train_data.one_pass_only and passes > 1:
        if flags.num_passes:
            raise ConfigError(f"standard input allows one pass, not --num_passes={passes}; train from a file")
        log.info("Standard input allows one pass")
        passes = 1
    tests_again = passes > 1 or flags.test_period or flags.saving_period_by_batches
    if test_data and test_data.one_pass_only and (tests_again or train_data.one_pass_only):
        raise ConfigError("standard input can be read only once; put the test data in a file")
    return passes


def _starting_state(
    start: Start, setup: Setup, flags: TrainFlags, threads: int, log: Log, team: Team
) -> tuple[ParameterStore, Evaluation, Evaluation]:
    """The store, and the two running evaluations of a pass."""
    job, path, manifest = setup.job, start.checkpoint, start.manifest
    if path and manifest and start.exact:
        check_resumable(path, manifest, setup, log)
    overwritten = start.exact or (path and flags.load_missing_parameter_strategy != "rand")
    parameters = left_blank(job.parameters) if overwritten else job.parameters
    store = team.open_store(parameters, setup, start.position, threads)
    earlier, current = Evaluation(job), Evaluation(job)
    if not overwritten:
        load_pretrained(start.pretrained, store, job.parameters, log)
    if start.position.step and not start.exact:
        skip_steps(store, job.parameters, start.position.step)
    if path:
        log.info(f"Loading parameters from {path}")
    if path and manifest and start.exact:
        load_state(path, manifest, store, job.parameters)
        for evaluation, state in zip((earlier, current), load_evaluations(path, manifest), strict=False):
            evaluation.restore(state)
    elif path:
        load_start(start, store, setup, flags, log)
    return store, earlier, current


def _compare_data(
    trainer: Trainer, saved: Setup, position: Position, is_current: bool, is_finished: bool
) -> None:
    """For a run resumed between passes. An older format's readers may have had another order."""
    setup, team, data = trainer.setup, trainer.team, trainer.train_data
    is_pipe = any(team.gather(data.one_pass_only))
    same_order = (setup.seed, setup.job.batch_size) == (saved.seed, saved.job.batch_size)
    shares = team.shares(data, position.pass_id, trainer.network)
    if not is_finished:
        if same_order and not is_pipe and not begins_as_before(shares, position, team):
            trainer.log.warning(DATA_DIFFERS)
        return
    same_names = team.broadcast(setup.job.train_data == saved.job.train_data)
    if is_pipe or setup.job.steps:  # their last pass cannot be read again
        is_same = same_names and not is_pipe
    elif same_order and is_current:
        is_same = is_saved_pass(shares, position, team, in_order=True)
    else:
        is_same = same_names and is_saved_pass(shares, position, team, in_order=False)
    if not is_same:
        raise CheckpointError(NOTHING_LEFT.format(trainer.checkpoint, trainer.save_dir))
