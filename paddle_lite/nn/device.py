"""The operations that layers are written over."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, TypeAlias

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.nn.cell import Cell
from paddle_lite.nn.windows import Windows
from paddle_lite.tables.bags import Bags, Lookup

SampleProduct: TypeAlias = Literal["dots", "blend", "outer"]


def sample_product_shape(form: SampleProduct, a: Floats, b: Floats) -> tuple[int, int]:
    """The shape of what `Device.sample_product` gives."""
    (rows, first), second = a.shape, b.shape[1]
    return rows, {"dots": first // second, "blend": second // first, "outer": first * second}[form]


class Device(Protocol):
    """Matrices are float32 and C-contiguous unless an operation says otherwise. Results are fresh arrays.

    Only dense values lie on the device. Ids, offsets, starts and the weights of bags stay on the host, where
    layers work on them with NumPy; an operation uploads those that it needs.
    """

    xp: Any  # the array module, for code that NumPy and CuPy both run

    def computing(self) -> AbstractContextManager[None]:
        """Surrounds each forward and backward pass."""

    def stage(self, batch: Batch, lookups: Sequence[Lookup]) -> tuple[Batch, Sequence[Lookup]]:
        """Uploads ahead of time, from another thread."""

    def upload(self, array: Array) -> Array:
        """The same array, if it is on the device already."""

    def download(self, array: Array) -> Array:
        """The same array, if it is on the host already."""

    def product(self, a: Floats, b: Floats) -> Floats:
        """a·b. Either may have strided rows, or be the transpose of such a matrix."""

    def activate(self, values: Floats, bias: Floats | None, activation: str) -> None:
        """Adds a [1, width] bias and applies one of `activations.FUSED`, in place."""

    def activate_backward(self, d: Floats, outputs: Floats, activation: str, summed: bool) -> Floats | None:
        """Takes `d` back through the activation, in place. With `summed`, returns its column sums."""

    def join_columns(self, parts: Sequence[Floats]) -> Floats:
        """The matrices side by side."""

    def split_columns(self, whole: Floats, widths: Sequence[int]) -> list[Floats]:
        """The reverse of `join_columns`."""

    def dropout(self, values: Floats, starts: Indices, rate: float, key: int, first_sample: int) -> Floats:
        """Zeroes each value with probability `rate`. Sample s's mask depends on (key, first_sample + s)."""

    def uniform(self, rows: int, width: int, key: int, first_sample: int) -> Floats:
        """Values on (0, 1). Those of row r depend on (key, first_sample + r) alone."""

    def sum_bags(self, matrix: Floats, bags: Bags) -> Floats:
        """Each bag's sum of rows. They may be strided."""

    def sum_bags_backward(self, d: Floats, bags: Bags, rows: int) -> Floats:
        """The gradient of the matrix that `sum_bags` read."""

    def sequence_max(self, values: Floats, starts: Indices) -> tuple[Floats, Array]:
        """Each sequence's column maxima and the first rows that hold them; 0 and -1 if it is empty."""

    def pair_products(self, vectors: Floats, starts: Indices) -> tuple[Floats, Floats]:
        """For each range of rows, the sum of the dot products of its pairs, and the sum of its rows."""

    def pair_products_backward(self, d: Floats, vectors: Floats, sums: Floats, starts: Indices) -> Floats:
        """The gradient of `vectors`."""

    def sample_product(self, form: SampleProduct, a: Floats, b: Floats) -> Floats:
        """A product for each sample, whose matrix H has its rows side by side in one row of an array.

        "dots" maps H and a vector q to H·q, "blend" maps weights w and H to wᵀ·H, and "outer" maps w and q
        to w·qᵀ.
        """

    def contrast(
        self, scores: Floats, offsets: Floats, ids: Array, negative_ids: Array, own: Floats, is_softmax: bool
    ) -> tuple[Floats, Floats]:
        """Each row's ln(1 + Σ e^lead), or else its mean of ln(1 + e^lead), and the slope of that in `own`.

        A lead is a score plus its column's offset less the row's `own`, clamped to ±60. It is −60 where the
        column's id is the row's. `offsets` and `negative_ids` are single rows. Each score becomes its slope.
        """

    def recur(
        self, cell: Cell, x: Floats, starts: Indices, weight: Floats, bias: Floats, states: Floats
    ) -> tuple[Floats, Floats]:
        """Runs `cell` over each sequence, and advances its row of `states`: an output, then a cell.

        Returns the outputs and a trace, whose rows begin with what each of `cell.blocks` multiplied.
        """

    def recur_backward(
        self, cell: Cell, d: Floats, starts: Indices, weight: Floats, bias: Floats, trace: Floats
    ) -> tuple[Floats, Floats]:
        """The gradients of `x` and of the bias."""

    def convolve(self, images: Floats, weight: Floats, windows: Windows) -> Floats:
        """Cross-correlation with each row of `weight`, which may be strided. Short rows imply groups."""

    def convolve_backward(
        self, d: Floats, images: Floats, weight: Floats, windows: Windows, to_images: bool, to_weight: bool
    ) -> tuple[Floats | None, Floats | None]:
        """The gradients of the images and of the weight, where asked for."""

    def pool_images(self, images: Floats, windows: Windows, reduction: str) -> tuple[Floats, Array | None]:
        """Each window's "sum", "first_max" or "every_max", or 0 if it is empty; and a trace of that."""

    def pool_images_backward(
        self, d: Floats, images: Floats, trace: Array | None, windows: Windows, reduction: str
    ) -> Floats:
        """A maximum's gradient goes to the first pixel that holds it, or to every one."""
