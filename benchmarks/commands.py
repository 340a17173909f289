"""Runs the installed command, and reads what it saves."""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PADDLE_LITE = Path(sys.executable).with_name("paddle-lite")
CONFIGS = Path(__file__).with_name("configs")
# An installed wheel has its bytecode, so a checkout should too.
_BYTECODE = Path(__file__).resolve().parents[1] / "build" / "bytecode"
_ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(_BYTECODE)}


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def start(*command, stdout=None):
    return subprocess.Popen(
        [*map(str, command)], stdout=stdout, stderr=subprocess.PIPE, text=True, env=_ENVIRONMENT
    )


def run(*command, output=os.devnull):
    """Shows the log only if the command fails."""
    with open(output, "wb") as file, start(*command, stdout=file) as process:
        log = process.stderr.read()
    if process.returncode:
        sys.exit(log)


def paddle_lite(*arguments):
    run(PADDLE_LITE, *arguments)


def last_metrics(save_dir, event):
    records = map(json.loads, Path(save_dir, "metrics.jsonl").read_text().splitlines())
    return [record for record in records if record["event"] == event][-1]


def read_parameter(path):
    return np.fromfile(path, np.float32, offset=16)


def write_parameters(folder, parameters):
    """Returns the flag that starts a job from them."""
    folder.mkdir(exist_ok=True)
    for name, values in parameters.items():
        (folder / name).write_bytes(struct.pack("<iIQ", 0, 4, values.size) + values.tobytes())
    return f"--init_model_path={folder}"


@dataclass
class Job:
    """Each run starts afresh, and saves beside the data."""

    config: str | Path
    arguments: dict
    data: Path

    @property
    def save_dir(self):
        return self.data.with_name("model")

    @property
    def config_flags(self):
        arguments = ",".join(f"{name}={value}" for name, value in self.arguments.items())
        return f"--config={self.config}", f"--config_args={arguments}"

    def checkpoint(self, passes=1):
        return self.save_dir / f"pass-{passes - 1:05}"

    def forget(self):
        shutil.rmtree(self.save_dir, ignore_errors=True)

    def command(self, *flags, passes=1, verb="train"):
        return [
            *(
                PADDLE_LITE,
                verb,
                *self.config_flags,
                f"--train_data={self.data}",
                f"--save_dir={self.save_dir}",
            ),
            *(f"--num_passes={passes}", "--saving_period=1000", *flags),
        ]

    def train(self, *flags, passes=1, verb="train"):
        """Returns the metrics of the last pass."""
        self.forget()
        run(*self.command(*flags, passes=passes, verb=verb))
        return last_metrics(self.save_dir, "pass")

    def speed(self, *flags, passes=1):
        """Examples a second in the last pass. The save that follows is not timed, so it is cut short."""
        self.forget()
        log = ""
        with start(*self.command(*flags, passes=passes)) as process:
            for line in process.stderr:
                log += line
                if f"Saving parameters to {self.checkpoint(passes)}" in line:
                    process.kill()
                    return last_metrics(self.save_dir, "pass")["samples_per_second"]
        sys.exit(log)

    def predict_command(self, data):
        return [PADDLE_LITE, "predict", f"--model={self.save_dir}", f"--data={data}"]
