"""The command as `launch` starts it: it ends when its launcher does, however that happens."""

import os
import threading
from contextlib import suppress

from paddle_lite import events
from paddle_lite.cli.main import main


def _end_with_launcher(channel: int) -> None:
    with suppress(ConnectionError):
        os.read(channel, 1)  # the launcher holds the other end, and never writes
    os._exit(1)


if __name__ == "__main__":
    events.channel = os.dup(0)  # standard input is a socket to the launcher
    threading.Thread(target=_end_with_launcher, args=[events.channel], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    main()
