"""The command as `launch` starts it: it ends when its launcher does, however that happens."""

import os
import threading

from paddle_lite.cli.main import main


def _end_with_launcher(pipe: int) -> None:
    os.read(pipe, 1)  # the launcher holds the other end, and never writes
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_launcher, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    main()
