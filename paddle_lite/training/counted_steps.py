"""Runs that are counted in steps: where they end, and their files in SINGA's checkpoint format."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.layout import STEP_FILES
from paddle_lite.checkpoint.position import Position
from paddle_lite.job import Job, Parameter, Steps
from paddle_lite.tables.store import History, ParameterStore

_NAME = re.compile(r"step([0-9]+)-worker[0-9]+(\.bin)?")


def remaining_pass(steps: Steps, position: Position) -> tuple[Position, int]:
    """Where to start, and the pass to stop before. A finished run that was given more steps takes them in
    a further pass, which joins the data where the last one ended.
    """
    if position.end_of_pass and position.step >= steps.total:
        return position, position.next_pass
    if position.end_of_pass and position.step:
        position = replace(position, pass_id=position.next_pass, end_of_pass=False)
    return position, position.next_pass + 1


def step_files(save_dir: Path) -> dict[Path, int]:
    found = ((path, _NAME.fullmatch(path.name)) for path in sorted((save_dir / STEP_FILES).glob("step*")))
    return {path: int(match[1]) for path, match in found if match}


def skip_steps(store: ParameterStore, parameters: Sequence[Parameter], count: int) -> None:
    """Moves the schedules on, for weights that were saved without their optimizer state."""
    for name in (parameter.name for parameter in parameters if parameter.optimizer):
        store.restore(name, History(store.history(name).scalars | {"step": count}, np.empty(0)))


def write_step_file(job: Job, store: ParameterStore, save_dir: Path, step: int, only_one: bool) -> None:
    from paddle_lite.checkpoint.blob_file import blob_bytes  # it needs protobuf

    path = save_dir / STEP_FILES / f"step{step}-worker0.bin"
    biases = {layer.bias for layer in job.layers}
    biases |= {layer.inputs[1].parameter for layer in job.layers if layer.type == "rbm"}
    with reporting("write", path):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            for parameter in job.parameters:
                values = store.read(parameter.name, 0, parameter.rows)
                file.write(
                    blob_bytes(parameter.name, values[0] if parameter.name in biases else values, step)
                )
        with suppress(OSError):  # release 0.1.0's name for it; we find the file without the link too
            path.with_suffix("").symlink_to(path.name)
        for older in (
            each for each, its_step in step_files(save_dir).items() if only_one and its_step < step
        ):
            if not _is_pretrained(older, job):
                older.unlink()


def _is_pretrained(path: Path, job: Job) -> bool:
    own = path.absolute().parent.resolve() / path.stem
    return any(
        Path(each).absolute().parent.resolve() / Path(each).stem == own for each in job.pretrained.paths
    )


def others_step_files(job: Job, steps: Steps, step: int) -> list[Path]:
    """All but those up to `step`, where this run starts, and any that it starts from and will not write."""

    def stays(path: Path, its_step: int) -> bool:
        is_written = its_step == steps.total or bool(
            steps.save_before and steps.save_before.includes(its_step)
        )
        return (0 < step >= its_step) or (_is_pretrained(path, job) and not is_written)

    return [path for path, its_step in step_files(Path(job.save_dir)).items() if not stays(path, its_step)]
