"""Times a real server's steps, fits a cost model to them, and predicts larger clusters from it."""

import statistics
import tempfile
from typing import NamedTuple

import numpy as np
from cells import print_header, print_row
from commands import PADDLE_LITE, start
from harness import seconds

from paddle_lite.cluster.addresses import server_addresses
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.job_key import JobKey, new_secret
from paddle_lite.cluster.protocol import Message
from paddle_lite.job import Init, Job, Parameter
from paddle_lite.job.json import job_to_json
from paddle_lite.optim import Adam

STEPS = 40


class Costs(NamedTuple):
    """Seconds for a push and its answer."""

    per_message: float
    per_row: float

    def server_seconds(self, trainers, servers, rows):
        return trainers * (self.per_message + self.per_row * rows / servers)


def server_step_seconds(height, width, row_counts):
    """For each count, the median time to push that many rows to one server, and get as many others back."""
    table = Parameter("table", height, width, Init(spread=0.01), Adam())
    create = {
        "op": "create",
        "job": job_to_json(Job((), (table,), (), (), 1)),
        "tables": ["table"],
        "seed": 1,
    }
    settings = {"--num_gradient_servers": 1, "--ports_num": 1, "--ports_num_for_sparse": 0}
    with tempfile.NamedTemporaryFile(buffering=0) as key:
        key.write(new_secret())
        with start(PADDLE_LITE, "pserver", "--port=0", "--one_job", f"--key_file={key.name}") as server:
            address = server.stderr.readline().partition("Server ready on ")[2]
            connections = Connections(server_addresses(address, 0), JobKey(key.name), 60, 60)
            try:
                connections.ask(
                    0, Message({"op": "join", "trainer": 0, "start_timeout": 60, "settings": settings})
                )
                connections.ask(
                    0,
                    Message(
                        create | {"samples": 0, "passes": 0, "shared_data": False, "servers": 1, "server": 0}
                    ),
                )
                return [_median_step(connections, height, width, min(count, height)) for count in row_counts]
            finally:
                connections.close()


def _median_step(connections, height, width, count):
    random, pull = np.random.default_rng(0), {"op": "pull", "training": True, "dense": []}
    gradient = random.standard_normal((count, width), np.float32)
    first, *others = [{"ids/table": random.choice(height, count, replace=False)} for _ in range(STEPS)]
    connections.ask(0, Message(pull, first))
    pushes = [
        Message(pull | {"op": "push", "samples": 1}, ids | {"gradient/table": gradient}) for ids in others
    ]
    return statistics.median([seconds(connections.ask, 0, push) for push in pushes][STEPS // 2 :])


def fit_costs(height, width, rows):
    counts = [1, rows // 16 + 1, rows // 4 + 1, rows]
    taken = np.array(server_step_seconds(height, width, counts))
    per_row, per_message = np.polyfit(counts, taken, 1, w=1 / taken)  # by relative error
    fit = f"Fitted: {1e6 * per_message:.0f} µs + {1e9 * per_row:.0f} ns a row"
    print_header("Rows", "Measured, ms", fit, name="cluster_costs")
    for count, measured in zip(counts, taken, strict=True):
        print_row(f"{count:,}", f"{1000 * measured:.2f}", f"{1000 * (per_message + per_row * count):.2f}")
    return Costs(per_message, per_row)


def print_prediction(costs, trainer_seconds, rows, width, batch_size, gigabits):
    """Each machine has a trainer with its own files, and a server. Nothing overlaps, and none is slow."""
    columns = "A trainer's own part, ms", "Predicted step, ms", "Predicted examples/s"
    print_header(f"Machines, at {gigabits:g} Gbit/s", *columns, name="cluster_prediction")
    for machines in (2, 10, 40):
        wire = 2 * rows * 4 * width * (1 - 1 / machines) * 8 / (gigabits * 1e9)
        step = trainer_seconds + costs.server_seconds(machines, machines, rows) + wire
        print_row(
            machines,
            f"{1000 * trainer_seconds:.1f}",
            f"{1000 * step:.1f}",
            f"{machines * batch_size / step:,.0f}",
        )
