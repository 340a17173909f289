"""Taking a save_dir for a training job, and telling from outside how that job stands."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from paddle_lite.checkpoint.files import reporting
from paddle_lite.checkpoint.layout import STOPPED_RUN, is_checkpoint, place_of
from paddle_lite.checkpoint.lock import LOCK, holding, is_held
from paddle_lite.checkpoint.save import UNFINISHED_PREFIX
from paddle_lite.errors import CheckpointError

# The lock file gets these lines in turn. They tell a job's death from its proper end.
_STARTING, _MOVED_IN, _FINISHED = b"starting\n", b"started\n", b"finished\n"


class RunStatus(NamedTuple):
    state: Literal["absent", "running", "finished", "died"]
    has_moved_in: bool = True  # until then, the checkpoints may be another run's


@contextmanager
def locked(save_dir: Path) -> Iterator[Callable[[], object]]:
    """Makes the folder, proves that it can be written, and keeps other training jobs out.

    Gives the function to call once it holds no other run's checkpoints.
    """
    with ExitStack() as stack:
        with reporting("write to save_dir", save_dir):
            _refuse_checkpoint(save_dir)
            save_dir.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(holding(save_dir))
            for folder in (save_dir, save_dir / STOPPED_RUN):
                for leftover in folder.glob(f"{UNFINISHED_PREFIX}*"):  # first, as they may fill the disk
                    shutil.rmtree(leftover)
            lock.truncate(0)
            lock.write(_STARTING)
            (probe := save_dir / UNFINISHED_PREFIX).mkdir()
            probe.rmdir()
        yield lambda: lock.write(_MOVED_IN)
        with suppress(OSError):  # the model is saved, and only --test_wait reads this
            lock.write(_FINISHED)


def _refuse_checkpoint(save_dir: Path) -> None:
    path = save_dir.resolve()
    for folder in (path, *path.parents):
        if is_checkpoint(folder) or (place_of(folder) and (folder.parent / LOCK).exists()):
            raise CheckpointError(
                f"--save_dir={save_dir} would write into the checkpoint {folder.name}; name the folder that "
                "holds it, or start a new run from it with --init_model_path"
            )


def run_status(save_dir: Path) -> RunStatus:
    if not (save_dir / LOCK).exists():
        return RunStatus("absent")
    with reporting("read", save_dir / LOCK), (save_dir / LOCK).open("rb", buffering=0) as lock:
        is_running, text = is_held(save_dir, lock), lock.readall()
    if is_running:
        return RunStatus("running", _MOVED_IN in text)
    if text.endswith(_FINISHED):
        return RunStatus("finished")
    return RunStatus("died", _MOVED_IN in text) if text else RunStatus("absent")
