"""Runs that are counted in steps: where they end, and their files in SINGA's checkpoint format."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.layout import STEP_FILES
from paddle_lite.checkpoint.position import Position
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Steps
from paddle_lite.log import Log
from paddle_lite.nn.layer import parameters_in_roles
from paddle_lite.tables.store import CheckpointStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.loop import Hook, Trainer
from paddle_lite.training.start.resume import CountedPasses, Start
from paddle_lite.training.step import Share

_NAME = re.compile(r"step([0-9]+)-worker[0-9]+(\.bin)?")


class CountedSteps(CountedPasses, Hook):
    """A run of so many steps, which trainer 0 also saves as SINGA's step files."""

    can_reread_last_pass = False

    def __init__(self, job: Job, steps: Steps) -> None:
        self._job, self._steps = job, steps

    def check_flags(self, flags: TrainFlags) -> None:
        if flags.job == "train" and (flags.start_pass or flags.num_passes not in (None, 1)):
            raise ConfigError(
                "this job counts steps, so it takes no --num_passes or --start_pass; change train_steps, "
                "and continue with --resume"
            )

    def resume_without_checkpoint(self, log: Log) -> Start | None:
        """A run that SINGA began goes on from its newest step files."""
        files = _step_files(Path(self._job.save_dir))
        if not (step := max(files.values(), default=0)):
            return None
        paths = tuple(dict.fromkeys(str(path.resolve()) for path in files if files[path] == step))
        log.warning(f"{paths[0]} holds weights alone, so the optimizers start afresh at step {step}")
        samples = step * self._job.batch_size
        position = Position(0, False, batches=step, samples=samples, step=step, total_samples=samples)
        return Start(position, pretrained=replace(self._job.pretrained, paths=paths))

    def extent(self, position: Position, end_pass: int) -> tuple[Position, int]:
        """A finished run that is given more steps takes them in a further pass, where its data left off."""
        if position.end_of_pass and position.step >= self._steps.total:
            return position, position.next_pass
        if position.end_of_pass and position.step:
            position = replace(position, pass_id=position.next_pass, end_of_pass=False)
        return position, position.next_pass + 1

    def files_of_other_runs(self, step: int) -> list[Path]:
        """All step files but those up to `step`, and any that this run starts from and will not write."""

        def stays(path: Path, its_step: int) -> bool:
            is_written = its_step == self._steps.total or self._saves_before(its_step)
            return (0 < step >= its_step) or (_is_pretrained(path, self._job) and not is_written)

        files = _step_files(Path(self._job.save_dir))
        return [path for path, its_step in files.items() if not stays(path, its_step)]

    def steps_until_due(self, position: Position) -> int | None:
        return 1 + when.steps_from(position.step + 1) if (when := self._steps.save_before) else None

    def before_step(self, trainer: Trainer, share: Share) -> None:
        if self._saves_before(trainer.position.step):
            if not trainer.is_saved:
                trainer.save()
            self._write(trainer)

    def after_training(self, trainer: Trainer) -> None:
        self._write(trainer)

    def _saves_before(self, step: int) -> bool:
        return bool(self._steps.save_before and self._steps.save_before.includes(step))

    def _write(self, trainer: Trainer) -> None:
        if folder := trainer.saver.folder:
            only_one = trainer.runtime.flags.save_only_one
            _write_step_file(self._job, trainer.step.store, folder.path, trainer.position.step, only_one)


def _step_files(save_dir: Path) -> dict[Path, int]:
    found = ((path, _NAME.fullmatch(path.name)) for path in sorted((save_dir / STEP_FILES).glob("step*")))
    return {path: int(match[1]) for path, match in found if match}


def _write_step_file(job: Job, store: CheckpointStore, save_dir: Path, step: int, only_one: bool) -> None:
    from paddle_lite.checkpoint.blob_file import blob_bytes  # it needs protobuf

    path = save_dir / STEP_FILES / f"step{step}-worker0.bin"
    biases = {layer.bias for layer in job.layers}
    biases |= parameters_in_roles(job.layers, lambda kind: kind.biases)
    with reporting("write", path):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            for parameter in job.parameters:
                values = store.parameter(parameter.name).read(0, parameter.rows, scoring=True)
                values = values[0] if parameter.name in biases else values
                file.write(blob_bytes(parameter.name, values, step))
        with suppress(OSError):  # release 0.1.0's name for it; we find the file without the link too
            path.with_suffix("").symlink_to(path.name)
        if only_one:
            for older, its_step in _step_files(save_dir).items():
                if its_step < step and not _is_pretrained(older, job):
                    older.unlink()


def _is_pretrained(path: Path, job: Job) -> bool:
    own = path.absolute().parent.resolve() / path.stem
    return any(
        Path(each).absolute().parent.resolve() / Path(each).stem == own for each in job.pretrained.paths
    )
