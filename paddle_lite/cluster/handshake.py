"""A trainer and a server prove the job key to each other, over a fresh nonce from each.

The password that admits a trainer on loopback is not enough: it says nothing about the server, and whatever
listens on the port is shown it.
"""

import secrets
from collections.abc import Callable

from paddle_lite.cluster.errors import BadMessage
from paddle_lite.cluster.job_key import JobKey
from paddle_lite.cluster.protocol import Message
from paddle_lite.training.flags import MAX_TRAINERS

KEY_FIRST = "prove the job key first"
_MAX_CHALLENGES = 4 * MAX_TRAINERS


def server_has_key(key: JobKey, ask: Callable[[Message], Message]) -> bool:
    """The trainer's side."""
    ours = secrets.token_hex(16)
    theirs = ask(Message({"op": "hello", "nonce": ours})).value("nonce", str)
    verdict = ask(Message({"op": "prove", "proof": key.proof("trainer", ours, theirs)}))
    return key.is_proof(verdict.value("proof", str), "server", ours, theirs)


class Challenges:
    """The server's side."""

    def __init__(self, key: JobKey) -> None:
        self._key = key
        self._nonces: dict[bytes, tuple[str, str]] = {}  # by connection: the trainer's, and ours

    def answer(self, identity: bytes, message: Message) -> tuple[Message, bool | None]:
        """Also whether that peer has the key, once that is known."""
        operation, nonces = message.fields.get("op"), self._nonces
        if operation == "hello":
            ours = secrets.token_hex(16)
            nonces[identity] = message.value("nonce", str), ours
            if len(nonces) > _MAX_CHALLENGES:
                del nonces[next(iter(nonces))]
            return Message({"nonce": ours}), None
        if operation == "prove" and (both := nonces.pop(identity, None)):
            proven = self._key.is_proof(message.value("proof", str), "trainer", *both)
            return Message({"proof": self._key.proof("server", *both) if proven else ""}), proven
        raise BadMessage(KEY_FIRST)
