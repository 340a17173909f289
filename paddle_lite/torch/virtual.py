"""Tensors that look to PyTorch like a dense matrix, but whose values are stored in another form.

Every operation on one reaches `__torch_dispatch__`, which runs it on a dense copy and stores what it wrote.
So any PyTorch code gives the dense result, and a subclass need only make the common operations cheap.
"""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from paddle_lite.arrays import Array
from paddle_lite.errors import ConfigError

aten = torch.ops.aten
_CPU = torch.device("cpu")


class Contents(Protocol):
    """What a virtual tensor shares with its views, as ordinary tensors share their storage."""

    shape: tuple[int, int]

    def read(self) -> torch.Tensor:
        """The whole matrix, contiguous."""

    def write(self, matrix: torch.Tensor) -> None: ...


class VirtualTensor(torch.Tensor):
    """A tensor with no storage. An operation with no shortcut runs on a dense copy of its `contents`."""

    contents: Any
    is_whole: bool  # False for a view, such as a slice or the transpose

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(
        cls, contents: Contents, dtype: torch.dtype = torch.float32, view: torch.Tensor | None = None
    ) -> Self:
        """`view` is a tensor whose shape, strides and offset select a part of the matrix."""
        shape = contents.shape if view is None else view.shape
        strides, offset = (None, None) if view is None else (view.stride(), view.storage_offset())
        tensor = torch.Tensor._make_wrapper_subclass(cls, shape, strides, offset, dtype=dtype, device=_CPU)
        tensor.contents, tensor.is_whole = contents, view is None
        return tensor

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_dispatch__(
        cls, operation: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if operation is aten.detach.default and args[0].is_whole:
            return args[0]._alias(None)
        kwargs = kwargs or {}
        # In inference mode, operations such as `reshape` arrive before it is decided whether they copy.
        if (result := operation.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if torch.Tag.inplace_view in operation.tags:
            raise ConfigError(f"{operation} would reshape a table or its gradient; apply it to a clone()")
        if operation.is_view:
            base = args[0]
            blank = torch.empty(base.contents.shape, dtype=base.dtype, device="meta")
            return tree_map_only(
                torch.Tensor, base._alias, operation(base._part_of(blank), *args[1:], **kwargs)
            )
        result = cls._shortcut(operation, args, kwargs)
        return _run_densely(operation, args, kwargs) if result is NotImplemented else result

    @classmethod
    def _shortcut(cls, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result, if it can be had without the dense matrix."""
        return NotImplemented

    def _alias(self, view: torch.Tensor | None) -> Self:
        # PyTorch ties a view to its base's version counter, which tensors made in inference mode lack.
        with torch.inference_mode(self.is_inference()):
            return type(self)(self.contents, (self if view is None else view).dtype, view)

    def _part_of(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix.view(self.dtype).as_strided(self.shape, self.stride(), self.storage_offset())

    @property
    def data(self) -> torch.Tensor:
        return super().data

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        """PyTorch's own setter would leave `contents` as it was. `x.data *= 2` calls it with the same."""
        if not (isinstance(other, VirtualTensor) and other.contents is self.contents and other.is_whole):
            self._replace(other)

    def _replace(self, other: torch.Tensor) -> None:
        raise ConfigError("the data of a table cannot be replaced; write into it with .data.copy_(values)")

    def numpy(self, *, force: bool = False) -> Array:
        """A copy. It is read-only, because a write to it would not reach the table."""
        array = self.dense().numpy()
        array.flags.writeable = False
        return array

    def dense(self) -> torch.Tensor:
        """An ordinary tensor with a copy of the values."""
        return self._part_of(self.contents.read()).clone()

    def tolist(self) -> Any:
        return self.dense().tolist()

    def __dlpack__(self, **options: Any) -> Any:
        """Of a copy. PyTorch's own would export a null pointer."""
        return self.dense().__dlpack__(**options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.dense().__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.dense()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__}(size={tuple(self.shape)})"


def _run_densely(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    matrices: dict[Contents, torch.Tensor] = {}
    originals: dict[int, VirtualTensor] = {}

    def to_dense(tensor: VirtualTensor) -> torch.Tensor:
        if tensor.contents not in matrices:
            matrices[tensor.contents] = tensor.contents.read()
        part = tensor._part_of(matrices[tensor.contents])
        originals[id(part)] = tensor
        return part

    dense_args, dense_kwargs = tree_map_only(VirtualTensor, to_dense, (args, kwargs))
    result = operation(*dense_args, **dense_kwargs)
    parameters = operation._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    written = [given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write]
    if operation.namespace == "c10d":  # collectives write later, and their schemas do not say where
        written = list(args)
        for work in tree_leaves(result):
            if isinstance(work, torch.ScriptObject):
                work.wait()  # type: ignore[attr-defined]
    for contents in {each.contents for each in tree_leaves(written) if isinstance(each, VirtualTensor)}:
        contents.write(matrices[contents])
    return tree_map_only(torch.Tensor, lambda tensor: originals.get(id(tensor), tensor), result)


def keyed_table_error() -> ConfigError:
    """The refusal of an operation that needs a whole matrix, with what to use in its place."""
    return ConfigError(
        "this needs the whole matrix of a table or of its gradient, and a keyed table has none. Leave it out "
        "of penalties, weight averages and DistributedDataParallel: its optimizer has l1=, l2= and average=, "
        "and table.to_numpy() gives its rows"
    )
