"""Compiled loops. They trust their arguments: `paddle_lite` checks shapes and ranges first.

The vectorised modules exist once for each instruction set, in a folder named after it. The best one
that this processor runs joins the package's search path. PADDLE_LITE_SIMD names another.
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

INSTRUCTION_SET = os.environ.get("PADDLE_LITE_SIMD") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"PADDLE_LITE_SIMD is {INSTRUCTION_SET!r}, but this processor runs {', '.join(instruction_sets())}"
    )
__path__.append(os.path.join(os.path.dirname(__file__), INSTRUCTION_SET))
