"""Files at URLs, through fsspec. No message from here holds a URL's credentials."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from paddle_lite.errors import DataError, ResourceError
from paddle_lite.job.entries import USER, Url, as_entry, masked, unmasked

REQUEST_BYTES = 8 << 20
_MARK_BYTES = 16  # A read of more than this takes all of a small file, to spare requests.
_VERSION_FIELDS = ("size", "ETag", "etag", "generation", "mtime")  # each file system has some of them


def version(url: Url) -> tuple[Any, ...]:
    """The file's size, then what else changes when it is replaced."""
    return tuple(map(_info(url).get, _VERSION_FIELDS))


def matches(url: Url) -> list[tuple[str, bool]]:
    """The URLs that a glob stands for, and whether each is a folder. For a web server, `?` begins a query."""
    if _is_web(url) or not set("*?[") & set(url.partition("***@")[2] or url):
        return [(url, _info(url)["type"] == "directory")]
    with _reaching(url) as (system, path):
        found = system.glob(path, detail=True)
    if not found:
        raise DataError(f"no data file matches {url!r}")
    return [(_beside(url, path, each), found[each]["type"] == "directory") for each in sorted(found)]


def files_below(url: Url) -> list[str]:
    """Those of a folder, at any depth."""
    with _reaching(url) as (system, path):
        return [_beside(url, path, each) for each in sorted(system.find(path))]


class RemoteFile(io.RawIOBase):
    """Each read is a request for a range of bytes, and anything less than that range is an error."""

    def __init__(self, url: Url) -> None:
        self._url, self.version, self._place = url, version(url), 0
        if self.version[0] is None:
            raise DataError(f"{url} has no known size, so a read that is cut short would not show; copy it")
        self._size: int = self.version[0]
        self._whole = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        start, stop = self._place, min(self._place + len(buffer), self._size)
        if start >= stop:
            return 0
        is_small = self._size <= REQUEST_BYTES and stop - start > _MARK_BYTES
        (first, last), data = (0, self._size) if is_small else (start, stop), self._whole
        if not data:
            with _reaching(self._url) as (system, path):
                data = system.cat_file(path, start=first, end=last)
        if len(data) == self._size:  # Some web servers send even a large file whole.
            self._whole, data = data, data[start:stop]
        elif len(data) != last - first:
            raise DataError(
                f"the read of {self._url} was cut short: {len(data):,} bytes came of the {last - first:,} "
                f"from byte {first:,}; try again"
            )
        buffer[: len(data)], self._place = data, stop
        return len(data)


def _is_web(url: Url) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _info(url: Url) -> Any:
    with _reaching(url) as (system, path):
        return system.info(path)


def _beside(url: Url, path: str, found: str) -> str:
    """A file system's paths lack the scheme, and may lack the host."""
    return as_entry(url.address.rstrip("/").removesuffix(path.rstrip("/")) + found)


@contextmanager
def _reaching(url: Url) -> Iterator[tuple[Any, str]]:
    """Gives the file system and the path in it, and puts the block's failures in our words."""
    address, user = unmasked(url), USER.search(url.address)
    options: dict[str, Any] = {"use_listings_cache": False}
    if _is_web(url):
        options["headers"] = {"Accept-Encoding": "identity"}  # Sizes and ranges are those of the file itself.
    elif user and url.startswith(("s3://", "s3a://")):  # s3fs would take them for the bucket's name.
        key, _, secret = map(unquote, user[1].partition(":"))
        address, options = address.replace(user[0], "", 1), options | {"key": key, "secret": secret}
    try:
        import fsspec

        yield fsspec.url_to_fs(address, **options)
    except ImportError as error:
        advice = "pip install 'fsspec[http]'" if error.name == "fsspec" else error
        raise ResourceError(f"reading {url} needs a package that is missing: {advice}") from None
    except Exception as error:  # Each file system has its own kinds.
        cause = error.__cause__ or error
        reason = masked(f"{type(cause).__name__}: {cause}")
        for part in filter(None, user[1].split(":") if user else ()):
            reason = reason.replace(part, "***").replace(unquote(part), "***")
        raise DataError(f"cannot read {url} ({reason})") from None
