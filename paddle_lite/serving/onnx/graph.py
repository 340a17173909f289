"""An ONNX graph as it is being built, and its files."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from paddle_lite.arrays import Array, Indices
from paddle_lite.checkpoint.atomic_file import replacing
from paddle_lite.checkpoint.files import row_ranges
from paddle_lite.records import record
from paddle_lite.version import VERSION

_OPSET, _IR_VERSION = 17, 8
# Protobuf allows twice this, but a file with weights inside passes through memory several times.
MOST_BYTES_INSIDE = 1 << 30
_PAGE = 1 << 16  # A runtime can map the external arrays that start at a multiple of this.


@record
class Stored:
    """An array that is read only when the file is written: its rows in some order, then any others."""

    array: Array
    order: Indices | None = None
    after: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.array) + (0 if self.after is None else len(self.after)), *self.array.shape[1:]

    def chunks(self) -> Iterator[bytes]:
        for start, stop in row_ranges(len(self.array), self.array[:1].nbytes or 1):
            yield self.array[slice(start, stop) if self.order is None else self.order[start:stop]].tobytes()
        if self.after is not None:
            yield self.after.tobytes()


class Graph:
    """A value is known by its name. An operand that is no name becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []
        self._stored: dict[str, Stored] = {}
        self._taken: set[str] = set()
        self._numbers = count()

    def _named(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: type, shape: Sequence[int | str], description: str) -> str:
        """Inputs are declared first, so that they keep their names."""
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(self._named(name), kind, shape, description))
        return str(self._inputs[-1].name)

    def stored(self, name: str, array: Stored) -> str:
        self._stored[name := self._named(name)] = array
        return name

    def op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        output = self._named(f"{operator}@{next(self._numbers)}")
        self._nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        """Python's numbers become float32 and int64."""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._constants.append(numpy_helper.from_array(array, self._named(f"constant@{next(self._numbers)}")))
        return str(self._constants[-1].name)

    def sum(self, values: str, axis: int, *, keep: bool = False) -> str:
        return self.op("ReduceSum", values, [axis], keepdims=int(keep))

    def floats(self, values: str) -> str:
        return self.op("Cast", values, to=TensorProto.FLOAT)

    def join(self, parts: Sequence[str], axis: int) -> str:
        return self.op("Concat", *parts, axis=axis) if len(parts) > 1 else parts[0]

    def save(self, path: Path, output: str, shape: Sequence[int | str], facts: Mapping[str, str]) -> None:
        """Writes the model, with `output` as "scores". Large arrays stream to PATH.data."""
        scores = helper.make_tensor_value_info(self._named("scores"), TensorProto.FLOAT, shape)
        nodes = [*self._nodes, helper.make_node("Identity", [output], [scores.name])]
        model = helper.make_model(
            helper.make_graph(nodes, "paddle-lite", self._inputs, [scores], self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="paddle-lite",
            producer_version=VERSION,
        )
        helper.set_model_props(model, dict(facts))
        tensors = []
        for name, each in self._stored.items():
            kind = helper.np_dtype_to_tensor_dtype(each.array.dtype)
            tensors.append((model.graph.initializer.add(name=name, dims=each.shape, data_type=kind), each))
        with replacing(path) as file:
            if sum(each.array.nbytes for each in self._stored.values()) > MOST_BYTES_INSIDE:
                _write_beside(path.resolve(), tensors)
            else:
                for tensor, each in tensors:
                    tensor.raw_data = b"".join(each.chunks())
            file.write(model.SerializeToString())


def _write_beside(model: Path, tensors: Sequence[tuple[TensorProto, Stored]]) -> None:
    path = model.with_name(f"{model.name}.data")
    with replacing(path) as file:
        for tensor, each in tensors:
            file.write(bytes(-file.tell() % _PAGE))
            offset = file.tell()
            file.writelines(each.chunks())
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", path.name), ("offset", offset), ("length", file.tell() - offset)):
                tensor.external_data.add(key=key, value=str(value))
        model.unlink(missing_ok=True)  # An older graph must never meet these weights.
