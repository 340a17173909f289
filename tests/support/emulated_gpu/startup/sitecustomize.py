"""Python imports this at start-up if its folder is on PYTHONPATH, so any program gets the emulated GPU."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

from support import emulated_gpu

emulated_gpu.install()
