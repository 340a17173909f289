"""Target: a checkpoint whose contents are edited and whose checksums are right."""

import json
import shutil
from functools import cache

import numpy as np
import xxhash

from fuzz.binary_files import npy_bytes
from fuzz.inputs import Choices, scratch_path
from fuzz.small_model import JOB, PARAMETERS, TABLES, new_store, small_heap, train
from paddle_lite.checkpoint.load import load_evaluations, load_state, load_weights, open_whole
from paddle_lite.checkpoint.manifest import Setup, manifest_bytes
from paddle_lite.checkpoint.position import Position
from paddle_lite.checkpoint.save import save_checkpoint
from paddle_lite.data.batch import SlotType
from paddle_lite.log import Log
from paddle_lite.tables.local_store import LocalStore


@cache
def _original():
    path, store = scratch_path("original"), new_store()
    train(store, [0, 1, 1], [1, 2], [3, 3, 4])
    setup = Setup(JOB, {"y": SlotType("index", 2)}, ["no", "yes"], TABLES, 1, {"paddle-lite": "1"})
    save_checkpoint(path, store, setup, Position(0, step=3), [{"sums": np.ones(2)}], {})
    shutil.copytree(path, scratch_path("checkpoint"))
    arrays = {str(file.relative_to(path)): np.load(file) for file in sorted(path.rglob("*.npy"))}
    return (path / "manifest.json").read_text(), arrays


def contents():
    """The manifest and the arrays of a valid checkpoint, to edit."""
    manifest, arrays = _original()
    return json.loads(manifest), {name: array.copy() for name, array in arrays.items()}


def sealed(manifest, arrays, edit=lambda manifest: None):
    path = scratch_path("checkpoint")
    for name, array in arrays.items():
        data = array if isinstance(array, bytes) else npy_bytes(array)
        manifest["files"][name] = {"size": len(data), "xxh3": xxhash.xxh3_64_hexdigest(data)}
        (path / name).write_bytes(data)
    edit(manifest)
    manifest.pop("xxh3", None)
    manifest["xxh3"] = xxhash.xxh3_64_hexdigest(json.dumps(manifest).encode())
    (path / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
    return path


def resume(path):
    manifest, store = open_whole(path), new_store()
    load_evaluations(path, manifest)
    load_state(path, manifest, store, PARAMETERS)
    train(store, [0, 5], [1, 2, 3, 4, 4])
    store.finish_pass()
    for parameter in PARAMETERS:
        stored = store.parameter(parameter.name)
        stored.read(0, len(stored), scoring=True)


def load_model(path):
    """As for scoring, where the manifest says what the parameters are."""
    manifest = open_whole(path)
    setup = manifest.setup
    manifest_bytes(manifest)
    assert all(isinstance(name, str) for name in (*setup.tables, *setup.build.values()))
    assert setup.classes is None or all(isinstance(label, str | float | int) for label in setup.classes)
    store = LocalStore(setup.job.parameters, setup.tables, seed=setup.seed, threads=1)
    load_weights(path, manifest, store, setup.job.parameters, "fail", Log())
    store.weights(training=False)


def checkpoint(data):
    choices, (manifest, arrays) = Choices(data[:24]), contents()
    use = choices.one_of([resume, load_model])
    for _ in range(choices.byte() % 3):
        name = choices.one_of(arrays)
        arrays[name] = choices.edited_array(arrays[name])

    def edit(manifest):
        for _ in range(choices.byte() % 3):
            choices.edit_json(choices.one_of([manifest, manifest.get("scalars"), manifest.get("job")]))

    with small_heap():
        use(sealed(manifest, arrays, edit))


SEEDS = {checkpoint: [bytes(24), b"\1" + bytes(23)]}
