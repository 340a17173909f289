import ctypes
import signal
import threading
from pathlib import Path

import numpy as np
from paddle.trainer.PyDataProvider2 import *


def hook(settings, trainer, trouble, is_train, **_):
    settings.input_types = [sparse_binary_vector(101), integer_value(2)]
    settings.trouble = trouble if trainer == 1 and is_train else ""
    if trouble == "sticks_in_test":
        settings.trouble = "sticks" if trainer == 1 and not is_train else ""
    settings.logger.info("the provider is ready")
    if settings.trouble == "sticks_in_hook":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # which only the main thread may do
        settings.logger.info("the provider is stuck")
        threading.Event().wait()
    if settings.trouble == "slow":
        ctypes.PyDLL(None).sleep(8)  # keeps the interpreter's lock, as a long computation can
        Path("was slow").touch()


@provider(init_hook=hook, should_shuffle=False)
def samples(settings, entry):
    stream, count = map(int, entry.split())
    rng = np.random.default_rng(stream)
    for number in range(count):
        ids = rng.choice(101, 3, replace=False).tolist()
        if number == 900 and settings.trouble == "raises":
            raise ValueError("the disk is on fire")
        if number == 900 and settings.trouble == "sticks":
            settings.logger.info("the provider is stuck")
            threading.Event().wait()
        yield ids, int(sum(ids) > 150) ^ (number == 900 and settings.trouble == "differs")
