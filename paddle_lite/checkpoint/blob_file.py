"""SINGA's checkpoint file: one protobuf message that holds each parameter's name, shape and values."""

import math
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from paddle_lite.arrays import Floats
from paddle_lite.checkpoint.files import DamagedCheckpoint, reporting
from paddle_lite.errors import CheckpointError
from paddle_lite.protos import message_classes

# On the wire, a run of packed floats is their bytes after a length, so `bytes` reads them all at once.
_Blobs = message_classes(
    {"Blobs": "3:version:int32[] 4:name:string[] 5:blob:Blob[]", "Blob": "1:shape:int32[] 2:data:bytes[]"}
)["Blobs"]
_LARGEST_FILE = 2**31 - 1  # protobuf's limit


def read_blobs(path: Path) -> dict[str, Floats]:
    """As matrices, with one row for a vector. SINGA's versions differ on the suffix, so both are tried."""
    spellings = (path, Path(f"{path}.bin"), Path(str(path).removesuffix(".bin")))
    if (file := next((each for each in spellings if each.is_file()), None)) is None:
        raise CheckpointError(f"there is no checkpoint at {path}; first run the job that writes it")
    with reporting("read", file):
        if file.stat().st_size > _LARGEST_FILE:
            raise DamagedCheckpoint(file, "it is larger than a SINGA checkpoint can be")
        try:
            saved = _Blobs.FromString(file.read_bytes())
        except DecodeError:
            raise DamagedCheckpoint(file, "it is not a whole SINGA checkpoint") from None
    if not saved.name or len(saved.name) != len(saved.blob):
        raise DamagedCheckpoint(file, f"it has {len(saved.name)} names for {len(saved.blob)} parameters")
    blobs = {}
    for name, blob in zip(saved.name, saved.blob, strict=True):
        shape, data = list(blob.shape), b"".join(blob.data)
        if not isinstance(name, str):  # protobuf gives the bytes
            raise DamagedCheckpoint(file, f"the name {name[:60]!r} is not UTF-8")
        if not 1 <= len(shape) <= 8 or min(shape) < 1 or 4 * math.prod(shape) != len(data):
            raise DamagedCheckpoint(file, f"{name!r} claims the shape {shape[:8]}, but has {len(data)} bytes")
        blobs[name] = np.frombuffer(data, "<f4").reshape(shape[0] if len(shape) > 1 else 1, -1)
        if not np.isfinite(blobs[name]).all():
            raise DamagedCheckpoint(file, f"{name!r} holds values that are not finite")
    return blobs


def blob_bytes(name: str, values: Floats, step: int) -> bytes:
    """One parameter's part of a file. Messages that follow one another read as one."""
    blob = {"shape": values.shape, "data": [values.astype("<f4", copy=False).tobytes()]}
    return bytes(_Blobs(version=[step], name=[name], blob=[blob]).SerializeToString())
