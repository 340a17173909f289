"""What readers produce and networks consume."""

from dataclasses import field, fields
from typing import Literal

from paddle_lite.arrays import Floats, Indices
from paddle_lite.records import record

# An index slot with each sample's share of the batch size, if a provider gives one. No layer has an @.
WEIGHT_SLOT = "@weight"


@record
class SlotType:
    """What a data layer receives. The reader says so, not the config."""

    kind: Literal["dense", "index", "sparse_binary", "sparse_float"]
    dim: int  # the vector's length, or the number of different ids; 0 if they are any 64-bit keys
    depth: int = 0  # 0: one value a sample; 1: a sequence; 2: a sequence of sequences


@record(slots=True)
class Slot:
    """One data layer's part of a batch. It has a row for each sample, or for each step of each sequence.

    dense          values[rows, dim]
    index          ids[rows]
    sparse_binary  ids[n] and offsets[rows + 1], as in CSR
    sparse_float   the same, and values[n], or None if all are 1

    Arrays are C-contiguous, and the reader has checked that each id lies in [0, dim). An index
    slot may also hold -1, for which a table gives zeros.
    """

    values: Floats | None = None
    ids: Indices | None = None
    offsets: Indices | None = None
    starts: Indices | None = None  # depth ≥ 1: the first row of each sample, then the row count
    sub_starts: Indices | None = None  # depth 2: the same for each inner sequence
    sub_offsets: Indices | None = None  # depth 2: the first inner sequence of each sample, then their count


@record(slots=True)
class SharedSlot(Slot):
    """Values that belong to a whole batch and to none of its samples, as sampled negatives do.

    It holds `size` entries for each `batch_size` samples, laid out as those of that many samples would be.
    """

    size: int = field(kw_only=True)
    batch_size: int = field(kw_only=True)

    @classmethod
    def of(cls, slot: Slot, size: int, batch_size: int) -> "SharedSlot":
        """With that slot's arrays."""
        return cls(*(getattr(slot, each.name) for each in fields(Slot)), size=size, batch_size=batch_size)


@record(slots=True)
class Batch:
    """Some samples, as the values of each data layer."""

    slots: dict[str, Slot]  # by data layer
    size: int  # samples

    @property
    def weight(self) -> int:
        """What the log counts as its samples."""
        shares = self.slots.get(WEIGHT_SLOT)
        return self.size if shares is None or shares.ids is None else int(shares.ids.sum())

    def own_slots(self) -> dict[str, Slot]:
        """Those that hold the samples themselves, and not what was drawn for them."""
        return {name: slot for name, slot in self.slots.items() if name == WEIGHT_SLOT or "@" not in name}
