"""Compiles one or several kernels into one CUDA function, which is bound once and then costs little to call.

A *chain* is some kernels with the same threads, each of which runs them in turn. A launch runs its chains
side by side, on blocks of their own. Its one parameter is a list of 8-byte *words*: for each chain the count
of its threads, and then its kernels' arguments. A scalar takes one word, and an array its address and length.
"""

import inspect
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from paddle_lite.gpu.matrix import Matrix

THREADS_PER_BLOCK = 256
MOST_WORDS = 500  # CUDA allows a kernel 4 KiB of parameters.
ALWAYS_EMPTY = "0"  # After the kind of an array, this makes it a constant that takes no words.
# A product is rounded before it is added, as in the CPU's loops.
OPTIONS = ("--std=c++17", "--fmad=false", "-DCUPY_JIT_MODE")

PRELUDE = """#include <cupy/carray.cuh>
#include <cupy/math_constants.h>
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif
template <typename T> struct Span {
  T* first;
  long long length;
  __device__ T& operator[](long long index) const { CHECK_INDEX(index, length); return first[index]; }
  __device__ const long long* shape() const { return &length; }
};
"""


class Signature(NamedTuple):
    """All that a kernel's code depends on."""

    function: Callable[..., None]
    owner: object  # the dataclass whose method it is, or None
    kinds: tuple[str, ...]  # NumPy's character for each argument's type, and then "*" for an array

    @classmethod
    def of(cls, kernel: Callable[..., None], kinds: Iterable[str]) -> "Signature":
        return cls(*unbound(kernel), tuple(kinds))


Chains: TypeAlias = tuple[tuple[Signature, ...], ...]


def unbound(function: Any) -> tuple[Any, object]:
    """Equal dataclasses share a translation, though their bound methods differ."""
    return (function.__func__, function.__self__) if inspect.ismethod(function) else (function, None)


def flattened(arguments: Iterable[Any]) -> list[Any]:
    """With each NamedTuple's fields in its place."""
    return [part for each in arguments for part in (each if isinstance(each, tuple) else (each,))]


def blocks_for(threads: Any) -> Any:
    """For a count of threads, or an array of counts."""
    return (threads + THREADS_PER_BLOCK - 1) // THREADS_PER_BLOCK


def source_of(chains: Chains, name: str) -> str:
    """The CUDA C++ of a launch."""
    from paddle_lite.gpu.translation import translated

    spaces = {
        each: f"k{n}" for n, each in enumerate(dict.fromkeys(each for chain in chains for each in chain))
    }
    lines = [f"namespace {space} {{\n{translated(each).code}\n}}" for each, space in spaces.items()]
    fields: list[str] = []

    def word(c_type: str) -> str:
        fields.append(f"  alignas(8) {c_type} w{len(fields)};")
        return f"words.w{len(fields) - 1}"

    body = ["  long long block = blockIdx.x, blocks;"]
    for chain in chains:
        threads = word("long long")
        body += [
            f"  blocks = ({threads} + {THREADS_PER_BLOCK - 1}) / {THREADS_PER_BLOCK};",
            "  if (block < blocks) {",
            f"    long long thread = block * {THREADS_PER_BLOCK} + threadIdx.x;",
            f"    if (thread >= {threads}) return;",
        ]
        for each in chain:
            typed = zip(translated(each).c_types, each.kinds, strict=True)
            given = [
                f"{c_type}{{}}" if kind.endswith(ALWAYS_EMPTY) else word(c_type) for c_type, kind in typed
            ]
            arguments = ", ".join(["thread", *given])
            body.append(f"    {spaces[each]}::{translated(each).name}({arguments});")
        body += ["    return;", "  }", "  block -= blocks;"]
    head = f'extern "C" __global__ void {name}(Words words) {{'
    return "\n".join([PRELUDE, *lines, "struct Words {", *fields, "};", head, *body, "}\n"])


@cache
def bound(chains: Chains, device: int) -> Callable[[tuple[int], tuple[int], tuple[Any]], None]:
    """CuPy's compiled function, for the current GPU, which is `device`. It takes grid, block and words."""
    import cupy

    name = "_".join(["launch", *dict.fromkeys(each.function.__name__ for chain in chains for each in chain)])
    function: Callable[..., None] = cupy.RawKernel(source_of(chains, name), name, OPTIONS).kernel
    return function


def format_of(kind: str) -> str:
    """How `struct` writes an argument's words."""
    return "Qq" if "*" in kind else {"f": "f4x", "d": "d", "L": "Q", "Q": "Q"}.get(kind, "q")


def kinds_and_values(arguments: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """The kind of each NumPy scalar, `Matrix` and contiguous CuPy array, and the values of their words."""
    kinds: list[str] = []
    values: list[Any] = []
    for each in arguments:
        if isinstance(each, np.generic):
            kinds.append(each.dtype.char)
            values.append(each)
        elif isinstance(each, Matrix):
            kinds.append(each.dtype.char + "*")
            values += each.address, each.extent
        else:
            assert each.flags.c_contiguous
            kinds.append(each.dtype.char + "*")
            values += each.data.ptr, each.size
    return kinds, values


@cache
def _alone(signature: Signature, device: int) -> tuple[Callable[..., None], struct.Struct, np.dtype[Any]]:
    words = struct.Struct("=q" + "".join(map(format_of, signature.kinds)))
    return bound(((signature,),), device), words, np.dtype((np.void, words.size))


def launch(device: int, kernel: Callable[..., None], threads: int, arguments: Sequence[Any]) -> None:
    """Queues one kernel on the current stream of the current GPU, which is `device`."""
    kinds, values = kinds_and_values(flattened(arguments))
    function, words, dtype = _alone(Signature.of(kernel, kinds), device)
    packed = np.frombuffer(words.pack(threads, *values), dtype)
    function((blocks_for(threads),), (THREADS_PER_BLOCK,), (packed,))
