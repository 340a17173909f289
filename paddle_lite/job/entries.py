"""What may stand where a job has a path. Each is the text that logs and checkpoints show, and holds more."""

import re
from typing import Any, Self

_URL = re.compile(r"\s*[A-Za-z][\w+.:-]+://")
USER = re.compile(r"(?<=://)([^/\s]*|[^/:\s]*:[^@\s]*)@")  # A secret key may hold slashes.
_QUERY = re.compile(r"(https?://[^?\s]*\?)[^\s'\"]+", re.IGNORECASE)  # A signed URL has its token there.


class InMemory(str):
    """The name of a caller's data or model, which no checkpoint stores."""

    contents: Any

    @classmethod
    def of(cls, name: str, contents: Any) -> Self:
        entry = cls(name)
        entry.contents = contents
        return entry


class Url(str):
    """A URL with `***` in place of its credentials. Only `address` has them."""

    address: str


def as_entry(path: str) -> str:
    """A Url if it is one, and otherwise as it is."""
    if isinstance(path, Url | InMemory) or not _URL.match(path):
        return path
    url = Url(masked(address := path.strip()))
    url.address = address
    return url


def unmasked(entry: str) -> str:
    """The entry as the user wrote it."""
    return entry.address if isinstance(entry, Url) else entry


def masked(text: str) -> str:
    """The text with `***` in place of the credentials of every URL in it."""
    return _QUERY.sub(r"\1***", USER.sub("***@", text))
