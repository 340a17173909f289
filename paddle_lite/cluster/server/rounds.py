"""Server 0 decides for all trainers whether there is another round: one batch, perhaps empty, from each.

So in every mode they count the same rounds, and test, save, stop and end a pass at the same one.
"""

from collections import Counter

from paddle_lite.cluster.protocol import Message, Request
from paddle_lite.errors import DataError


class Rounds:
    """Answers each announcement with `run`, `end` or `stop`, and checks that shared data agrees."""

    def __init__(self, trainers: int, synchronous: bool, shared_data: bool) -> None:
        self._synchronous, self._shared_data = synchronous, shared_data
        self._announced = [0] * trainers
        self._decided = 0  # the last round that some trainer was told to run
        self._waiting: dict[int, Request] = {}  # all for the round after that
        self._stopping = False
        self._first_digests: dict[int, tuple[int, int]] = {}  # by round: a trainer, and what it read
        self._compared: Counter[int] = Counter()

    def announce(self, request: Request) -> None:
        """A trainer says how many samples it has for its next round, and whether it was asked to stop."""
        message, trainer = request.message, request.trainer
        _, digest, stop = message.number("samples"), message.number("digest"), message.value("stop", bool)
        number = self._announced[trainer] = self._announced[trainer] + 1
        self._stopping |= stop
        if self._shared_data and not stop:  # one that stops may have given up reading
            self._compare(number, trainer, digest)
        if number <= self._decided:
            request.answer(Message({"verdict": "run"}))
        else:
            self._waiting[trainer] = request
        self._decide()

    def _decide(self) -> None:
        sizes = [self._waiting[trainer].message.number("samples") for trainer in sorted(self._waiting)]
        everyone = len(sizes) == len(self._announced)
        if not everyone and (self._synchronous or not (self._stopping or any(sizes))):
            return
        verdict = "end" if everyone and not any(sizes) else "stop" if self._stopping else "run"
        self._decided += verdict != "stop"
        waiting, self._waiting = self._waiting, {}
        for trainer, request in waiting.items():
            place = {"first_sample": sum(sizes[:trainer])} if self._synchronous else {}
            request.answer(Message({"verdict": verdict} | place))

    def _compare(self, number: int, trainer: int, digest: int) -> None:
        first, expected = self._first_digests.setdefault(number, (trainer, digest))
        if digest != expected:
            raise DataError(
                f"trainers {min(first, trainer)} and {max(first, trainer)} were taken to have the same data, "
                f"but it differs in round {number} of this run; give them the same files and seed any "
                "generator that a provider makes, or pass --split_data=0 for each to read all of its own"
            )
        self._compared[number] += 1
        if self._compared[number] == len(self._announced):
            del self._first_digests[number], self._compared[number]
