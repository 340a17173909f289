"""The Python interface to a trained model."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint.held import held_path, is_held
from paddle_lite.checkpoint.layout import Place
from paddle_lite.checkpoint.save import copy_checkpoint
from paddle_lite.data.arrays import batch_of_arrays, sample_of_record
from paddle_lite.data.batch import Batch
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.samples import concatenate
from paddle_lite.data.sources import open_for_tables
from paddle_lite.data.tabular.reader import TabularReader
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import checks
from paddle_lite.job.columns import columns_of
from paddle_lite.job.entries import InMemory
from paddle_lite.serving.explaining.explainer import Explainer
from paddle_lite.serving.export import export_model
from paddle_lite.serving.jobs import run_config
from paddle_lite.serving.onnx.inputs import arrays_of, inputs_of
from paddle_lite.serving.recommend import Recommender
from paddle_lite.serving.saved import SavedModel
from paddle_lite.serving.scorer import Scorer
from paddle_lite.serving.sources import check_can_reread, rows_to_score
from paddle_lite.serving.towers import Towers
from paddle_lite.tables.arguments import thread_count

if TYPE_CHECKING:
    import pyarrow


def load(
    checkpoint: str | os.PathLike[str],
    *,
    threads: int | None = None,
    config: str | os.PathLike[str] | None = None,
    config_args: str = "",
    device: str = "cpu",
) -> "Model":
    """Opens a checkpoint, a compact model, or a save_dir's best or newest. Nothing in it is imported or run.

    A model with layer types of your own needs their code. Import it first, or name the `config` that
    declares or imports it, which is then run with `config_args`.

    With `device="cuda"` or "cuda:N", `predict` and `recommend` compute on that GPU.
    """
    if config is not None:
        run_config(os.fspath(config), config_args, model=Path(checkpoint))
    return Model(SavedModel(checkpoint), thread_count(threads), device)


class Model:
    """A trained model, from `load` or from the result of `train`. It can be pickled.

    Its weights are mapped from the files of `checkpoint`. That is None if the model was never saved.
    """

    def __init__(self, saved: SavedModel, threads: int, device: str = "cpu") -> None:
        self._saved, self._threads, self._device = saved, threads, device
        self._scorers: dict[tuple[str, ...], Scorer] = {(): Scorer(saved, (), threads, device)}
        self.checkpoint = None if is_held(saved.path) else saved.path
        numbers = list(range(self._scorers[()].class_count))
        self.classes: Sequence[float | str] | None = saved.setup.classes or numbers or None

    def predict(self, data: Any, *, layers: str | Sequence[str] | None = None) -> Array:
        """Scores each row: for two classes the probability of `classes[1]`, for more a column for each.

        Otherwise the model's output, or that of `layers`, side by side. A single column comes as a vector.

        `data` is a file's path, or data in memory. A model that declares columns takes an Arrow table, a data
        frame, a structured array or a dict of columns. Any other takes a NumPy or SciPy sparse matrix, or a
        dict of them by data layer.
        """
        scorer = self._scorer(layers)
        scores = [part for rows in _rows(scorer, data) for part in scorer.scores(rows.batch)]
        scorer.finish()
        joined = np.concatenate(scores) if scores else np.empty((0, len(scorer.titles)), np.float32)
        return joined[:, 0] if joined.shape[1] == 1 else joined

    def predict_one(self, record: Mapping[str, Any]) -> float | Array:
        """Scores one sample, as `predict` would, in far less time. A single column comes as a number.

        For a model that declares columns, `record` has a value for each. For any other, it has one for each
        data layer: an id, a vector, a sequence, or for a sparse layer a dict from index to value.
        """
        if not isinstance(record, Mapping):
            raise DataError(f"a record must be a dict, not a {type(record).__name__}; `predict` takes tables")
        scorer = self._scorers[()]
        scores = scorer.score_one(self._sample_of(record))
        scorer.finish()
        return scores.item() if len(scores) == 1 else scores

    def recommend(
        self, data: Any, top: int = 10, *, exclude: Any = None, items: Any = None, similar: bool = False
    ) -> "pyarrow.Table":
        """Does what `paddle-lite recommend` does, and returns an Arrow table of user, item and score.

        `data` lists the users, or with `similar` the items. `exclude` has pairs of user and item to leave
        out, and `items` those to choose among. Each is a file's path or a table, as in `predict`. A list of
        ids will do for a table with no other column.
        """
        import pyarrow

        from paddle_lite.serving.prediction_files import record_batches

        towers = self._recommender.towers
        listed = _entries(items, towers.item_column)
        recommender = Recommender(towers, listed) if listed else self._recommender
        asked = _entries([] if data is None else data, towers.item_column if similar else towers.user_column)
        lists = recommender.lists(asked, top, _entries(exclude, towers.item_column), similar=similar)
        schema, batches = record_batches(lists, lists.parts)
        return pyarrow.Table.from_batches(batches, schema)

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(Towers(self._saved, self._threads, self._device))

    def explain(self, data: Any, top: int | None = 5, *, layer: str | None = None) -> list[dict[str, float]]:
        """For each row, the `top` features that moved its score most, with their effects, strongest first.

        With None, it gives all. A classifier's effects are on its logit, and for a linear model they are its
        terms. `data` is as in `predict`, and `layer` names another output to explain.
        """
        scorer, top = self._scorer(layer), None if top is None else checks.whole("top", top)
        explainer = Explainer(scorer)
        found = [row for rows in _rows(scorer, data) for row in explainer.reasons(rows, top).as_dicts()]
        explainer.finish()
        return found

    def top_features(self, data: Any, top: int = 20) -> list[tuple[str, float, int, str | None]]:
        """The strongest features in `data`, as named tuples of `feature`, `weight`, `rows` and `label`."""
        scorer = self._scorers[()]
        if isinstance(data, str | os.PathLike):
            check_can_reread([os.fsdecode(data)])
        return [*Explainer(scorer).strongest(partial(_rows, scorer, data), checks.whole("top", top))]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a checkpoint in a new folder, for `load`, the commands and `--init_model_path`."""
        with self._saved.chosen.staying():
            copy_checkpoint(self._saved.path, self._saved.file_names(), Path(folder))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        layers: str | Sequence[str] | None = None,
        compact: bool = False,
        float16: bool = False,
        vectors: str | None = None,
        data: Any = None,
    ) -> None:
        """Does what `paddle-lite export` does: writes an `.onnx` or `.npz` file, or a `compact` folder.

        An ONNX graph gives what `predict` gives with the same `layers`. With `vectors="users"` or `"items"`,
        it writes a recommender's to a `.parquet` file, for the `data` that `recommend` would take.
        """
        column = self._recommender.towers.column_of(vectors) if vectors else ""
        options: dict[str, Any] = {"compact": compact, "float16": float16, "vectors": vectors}
        export_model(
            self._saved, Path(path), (), _layer_names(layers), data=_entries(data, column), **options
        )

    def onnx_inputs(self, data: Any, *, layers: str | Sequence[str] | None = None) -> dict[str, Array]:
        """The arrays that the exported ONNX graph takes for the rows of `data`, which is as in `predict`."""
        scorer = self._scorer(layers)
        inputs, batches = inputs_of(scorer.job, scorer.slots), [rows.batch for rows in _rows(scorer, data)]
        if not sum(batch.size for batch in batches):
            raise DataError("the data has no rows")
        return arrays_of(inputs, concatenate(batches))

    def __getstate__(self) -> tuple[str, list[tuple[str, bytes]]]:
        saved = self._saved
        with saved.chosen.staying():
            files = [(name, (saved.path / name).read_bytes()) for name in saved.file_names()]
        return Place(saved.manifest.position.pass_id).name, files

    def __setstate__(self, state: tuple[str, list[tuple[str, bytes]]]) -> None:
        Model.__init__(self, SavedModel(held_path(*state)), thread_count(None))

    @cached_property
    def _sample_of(self) -> Callable[[Mapping[str, Any]], Batch]:
        scorer = self._scorers[()]
        if not columns_of(scorer.job):
            return partial(sample_of_record, types=scorer.slots)
        return _table_reader(scorer).record_encoder()

    def _scorer(self, layers: str | Sequence[str] | None) -> Scorer:
        if (names := _layer_names(layers)) not in self._scorers:
            self._scorers[names] = Scorer(self._saved, names, self._threads, self._device)
        return self._scorers[names]

    def __repr__(self) -> str:
        return f"<paddle_lite.Model from {self._saved.path}>"


