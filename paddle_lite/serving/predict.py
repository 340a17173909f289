"""A line of CSV for each row of some files."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import numpy as np

from paddle_lite.data.file_reader import Rows
from paddle_lite.data.prefetch import prefetched
from paddle_lite.errors import ConfigError
from paddle_lite.serving.scorer import Scorer

if TYPE_CHECKING:
    import pyarrow as pa


def prediction_lines(
    scorer: Scorer, pieces: Iterator[Rows], *, probabilities: bool, header: bool
) -> Generator[bytes, None, None]:
    """The id columns, then the scores. Over two classes, those are the likeliest and its probability."""
    if probabilities and not scorer.class_count:
        raise ConfigError("--probabilities needs a classifier's softmax output, and no --layer")
    labels = scorer.saved.class_labels or list(map(str, range(scorer.class_count)))
    chooses_class = scorer.class_count > 2 and not probabilities
    titles = labels if probabilities else ["class", "probability"] if chooses_class else scorer.titles

    with prefetched(pieces) as ready:
        from paddle_lite.serving.csv_lines import as_cells, csv_lines  # Arrow loads while the reader starts

        label_cells: pa.Array = as_cells(labels) if chooses_class else None
        for rows in ready:
            scores, ids = scorer.score(rows.batch), rows.ids()
            if header:
                yield (",".join(as_cells([*ids, *titles]).to_pylist()) + "\n").encode()
                header = False
            texts = [as_cells(column) for column in ids.values()]
            if scorer.class_count > 2:
                scores = scores[:, : len(labels)]  # the data may have had fewer classes than the model
            elif probabilities:
                scores = np.hstack([1 - scores, scores])[:, : len(labels)]
            if chooses_class:
                texts.append(label_cells.take(scores.argmax(axis=1)))
                scores = scores.max(axis=1, keepdims=True)
            yield csv_lines(texts, scores)
    scorer.finish()
