"""On PYTHONPATH, this freezes trainer 0 at the point that FREEZE_AT names, the first time that it gets there.

A point is an audit event and a text among its arguments. The file `frozen` shows that it was reached.
"""

import os
import signal
import sys

event_name, _, text = os.environ["FREEZE_AT"].partition(" ")


def freeze(event, arguments):
    if event == event_name and text in str(arguments[:2]) and not os.path.exists("frozen"):
        os.mkdir("frozen")
        os.write(2, f"\nFreezing process {os.getpid()}\n".encode())
        os.kill(os.getpid(), signal.SIGSTOP)


if "--trainer_id=0" in sys.orig_argv:
    sys.addaudithook(freeze)