def start_of(model: Model) -> str:
    """The `init_model_path` of a run that continues the model."""
    with model._saved.chosen.staying():
        return InMemory.of(str(model._saved.path), model._saved.path)


def _layer_names(layers: str | Sequence[str] | None) -> tuple[str, ...]:
    names = tuple(layers) if isinstance(layers, list | tuple) else () if layers is None else (layers,)
    if len(texts := tuple(name for name in names if isinstance(name, str))) < len(names):
        raise ConfigError(f"layers must be a layer's name or a list of names, not {layers!r}")
    return texts


def _entries(data: Any, column: str) -> list[str]:
    """A path, a table, or a list of the ids in that column, as `Towers` takes data."""
    if data is None:
        return []
    if isinstance(data, str | os.PathLike):
        return [os.fsdecode(data)]
    is_flat = getattr(data, "ndim", 0) == 1 and not getattr(data.dtype, "names", None)
    return [
        InMemory.of(
            "the table", {column: data} if is_flat or isinstance(data, list | tuple | range) else data
        )
    ]


def _rows(scorer: Scorer, data: Any) -> Iterable[Rows]:
    if isinstance(data, str | os.PathLike):
        return rows_to_score(scorer, [os.fsdecode(data)])
    if not columns_of(scorer.job):
        return [Rows(batch_of_arrays(data, scorer.slots))]
    return _table_reader(scorer).rows_of_table(data)


def _table_reader(scorer: Scorer) -> TabularReader:
    reader = open_for_tables(scorer.reading_job, scorer.saved.setup.classes, scorer.saved.setup.layout)
    scorer.check_inputs(reader.slots)
    return reader
