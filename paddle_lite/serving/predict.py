"""A prediction for each row of some files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.file_reader import Rows
from paddle_lite.errors import ConfigError
from paddle_lite.serving.explaining.explainer import Explainer, Reasons
from paddle_lite.serving.scorer import Scorer


@dataclass(frozen=True)
class Predictions:
    """The predictions for some consecutive rows."""

    ids: list[list[str]]  # a list for each id column
    classes: Indices | None  # the likeliest, if there are more than two
    numbers: Array  # [rows, columns]
    reasons: Reasons | None = None


class Predictor:
    """Gives the id columns, then the scores: with many classes, the likeliest and its probability.

    Then come `explain` pairs of a feature and its effect.
    """

    def __init__(self, scorer: Scorer, *, probabilities: bool, explain: int = 0) -> None:
        if probabilities and not scorer.class_count:
            raise ConfigError("--probabilities needs a classifier's softmax output, and no --layer")
        self._scorer, self._probabilities = scorer, probabilities
        self.labels = scorer.saved.class_labels or list(map(str, range(scorer.class_count)))
        self.chooses_class = scorer.class_count > 2 and not probabilities
        source = scorer.saved.job.train_data or scorer.saved.job.test_data
        self.id_columns: Sequence[str] = list(dict.fromkeys(source.options.get("ids", ()))) if source else ()
        scores = self.labels if probabilities else scorer.titles
        if self.chooses_class:
            scores = ["class", "probability"]
        self.reason_count, self._explainer = explain, Explainer(scorer) if explain else None
        reasons = (f"{kind}_{rank + 1}" for rank in range(explain) for kind in ("feature", "effect"))
        self.titles = [*self.id_columns, *scores, *reasons]

    def predictions(self, pieces: Iterator[Rows]) -> Iterator[Predictions]:
        for rows in pieces:
            ids, start = rows.ids().values(), 0
            reasons = self._explainer.reasons(rows, self.reason_count) if self._explainer else None
            for scores in self._scorer.scores(rows.batch):
                stop = start + len(scores)
                own_reasons = reasons.of_rows(start, stop) if reasons else None
                yield Predictions([each[start:stop] for each in ids], *self._chosen(scores), own_reasons)
                start = stop
        self._scorer.finish()
        if self._explainer:
            self._explainer.finish()

    def _chosen(self, scores: Array) -> tuple[Indices | None, Array]:
        if self._scorer.class_count > 2:
            scores = scores[:, : len(self.labels)]  # The data may have had fewer classes than the model.
        elif self._probabilities:
            scores = np.hstack([1 - scores, scores])[:, : len(self.labels)]
        if self.chooses_class:
            return scores.argmax(axis=1), scores.max(axis=1, keepdims=True)
        return None, scores
