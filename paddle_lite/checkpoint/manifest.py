"""manifest.json: what a checkpoint holds, and the checksums that prove it whole."""

import json
import os
import platform
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, field, fields, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import xxhash

from paddle_lite._kernels import INSTRUCTION_SET
from paddle_lite.checkpoint.files import Checksum, DamagedCheckpoint, reporting
from paddle_lite.checkpoint.held import HeldPath
from paddle_lite.checkpoint.layout import MANIFEST
from paddle_lite.checkpoint.position import Position
from paddle_lite.data.batch import SlotType
from paddle_lite.data.tabular.known_layout import KnownLayout
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Job
from paddle_lite.job.json import UnknownName, as_stored, check_name, job_from_json, job_to_json
from paddle_lite.records import record
from paddle_lite.version import VERSION

FORMAT = 2
_MAX_BYTES = 64 << 20
_LONGEST_NAME = 255  # bytes
# In format 1, by layer type: how many of the inputs are real, and the role of each input's parameter.
_FORMAT_1_ROLES: dict[str, tuple[int, tuple[str | None, ...]]] = {
    "batch_norm": (1, (None, "mean", "variance")),
    "lstmemory": (1, (None, "bias")),
    "gated_recurrent": (1, (None, "bias")),
    "rbm": (2, ("weight", "visible_bias", "hidden_bias", "chains")),
}


@record
class Setup:
    """What stays the same throughout a run."""

    job: Job
    slots: dict[str, SlotType]
    classes: list[float] | list[str] | None
    tables: list[str]  # the parameters that are read by lookups
    seed: int
    build: dict[str, str]  # what may change rounding
    layout: KnownLayout | None = field(default=None, compare=False)  # of the files that it has read


@record
class Manifest:
    """The contents of one manifest.json. `format` is the file's own, even after it is migrated."""

    setup: Setup
    position: Position
    scalars: dict[str, dict[str, Any]]  # by parameter
    evaluations: list[list[str]]  # the array names of each running evaluation, in mid-pass
    files: Mapping[str, Checksum]
    format: int = FORMAT
    dropped_rows: dict[str, int] | None = None  # only a compact model has it: the count for each keyed table


def describe_build(threads: int) -> dict[str, str]:
    """The versions, processor and thread count, any of which may change rounding."""
    versions = {"paddle-lite": VERSION, "numpy": np.__version__}
    return versions | {"processor": f"{platform.machine()} {INSTRUCTION_SET}", "threads": str(threads)}


def setup_to_json(setup: Setup) -> dict[str, Any]:
    """The Setup as JSON values, in the current format."""
    return {
        "build": setup.build,
        "seed": setup.seed,
        "job": job_to_json(setup.job),
        "slots": {name: asdict(slot) for name, slot in setup.slots.items()},
        "classes": setup.classes,
        "tables": setup.tables,
        "layout": setup.layout and asdict(setup.layout),
    }


def setup_from_json(body: dict[str, Any]) -> Setup:
    """The reverse of `setup_to_json`. It checks every field of the Job."""
    job, slots = job_from_json(body["job"]), {name: SlotType(**slot) for name, slot in body["slots"].items()}
    layout = body["layout"] and KnownLayout(**body["layout"])
    return Setup(job, slots, body["classes"], body["tables"], body["seed"], body["build"], layout or None)


def manifest_bytes(manifest: Manifest) -> bytes:
    """The file's contents, which end with their own checksum."""
    return _sealed(_to_json(manifest))


def detached(manifest: Manifest) -> Manifest:
    """A copy that holds on to nothing of the run, such as its data, and that the run cannot change."""
    setup = manifest.setup
    setup = replace(setup, job=as_stored(setup.job), layout=deepcopy(setup.layout))
    return replace(manifest, setup=setup, position=replace(manifest.position))


def _to_json(manifest: Manifest) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "position": asdict(manifest.position),
        **setup_to_json(manifest.setup),
        "scalars": manifest.scalars,
        "evaluations": manifest.evaluations,
        "files": {name: checksum._asdict() for name, checksum in manifest.files.items()},
        **({} if manifest.dropped_rows is None else {"dropped_rows": manifest.dropped_rows}),
    }


