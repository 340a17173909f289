"""The secret that a job's processes share, and what is derived from it."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from paddle_lite.errors import ConfigError

_SHORTEST, _LONGEST = 16, 4096  # bytes


def new_secret() -> bytes:
    """256 random bits, written in hexadecimal as a key file holds them."""
    return secrets.token_hex(32).encode()


class JobKey:
    """A key file's secret, from which come the proofs, the password and the encryption keys."""

    def __init__(self, key_file: str = "") -> None:
        """With no file named, the user's own key, which is made on first use."""
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = Path(key_file) if key_file else folder / "paddle-lite" / "job.key"
        try:
            if not key_file and not self.path.exists():
                _create(self.path)
            with self.path.open("rb") as file:
                self.secret = file.read(_LONGEST + 1).removeprefix(b"\xef\xbb\xbf").strip()
        except OSError as error:
            raise ConfigError(
                f"cannot use the job key {self.path}: {error.strerror}; name a key with --key_file"
            ) from error
        if not _SHORTEST <= len(self.secret) <= _LONGEST:
            raise ConfigError(
                f"the job key {self.path} must hold {_SHORTEST} to {_LONGEST} bytes; "
                "`openssl rand -hex 32` prints a good one"
            )

    def proof(self, role: str, trainer_nonce: str, server_nonce: str) -> str:
        return hmac.new(
            self.secret, ascii((role, trainer_nonce, server_nonce)).encode(), "sha256"
        ).hexdigest()

    def is_proof(self, claim: str, role: str, trainer_nonce: str, server_nonce: str) -> bool:
        return claim.isascii() and hmac.compare_digest(claim, self.proof(role, trainer_nonce, server_nonce))

    def password(self) -> bytes:
        """What a trainer shows to be let in on loopback. The key cannot be found from it."""
        return hmac.digest(self.secret, b"password", "sha256").hex().encode()

    def curve_keys(self) -> tuple[bytes, bytes]:
        """The public and secret key that every process of the job encrypts with."""
        secret: bytes = z85.encode(hmac.digest(self.secret, b"curve", "sha256"))
        return zmq.curve_public(secret), secret


def _create(path: Path) -> None:
    """Of several processes that start at once, one wins, and none sees half a key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as beside, suppress(FileExistsError):  # mode 0600
        beside.write(new_secret() + b"\n")
        beside.flush()
        os.fsync(beside.fileno())
        os.link(beside.name, path)
