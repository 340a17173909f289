"""Compiled loops. They trust their arguments: `paddle_lite` checks shapes and ranges first.

The vectorised modules exist once for each instruction set, in a folder named after it. The best one
that this processor runs joins the package's search path. PADDLE_LITE_SIMD names another.
"""

import os

from paddle_lite._kernels.processor import instruction_sets

INSTRUCTION_SET = os.environ.get("PADDLE_LITE_SIMD") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"PADDLE_LITE_SIMD is {INSTRUCTION_SET!r}, but this processor runs {', '.join(instruction_sets())}"
    )
__path__.append(os.path.join(os.path.dirname(__file__), INSTRUCTION_SET))
