"""Explaining and exporting `click_model` from Python, on a small and a large log in Criteo's form.

Each model is trained on the log, which it then scores. ONNX Runtime is given keys; the rest read the text.
"""

import shutil

import click
import numpy as np
import onnxruntime
from cells import milliseconds, print_header, print_row
from click_data import ClickLog, criteo_tsv
from commands import scratch_folder
from harness import benchmark, medians, seconds

import paddle_lite as pl
from paddle_lite.machine import default_threads

BATCH_SIZE = 1000  # for ONNX Runtime, which holds every layer's output for a whole call


def measurements(model, data, folder):
    graph, compact = folder / "model.onnx", folder / "compact"
    model.export(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = default_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session, inputs = onnxruntime.InferenceSession(graph, options), model.onnx_inputs(data)

    def serve(size, rows):
        batches = ({name: x[at : at + size] for name, x in inputs.items()} for at in range(0, rows, size))
        return np.concatenate([session.run(None, batch)[0] for batch in batches])

    def export_compact():
        shutil.rmtree(compact, ignore_errors=True)
        return seconds(lambda: model.export(compact, compact=True))

    scores = model.predict(data)
    np.testing.assert_allclose(serve(BATCH_SIZE, len(scores)), scores, rtol=0, atol=1e-5)
    return {
        "`predict`": lambda: seconds(model.predict, data),
        "`explain`, top 5": lambda: seconds(model.explain, data),
        "`top_features`": lambda: seconds(model.top_features, data),
        "Export to `.npz`": lambda: seconds(model.export, folder / "model.npz"),
        "Export to ONNX": lambda: seconds(model.export, graph),
        "Export a compact model": export_compact,
        "Open that model": lambda: seconds(pl.load, compact),
        "ONNX Runtime, every row": lambda: seconds(serve, BATCH_SIZE, len(scores)),
        "ONNX Runtime, 1 row": lambda: seconds(serve, 1, 100) / 100,
    }


@benchmark(__doc__, ["lr", "fm", "deepfm"], has_peers=False)
@click.option("--rows", multiple=True, default=[100, 50_000], help="In the log. Repeatable.")
def main(cases, repeats, rows):
    columns = {}
    with scratch_folder() as folder:
        for count in rows:
            ClickLog(most_values=1_000_000).write(count, {(data := folder / f"{count}.tsv"): criteo_tsv})
            for case in cases:
                flags = {"config_args": {"model": case}, "num_passes": 1, "verbose": False}
                model = pl.train("click_model", train_data=data, **flags).model
                columns[f"{case}, {count:,} rows"] = medians(measurements(model, data, folder), repeats)
    print_header("Milliseconds", *columns)
    for work in next(iter(columns.values())):
        print_row(work, *(milliseconds(column[work]) for column in columns.values()))


if __name__ == "__main__":
    main()