def _sealed(body: dict[str, Any]) -> bytes:
    checksum = xxhash.xxh3_64_hexdigest(json.dumps(body).encode())
    return json.dumps(body | {"xxh3": checksum}, indent=1).encode() + b"\n"


def read_manifest(checkpoint: Path) -> Manifest | None:
    """Checks the manifest and migrates an older format. A folder of bare parameter files gives None."""
    if isinstance(checkpoint, HeldPath) and checkpoint.manifest:
        return checkpoint.manifest
    path = checkpoint / MANIFEST
    if not path.is_file():
        return None
    with reporting("read", path), path.open("rb") as file:
        text = file.read(min(path.stat().st_size, _MAX_BYTES))
    try:
        body = json.loads(text)
        del body["xxh3"]
        if _sealed(body) != text:
            raise DamagedCheckpoint(path, "it does not match its own checksum")
        if body["format"] not in range(1, FORMAT + 1):
            raise UnknownName(f"it has format {body['format']!r}, and this version reads up to {FORMAT}")
        return _from_json(body)
    except UnknownName as error:  # not damage, which --resume would pass over
        raise CheckpointError(
            f"a newer version of paddle-lite wrote {path} ({error}); read it with that version"
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedCheckpoint(path, f"it cannot be read ({type(error).__name__}: {error})") from error


def _migrate_format_1(body: dict[str, Any]) -> None:
    """Brings a manifest of format 1 up to date, in place.

    It lacks `layout`, the job's `key_rules`, and the position's `best_data` and `first_step`. Its layers have
    no named parameters, so some list an input several times, with one parameter each time.
    """
    body["layout"], job = None, body["job"]
    job["key_rules"] = 1
    nets = [job, job.get("test_net"), *(report.get("net") for report in job.get("reports", ()))]
    for layer in (layer for net in nets if net for layer in net["layers"]):
        if layer["type"] not in _FORMAT_1_ROLES:
            continue
        real_inputs, roles = _FORMAT_1_ROLES[layer["type"]]
        inputs, layer["parameters"] = layer["inputs"], {}
        for role, source in zip(roles, inputs, strict=False):
            if role and source["parameter"]:
                layer["parameters"][role], source["parameter"] = source["parameter"], None
            if role == "weight":
                layer["options"]["transposed"], source["projection"] = (
                    source["projection"] == "trans_fc",
                    None,
                )
        del inputs[real_inputs:]


def _from_json(body: dict[str, Any]) -> Manifest:
    if body["format"] == 1:
        _migrate_format_1(body)
    for kind, values in [
        (Position, body["position"]),
        *((SlotType, slot) for slot in body["slots"].values()),
    ]:
        for name in values:
            check_name(f"field of {kind.__name__}", name, [each.name for each in fields(kind)])
    for name in body["files"]:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"{name!r} lies outside the checkpoint")
        if any(len(os.fsencode(part)) > _LONGEST_NAME for part in PurePosixPath(name).parts):
            raise ValueError(f"{name!r:.60} is too long to name a file")
    counts = [value for name, value in body["position"].items() if name not in ("best_metric", "best_score")]
    if not all(isinstance(number, int) and number >= 0 for number in (body["seed"], *counts)):
        raise ValueError("the seed and position must be whole numbers")
    position = Position(**body["position"])
    if not isinstance(position.best_metric, str) or not isinstance(position.best_score, float | int):
        raise TypeError("the best score has the wrong type")
    lists: list[tuple[Any, Any]] = [
        (body["tables"], str),
        (body["evaluations"], list),
        *((names, str) for names in body["evaluations"]),
        ([] if body["classes"] is None else body["classes"], (str, float, int)),
        ([*body["build"].values()], str),
        ([*body["scalars"].values()], dict),
    ]
    for values, kinds in lists:
        if not isinstance(values, list) or not all(isinstance(each, kinds) for each in values):
            raise TypeError(f"{values!r:.60} has the wrong type")
    files = {name: Checksum(**checksum) for name, checksum in body["files"].items()}
    dropped = dict(body["dropped_rows"]) if "dropped_rows" in body else None
    return Manifest(
        setup_from_json(body), position, body["scalars"], body["evaluations"], files, body["format"], dropped
    )
