"""Reads a binary file, compressed or not, so that a size which it merely claims is never allocated."""

from paddle_lite.data.text.decompression import read_blocks
from paddle_lite.errors import DataError

_BLOCK_BYTES = 1 << 18


class ByteStream:
    """A file's decompressed bytes, from first to last."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._blocks = read_blocks(path, _BLOCK_BYTES)
        self._held = bytearray()

    def peek(self, count: int) -> bytes:
        """Fewer than `count` bytes only at the end."""
        while len(self._held) < count and (block := next(self._blocks, None)) is not None:
            self._held += block
        return bytes(memoryview(self._held)[:count])

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        del self._held[:count]
        return data

    def exactly(self, count: int, what: str) -> bytes:
        if len(data := self.read(count)) < count:
            raise DataError(f"{self.path} is too short for {what}; copy the file again")
        return data

    def close(self) -> None:
        self._blocks = iter(())  # dropping the generator closes its file
