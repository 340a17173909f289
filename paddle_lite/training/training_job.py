"""--job=train: sets up the data, the network and the starting state for the training loop."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from paddle_lite.data.reader import Reader
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.training.checkpoint.layout import config_copies
from paddle_lite.training.checkpoint.load import left_blank, load_evaluations, load_state, load_weights
from paddle_lite.training.checkpoint.manifest import Setup, describe_build
from paddle_lite.training.checkpoint.superseded import finish_superseding
from paddle_lite.training.counted_steps import (
    move_step_files_aside,
    remaining_pass,
    skip_steps,
    write_step_file,
)
from paddle_lite.training.data_position import begins_as_before
from paddle_lite.training.diagnostics import check_diagnostics
from paddle_lite.training.early_stopping import early_stopping_of
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.job_outputs import write_output_files
from paddle_lite.training.joint_batch import for_trainers, summed_trainers
from paddle_lite.training.local_store import check_memory
from paddle_lite.training.log import TRAINING_BEGINS, Log
from paddle_lite.training.loop import DATA_DIFFERS, Trainer
from paddle_lite.training.position import Position
from paddle_lite.training.pretrained import load_pretrained
from paddle_lite.training.reports import Reporter
from paddle_lite.training.results import Result
from paddle_lite.training.save_dir import locked, move_other_runs_aside
from paddle_lite.training.start import Start, check_resumable, choose_start
from paddle_lite.training.store import ParameterStore
from paddle_lite.training.team import Team
from paddle_lite.training.testing import log_ignored_keywords
from paddle_lite.training.warm_start import log_changes


def run_training_job(
    job: Job, flags: TrainFlags, config_files: Sequence[Path], threads: int, log: Log, team: Team
) -> Result:
    job = for_trainers(job, flags, team.size)
    if job.train_data is None:
        raise ConfigError("there is no training data; pass --train_data, or name it in the config")
    early_stopping = early_stopping_of(job, flags)
    if early_stopping and (job.output_files or job.steps):
        raise ConfigError("--early_stopping keeps the best pass, but this job writes the last; leave it out")
    check_diagnostics(job, flags)
    if flags.local and job.cluster.trainers > 1:
        log.info(f"Running one trainer; `paddle-lite launch` runs the config's {job.cluster.trainers}")
    if flags.local:
        check_memory(job.parameters, device=flags.device)
    copies, save_dir = config_copies(config_files, job.parameters), Path(job.save_dir)
    with locked(save_dir) if team.leads else nullcontext():
        start = choose_start(job, flags.resume, log) if team.leads else Start(Position(0))
        # A model that is only partly loaded may well be meant for other classes.
        keeps_classes = start.exact or flags.load_missing_parameter_strategy == "fail"
        classes = team.broadcast(start.manifest.setup.classes if start.manifest and keeps_classes else None)
        seed = team.broadcast(_seed(flags, start, log) if team.leads else 0)
        position = Position(**team.broadcast(asdict(start.position)))
        checkpoint = team.broadcast(str(start.checkpoint) if start.exact else "")
        train_data = team.open_data(
            job.train_data, job, training=True, seed=seed, classes=classes, adds_classes=not checkpoint
        )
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
        )
        store, earlier, current = _starting_state(start, setup, flags, threads, log, team)
        if start.checkpoint and start.manifest and start.exact and flags.prev_batch_state:
            network.carried.update(*load_evaluations(start.checkpoint, start.manifest)[2:])
        position = team.own_position(position)
        if team.broadcast(_can_compare_data(start, setup, train_data)) and not begins_as_before(
            team.shares(train_data, position.pass_id, network), position, team
        ):
            log.warning(DATA_DIFFERS)
        if team.leads:
            finish_superseding(save_dir, start.place if start.exact else None, job.init_model_path)
            move_other_runs_aside(save_dir, (start.place, start.position) if start.place else None, log)
        if team.leads and job.steps:
            move_step_files_aside(job, job.steps, position.step, log)
        if not flags.local:
            log.info(TRAINING_BEGINS)
        end_pass = job.start_pass + passes
        if job.steps:
            position, end_pass = remaining_pass(job.steps, position)
        if position.next_pass >= end_pass:
            log.info(f"Nothing is left to train: the last pass is {end_pass - 1}")
        trainer = Trainer(
            setup=setup,
            flags=flags,
            save_dir=save_dir,
            init_model_path=job.init_model_path,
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
            checkpoint=Path(checkpoint) if checkpoint else None,
            earlier=earlier,
            current=current,
            early_stopping=early_stopping,
        )
        result = trainer.train(end_pass)
        if team.leads and job.steps:
            write_step_file(job, store, save_dir, position.step, flags.save_only_one)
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
        job.test_data, job.with_net(job.test_net), training=False, seed=seed, classes=train_data.classes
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
    elif manifest:
        log_changes(manifest.setup, setup, log)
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
        load_weights(path, manifest, store, job.parameters, flags.load_missing_parameter_strategy, log)
    return store, earlier, current


def _can_compare_data(start: Start, setup: Setup, train_data: Reader) -> bool:
    """Whether the pass that the checkpoint ended can be read again in the same order."""
    if not (start.manifest and start.exact and start.position.end_of_pass) or train_data.one_pass_only:
        return False
    saved = start.manifest.setup
    return (setup.seed, setup.job.batch_size) == (saved.seed, saved.job.batch_size)
