"""--save_only_one. A note names what a save replaces, in case the job dies before it has deleted that."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paddle_lite.checkpoint.files import RESUME_LATER, reporting, write_file
from paddle_lite.checkpoint.layout import Place, saved_places
from paddle_lite.checkpoint.lock import check_still_ours
from paddle_lite.checkpoint.save import delete_checkpoint

_PREFIX = ".superseded-by-"


@contextmanager
def superseding(path: Path, previous: Iterable[Path], init_model_path: str | None) -> Iterator[None]:
    """Notes that `path`, which the block saves, replaces `previous`. `finish_superseding` deletes them."""
    older = _without(previous, init_model_path)
    note = path.with_name(_PREFIX + path.name)
    with reporting("save", path, RESUME_LATER):
        check_still_ours()
        try:
            if older:
                write_file(note, [" ".join(each.name for each in older).encode()])
            yield
        finally:
            if not path.exists():
                note.unlink(missing_ok=True)


def finish_superseding(save_dir: Path, resumed: Place | None, init_model_path: str | None) -> None:
    """Only a checkpoint that has just been saved, or has loaded whole, can stand in for older ones."""
    with reporting("delete older checkpoints in", save_dir):
        check_still_ours()
        for note in save_dir.glob(f"{_PREFIX}*"):
            if resumed and note.name == _PREFIX + resumed.name:
                names = note.read_bytes().split()
                earlier = [save_dir / place.name for place in saved_places(save_dir) if place < resumed]
                for checkpoint in _without(earlier, init_model_path):
                    if checkpoint.name.encode() in names:
                        delete_checkpoint(checkpoint)
            note.unlink()


def _without(checkpoints: Iterable[Path], spared: str | None) -> list[Path]:
    return [each for each in checkpoints if not spared or each.resolve() != Path(spared).resolve()]
