"""Compiled loops. They trust their arguments: `paddle_lite` checks shapes and ranges first.

The vectorised modules exist once for each instruction set, in a folder named after it. The best one
that was built and that this processor runs joins the package's search path. PADDLE_LITE_SIMD names another.
"""

import os

# GNU OpenMP's idle threads spin for milliseconds. Where a reader or another process wants the core,
# that stalls every parallel loop for as long. About 0.1 ms still bridges the gaps within a step. The runtime
# reads this when it loads, with the import below; child processes do not inherit it.
_sets_spin = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
if _sets_spin:
    os.environ["GOMP_SPINCOUNT"] = "5000"
from paddle_lite._kernels.processor import instruction_sets  # noqa: E402

if _sets_spin:
    del os.environ["GOMP_SPINCOUNT"]

_runnable = instruction_sets()
INSTRUCTION_SETS = [name for name in _runnable if os.path.isdir(os.path.join(__path__[0], name))]
if not INSTRUCTION_SETS:
    raise ImportError("paddle-lite was built for another processor; install it again on this one")
INSTRUCTION_SET = os.environ.get("PADDLE_LITE_SIMD") or INSTRUCTION_SETS[-1]
if INSTRUCTION_SET not in INSTRUCTION_SETS:
    raise ImportError(
        f"PADDLE_LITE_SIMD is {INSTRUCTION_SET!r}, but this processor runs {', '.join(_runnable)}, "
        f"and of those this build has {', '.join(INSTRUCTION_SETS)}"
    )
__path__.append(os.path.join(__path__[0], INSTRUCTION_SET))
