"""Runs a model without training it."""

from collections.abc import Iterable, Iterator

from paddle_lite.data.batch import Batch
from paddle_lite.nn.network import Network, Run
from paddle_lite.tables.store import ParameterStore


def forward_only(network: Network, store: ParameterStore, batches: Iterable[Batch]) -> Iterator[Run]:
    weights = store.weights(False)
    network.carried_in_test.clear()
    for batch in batches:
        yield network.forward(
            batch, weights, store.lookup(network.lookups(batch), False), training=False, step=0
        )
