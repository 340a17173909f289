"""A config that is a function, and the bytes of what it trains."""

from pathlib import Path
from tempfile import TemporaryDirectory

from paddle_lite import config as c


def clicks():
    c.settings(batch_size=50, learning_method=c.AdamOptimizer(), learning_rate=0.05, num_passes=2)
    inputs = [c.key_columns(["site", "user", c.bucketed("price")]), c.numeric_columns("price", log=True)]
    prediction = c.fc_layer(inputs, 2, act=c.SoftmaxActivation())
    c.outputs(c.classification_cost(prediction, c.label_column("click")))


def weights(result):
    """Every file of the model but those that name its data and its config."""
    with TemporaryDirectory() as folder:
        result.model.save(path := Path(folder, "model"))
        files = {str(each.relative_to(path)): each.read_bytes() for each in path.rglob("*") if each.is_file()}
    named = ("manifest.json", "path.txt")
    return {name: data for name, data in files.items() if name not in named and not name.endswith(".py")}
